//! Objects that come back from the past, beside an agent and a state that have moved on.

use reconcile_testkit::condition;
use serde_json::json;
use stack_agent::protocol::{Operation, ProjectInfo, Reason, RunRequest, Setup, Source};

use crate::rig::{AUTO, Rig, last, owned_by};

#[tokio::test]
async fn a_run_uses_the_source_of_its_workspace_and_a_restored_update_does_not_run() {
    let rig = Rig::start().await;
    let stack = rig.deploy("one", json!({"destroyOnFinalize": true})).await;

    // As after a destroy without the source, which a restore of etcd has made the cluster forget.
    let stub = Source::Project(ProjectInfo { name: "app".into(), runtime: "yaml".into() });
    let request = RunRequest {
        setup: Setup { source: Some(stub), ..Setup::default() },
        stack: "dev".into(),
        operation: Operation::Up { plan: None },
        ..RunRequest::default()
    };
    let agent = rig.agent();
    agent.client().start("forgotten", &request).await.unwrap();
    agent.client().wait("forgotten").await.unwrap();
    let refused = agent.client().get("forgotten").await.unwrap().unwrap().outcome.unwrap();
    assert_eq!(refused.failure.unwrap().reason, Reason::SourceInvalid);
    rig.request("again").await;
    let stack = rig.until(|now| last(now)["name"] != last(&stack)["name"]).await;
    assert_eq!(last(&stack)["state"], "succeeded");

    let mut earlier = owned_by(&stack, false);
    earlier["uid"] = "00000000-0000-0000-0000-000000000000".into();
    let owners = [owned_by(&rig.get(AUTO, "Workspace", "dev").await, true), earlier];
    let mut restored = json!({
        "apiVersion": AUTO, "kind": "Update", "metadata": {"name": "old", "ownerReferences": owners},
        "spec": {"workspaceName": "dev", "stackName": "dev", "type": "destroy"},
    });
    restored["metadata"]["annotations"] = json!({"fixpoint.dev/run.v1": "{}"});
    rig.create(restored).await;
    let ended = rig.wait_for_condition(AUTO, "Update", "old", "Complete", "True").await;
    assert_eq!(condition(&ended, "Failed")["message"], "its Stack is gone");
    assert_eq!(rig.read("thing.calls"), "create\n");

    // An Update that was replaced has no owners, which is no request to keep the resources.
    let name = last(&stack)["name"].as_str().unwrap();
    rig.patch(AUTO, "Update", name, json!({"metadata": {"ownerReferences": null}})).await;
    rig.withdraw("dev").await;
    assert_eq!(rig.read("thing.calls"), "create\ndelete\n");
}
