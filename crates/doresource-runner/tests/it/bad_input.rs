//! What is refused, and that no provider hears of it.

use doresource_runner::{
    CallError,
    protocol::{Code, Request, SIGNATURE_KEY, secret},
};
use serde_json::json;

use crate::harness::{CANARY, World, create, credentials, keyed};

#[tokio::test]
async fn forged_and_inexact_values_are_named_by_their_path() {
    let world = World::new();
    let runner = world.start(&[]).await;
    let asset =
        json!({SIGNATURE_KEY: "c44067f5952c0a294b673a41bacd8c17", "path": world.path("log")});
    let mut padded = secret(json!(1));
    padded["path"] = "x".into();
    let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!([inner]));
    for (value, cause) in [
        (asset.clone(), "has the signature of an asset"),
        (secret(json!({CANARY: asset})), "is a secret that holds a signature"),
        (padded, "has a forged secret signature"),
        (json!((1_u64 << 53) + 1), "is an integer beyond 2^53"),
        (json!(i64::MIN), "is an integer beyond 2^53"),
        (json!("04da6b54-80e4-46f7-96ec-b56ff0331ba9"), "marker for an unknown value"),
        (nested(90), "nests more than 80 deep"),
    ] {
        let failure = runner.failed(&create("Item", json!({"data": {"list": [0, value]}}))).await;
        let message = &failure.message;
        assert_eq!(failure.code, Code::InvalidSpec);
        assert!(
            message.starts_with("property data.list[1]") && message.contains(cause),
            "{message}"
        );
        assert!(!message.contains(CANARY), "{message}");
    }
    assert_eq!(world.all_calls().len(), 0);

    let limits = json!([1_u64 << 53, -0.5, 1e300, nested(70), "\u{0}é😀"]);
    let state = runner.applied(&create("Item", json!({"data": limits}))).await;
    assert_eq!(state.outputs.0["data"], limits);
}

#[tokio::test]
async fn a_failed_check_names_the_property_and_creates_nothing() {
    let world = World::new();
    let failure = world.start(&[]).await.failed(&create("Item", json!({"value": "invalid"}))).await;
    assert_eq!(
        (failure.code, &*failure.message),
        (Code::ValidationFailed, "value: is not allowed")
    );
    assert_eq!(world.calls("create").len(), 0);
}

#[tokio::test]
async fn credentials_packages_tokens_and_keys_cannot_choose_programs_or_files() {
    let world = World::new();
    let runner = world.start(&[]).await;
    let plain = create("Item", json!({}));
    let long = "x".repeat(1 << 17);
    for (name, value) in [
        ("PATH", "x"),
        ("LD_PRELOAD", "x"),
        ("PULUMI_HOME", "x"),
        ("A=B", "x"),
        ("A", "\0"),
        ("A", &long),
    ] {
        let failure = runner
            .failed(&Request { credentials: credentials(&[(name, value)]), ..plain.clone() })
            .await;
        assert!(failure.code == Code::InvalidSpec && failure.message.contains(name), "{failure:?}");
    }
    for package in ["../fixture", "fixture@../1", &world.path("log").display().to_string()] {
        let failure = runner.failed(&Request { package: package.into(), ..plain.clone() }).await;
        assert_eq!(failure.code, Code::InvalidSpec, "{package}");
    }
    assert_eq!(runner.failed(&create("Item::x", json!({}))).await.code, Code::InvalidSpec);
    assert!(matches!(runner.client.call(&keyed("../a", plain)).await, Err(CallError::NotSent(_))));
    assert_eq!(world.all_calls().len(), 0);
}
