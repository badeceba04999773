//! A state backend in S3, against moto, with only loopback.

use pulumi_testkit::{Pulumi, loopback, moto::Moto, terraform::MOTO};
use reconcile_testkit::tools::{self, Tool};
use serde_json::{Value, json};

use crate::rig::{Rig, assert_mentions, cluster, last};

const LOCKS: &str = "team/.pulumi/locks/organization/app";

fn keys(moto: &Moto, prefix: &str) -> Vec<String> {
    let listing = moto.call("s3", "list_objects_v2", &json!({"Bucket": "state", "Prefix": prefix}));
    let objects = listing["Contents"].as_array().into_iter().flatten();
    objects.map(|object| object["Key"].as_str().unwrap().to_owned()).collect()
}

fn read(moto: &Moto, key: &str) -> Value {
    let object = moto.call("s3", "get_object", &json!({"Bucket": "state", "Key": key}));
    serde_json::from_str(object["Body"].as_str().unwrap()).unwrap()
}

fn write(moto: &Moto, key: &str, content: &Value) {
    moto.call(
        "s3",
        "put_object",
        &json!({"Bucket": "state", "Key": key, "Body": content.to_string()}),
    );
}

#[tokio::test]
async fn a_stack_lives_in_a_bucket_and_releases_only_its_own_dead_lock() {
    let pulumi = Pulumi::install_with_language(&[MOTO]);
    tools::install(Tool::STANDARD).unwrap();
    let body = Box::pin(async {
        let moto = Moto::start(pulumi.path_of(MOTO)).await;
        let region = json!({"LocationConstraint": "eu-west-1"});
        moto.call(
            "s3",
            "create_bucket",
            &json!({"Bucket": "state", "CreateBucketConfiguration": region}),
        );
        let mut rig = Rig::with(cluster().await, pulumi, &[]).await;
        rig.secret("aws", json!(moto.env())).await;
        let backend = format!("s3://state/team?endpoint={}&use_path_style=true", moto.endpoint());
        let spec = json!({"backend": backend, "envSecrets": ["aws"], "destroyOnFinalize": true, "retryLimit": 0});
        rig.deploy("one", spec).await;
        let state = || read(&moto, "team/.pulumi/stacks/app/dev.json");
        assert_mentions(&state(), r#""value":"one""#);
        assert_eq!(rig.state(), "");

        rig.write("thing.hold-update", "");
        rig.program(rig.thing("two")).await;
        rig.wait_for_calls("create\nupdate\n").await;
        rig.lose_workspace().await;
        rig.remove("thing.hold-update");
        rig.says("dev", "Stalled", "UpdateFailed", "its workspace was lost").await;
        let [dead] = <[_; 1]>::try_from(keys(&moto, LOCKS)).unwrap();

        // A colleague holds a lock too, and so does another stack of the project.
        let mut foreign = read(&moto, &dead);
        foreign["hostname"] = "laptop".into();
        let (beside, neighbour) =
            (format!("{LOCKS}/dev/other.json"), format!("{LOCKS}/dev2/other.json"));
        write(&moto, &beside, &foreign);
        write(&moto, &neighbour, &foreign);
        rig.request("beside a stranger").await;
        let refused = rig.says("dev", "Stalled", "UpdateFailed", "@laptop").await;
        assert_eq!(last(&refused)["failure"]["reason"], "UpdateConflict");
        assert_eq!((keys(&moto, LOCKS).len(), rig.read("thing")), (3, "one".into()));

        moto.call("s3", "delete_object", &json!({"Bucket": "state", "Key": beside}));
        rig.request("alone").await;
        let stack = rig.ready_after(4).await;
        let warnings = &rig.update(&stack, "lastUpdate").await["status"]["warnings"];
        assert_mentions(warnings, "released the lock of an interrupted run");
        assert_eq!((keys(&moto, LOCKS), rig.read("thing")), (vec![neighbour], "two".into()));

        rig.withdraw("dev").await;
        assert!(!rig.path("thing").exists() && !state().to_string().contains("Thing"));
    });
    loopback::run("s3::a_stack_lives_in_a_bucket_and_releases_only_its_own_dead_lock", body).await;
}
