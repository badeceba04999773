//! Secret values reach providers and Secrets, and nothing else.

use reconcile_testkit::condition;
use serde_json::json;

use crate::world::{
    API, RESOURCE, World, decoded, id, object, password_from, reference, resource, secret,
};

const CANARY: &str = "canary-7f3a9b";

#[tokio::test]
async fn a_canary_is_delivered_and_shows_up_nowhere_else() {
    let world = World::start().await;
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

    let mut public = vec![world.controller.metrics().await.to_string()];
    public.push(json!(world.list(API, RESOURCE).await).to_string());
    public.extend(world.states().await.iter().map(|state| state["metadata"].to_string()));
    world.destroy("leaky").await;
    assert_eq!((world.cloud.count("create"), world.cloud.ids().len()), (3, 2));
    public.extend([json!(world.list("v1", "Event").await).to_string(), world.controller.log()]);
    for text in public {
        assert!(!text.contains(CANARY) && !text.contains("token-of-"), "{text}");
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
    let profile = json!({"package": "fixture@1.0.0", "credentialsSecretRef": {"name": "other"}, "credentialKeys": ["TOKEN"]});
    world.apply(object("DoProviderConfig", "other", &profile)).await;
    world.provision(resource("Item", "a", json!({}))).await;
    let mut second = resource("Item", "b", json!({}));
    second["spec"]["providerRef"]["name"] = "other".into();
    world.provision(second).await;

    let creates = world.cloud.of("create");
    assert_eq!([&creates[0]["account"], &creates[1]["account"]], ["", "other"]);
    assert_ne!(creates[0]["pid"], creates[1]["pid"]);
    assert!(world.cloud.of("schema").iter().any(|fetch| fetch["account"] == "other"));
    let other = world
        .wait_for(API, "DoProviderConfig", "other", |other| other["status"]["dependents"] == 1)
        .await;
    assert_eq!(
        [&condition(&other, "CredentialsReady")["reason"], &condition(&other, "Ready")["reason"]],
        ["KeysMissing", "CredentialsNotReady"]
    );
}
