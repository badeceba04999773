//! Secret values reach providers and Secrets, and nothing else.

use std::sync::Arc;

use axum::body::Bytes;
use parking_lot::Mutex;
use pulumi_testkit::Pulumi;
use reconcile_testkit::{condition, laws::Canary};
use serde_json::json;
use tokio::net::TcpListener;

use crate::world::{
    API, RESOURCE, World, decoded, id, object, password_from, reference, resource, secret,
};

const CANARY: &str = "canary-7f3a9b";

/// The address of an OTLP receiver, and all that it gets. Protobuf leaves text as it is.
async fn collect_traces() -> (String, Arc<Mutex<Vec<u8>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, traces) = (format!("http://{}", listener.local_addr().unwrap()), Arc::default());
    let received: Arc<Mutex<Vec<u8>>> = Arc::clone(&traces);
    let receive = move |body: Bytes| async move { received.lock().extend(body) };
    tokio::spawn(async { axum::serve(listener, axum::Router::new().fallback(receive)).await });
    (url, traces)
}

#[tokio::test]
async fn a_canary_is_delivered_and_shows_up_nowhere_else() {
    let (collector, traces) = collect_traces().await;
    let exporting = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", collector.as_str()),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf"),
    ];
    let mut world = World::with_tools(Pulumi::install(), &[], &exporting).await;
    world.apply(secret("login", &json!({"password": CANARY}))).await;
    let details = json!([
        {"name": "token", "fromFieldPath": "status.outputs.token"},
        {"name": "echo", "fromFieldPath": "status.outputs.echo"},
    ]);
    let spec = json!({"valuesFrom": password_from("login"), "writeConnectionSecretToRef": {"name": "out"}, "connectionDetails": details});
    // It fails once, with the password in the provider's log.
    let db = world.provision(resource("HalfCreated", "db", spec)).await;
    let outputs = &db["status"]["outputs"];
    assert_eq!(
        [&outputs["password"], &outputs["echo"], &outputs["token"], &outputs["login"]["pin"]],
        ["[secret]"; 4]
    );
    let out = world.get("v1", "Secret", "out").await;
    assert_eq!(
        [decoded(&out, "token"), decoded(&out, "echo")],
        [format!("token-of-{}", id(&db)), format!("password={CANARY}")]
    );

    let app = world
        .provision(resource(
            "Item",
            "app",
            json!({"references": [reference("value", "db", "outputs.echo")]}),
        ))
        .await;
    assert_eq!(world.cloud.object(id(&app))["value"], format!("password={CANARY}"));
    world.apply(resource("Leaky", "leaky", json!({"valuesFrom": password_from("login")}))).await;
    world.reason("leaky", "Synced", "SecretInputInID").await;
    world.cloud.steer("all.fail-read", &format!("wrong password {CANARY}"));
    world.annotate("db", "nudge", "1").await;
    assert!(
        world.reason("db", "Synced", "OperationFailed").await.contains("wrong password (redacted)")
    );
    world.cloud.release("all.fail-read");

    let canaries = [Canary::of(CANARY), Canary::of(&format!("token-of-{}", id(&db)))];
    for (canary, scope) in canaries.iter().flat_map(|it| [(it, &world.ns), (it, &world.system)]) {
        canary.assert_contained(scope, &world.controller).await;
    }
    world.destroy("leaky").await;
    assert_eq!((world.cloud.count("create"), world.cloud.ids().len()), (3, 2));
    canaries[0].assert_contained(&world.ns, &world.controller).await;

    // Stopping flushes the spans.
    world.controller.stop().await;
    let traces = String::from_utf8_lossy(&traces.lock()).into_owned();
    assert!(traces.contains("/doresources/leaky"), "{traces}");
    for canary in canaries {
        canary.assert_absent("a trace", &traces);
    }
}

#[tokio::test]
async fn only_a_rotation_causes_an_update_and_reads_need_no_secret() {
    let world = World::start().await;
    world.apply(resource("Item", "db", json!({"valuesFrom": password_from("login")}))).await;
    let message = world.reason("db", "Synced", "SecretInputMissing").await;
    assert!(
        message.contains(&format!("key password of Secret {}/login", world.name())),
        "{message}"
    );
    assert_eq!(world.cloud.count("check"), 0);
    world.apply(secret("login", &json!({"password": "first-one"}))).await;
    let db = world.synced("db").await;
    let app = world
        .provision(resource(
            "Item",
            "app",
            json!({"references": [reference("password", "db", "outputs.password")]}),
        ))
        .await;

    world.apply(secret("login", &json!({"password": "first-one", "unrelated": "x"}))).await;
    world.poll("db").await;
    assert_eq!(world.cloud.count("update"), 0);
    world.apply(secret("login", &json!({"password": "second-one"}))).await;
    world.cloud.wait_for("update", 2).await;
    world.settle().await;
    let updated: Vec<_> = world.cloud.of("update").iter().map(|call| call["id"].clone()).collect();
    assert_eq!(updated, [id(&db), id(&app)]);
    assert_eq!(world.cloud.object(id(&app))["password"], "second-one");

    world.delete("v1", "Secret", "login").await;
    world.settle().await;
    let reads = world.cloud.count("read");
    assert_eq!(condition(&world.poll("db").await, "Synced")["status"], "True");
    assert_eq!((world.cloud.count("read"), world.cloud.count("update")), (reads + 1, 2));
}

#[tokio::test]
async fn a_read_and_a_delete_get_the_recorded_state_and_nothing_from_the_secret() {
    let world = World::start().await;
    world.apply(secret("login", &json!({"password": "as-applied"}))).await;
    let spec = json!({"managementPolicies": ["Observe", "Create", "Delete"], "valuesFrom": password_from("login")});
    world.provision(resource("Item", "db", spec)).await;
    world.apply(secret("login", &json!({"password": CANARY}))).await;
    world.settle().await;
    world.poll("db").await;
    world.destroy("db").await;
    for call in ["read", "delete"] {
        assert_eq!(world.cloud.of(call)[0]["inputs"]["password"], "as-applied");
    }
    Canary::of(CANARY).assert_absent("a call", &json!(world.cloud.calls()).to_string());
}

#[tokio::test]
async fn the_connection_secret_is_repaired_and_never_someone_elses() {
    let world = World::start().await;
    let theirs = world.apply(secret("theirs", &json!({"id": "untouched"}))).await;
    let spec = |name| json!({"writeConnectionSecretToRef": {"name": name}, "connectionDetails": [{"name": "id", "fromFieldPath": "status.id"}]});
    world.apply(resource("Item", "a", spec("theirs"))).await;
    world.reason("a", "Synced", "ConnectionSecretFailed").await;
    assert_eq!(
        world.get("v1", "Secret", "theirs").await["metadata"]["resourceVersion"],
        theirs["metadata"]["resourceVersion"]
    );

    let made = world.provision(resource("Item", "a", spec("ours"))).await;
    world.patch("v1", "Secret", "ours", json!({"stringData": {"id": "wrong", "extra": "x"}})).await;
    world
        .wait_for("v1", "Secret", "ours", |ours| {
            decoded(ours, "id") == id(&made) && ours["data"]["extra"].is_null()
        })
        .await;
    assert_eq!(world.cloud.mutations(), ["create"]);
}

#[tokio::test]
async fn credentials_share_no_process_and_no_schema() {
    let world = World::start().await;
    world
        .apply(secret("other", &json!({"FIXTURE_DIR": world.cloud.0, "FIXTURE_ACCOUNT": "other"})))
        .await;
    let profile = json!({"package": "fixture@1.0.0", "credentialsSecretRef": {"name": "other"}, "credentialKeys": ["FIXTURE_ACCOUNT"]});
    world.apply(object("DoProviderConfig", "other", &profile)).await;
    world.provision(resource("Item", "a", json!({}))).await;
    let mut second = resource("Item", "b", json!({}));
    second["spec"]["providerRef"]["name"] = "other".into();
    world.provision(second).await;

    let creates = world.cloud.of("create");
    assert_eq!([&creates[0]["account"], &creates[1]["account"]], ["", "other"]);
    assert_ne!(creates[0]["pid"], creates[1]["pid"]);
    assert!(world.cloud.of("schema").iter().any(|fetch| fetch["account"] == "other"));

    // Without a key that the profile lists, the provider would act on another account.
    world.patch("v1", "Secret", "other", json!({"data": {"FIXTURE_ACCOUNT": null}})).await;
    assert!(world.reason("b", "Synced", "CredentialsNotReady").await.contains("FIXTURE_ACCOUNT"));
    world.delete(API, RESOURCE, "b").await;
    world.reason("b", "Ready", "CredentialsNotReady").await;
    assert_eq!(world.cloud.count("delete"), 0);
    let other = world.wait_for_condition(API, "DoProviderConfig", "other", "Ready", "False").await;
    assert_eq!(
        [&condition(&other, "CredentialsReady")["reason"], &condition(&other, "Ready")["reason"]],
        ["KeysMissing", "CredentialsNotReady"]
    );
}
