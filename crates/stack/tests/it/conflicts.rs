//! Own only: two Stacks that name one Pulumi stack.

use serde_json::json;

use crate::rig::{Rig, V1, count, is_ready};

#[tokio::test]
async fn a_copy_stalls_and_destroys_nothing_but_a_preview_runs() {
    let rig = Rig::start().await;
    rig.deploy("one", json!({})).await;
    // Its spec differs enough that only the backend's own answer shows the conflict.
    let backend = format!("file://{}/", rig.pulumi.backend().display());
    let copy =
        json!({"stack": "organization/app/dev", "backend": backend, "destroyOnFinalize": true});
    rig.stack("copy", copy).await;
    let names = format!("Stack {}/dev already updates", rig.name());
    assert_eq!(count(&rig.says("copy", "Stalled", "StackConflict", &names).await), 0);

    rig.stack("copy", json!({"stack": "dev", "preview": true})).await;
    rig.wait_for(V1, "Stack", "copy", is_ready).await;
    rig.stack("copy", json!({"stack": "dev", "destroyOnFinalize": true})).await;
    rig.says("copy", "Stalled", "StackConflict", &names).await;
    rig.withdraw("copy").await;
    assert_eq!(rig.read("thing.calls"), "create\n");

    // Once the first has let go, the second takes over if asked. Its destroy waits until it is alone.
    rig.stack("heir", json!({"stack": "dev", "destroyOnFinalize": true})).await;
    rig.says("heir", "Stalled", "StackConflict", &names).await;
    rig.withdraw("dev").await;
    assert_eq!(count(&rig.says("heir", "Stalled", "StackConflict", "has let go").await), 0);
    let request =
        |value| json!({"metadata": {"annotations": {"pulumi.com/reconciliation-request": value}}});
    rig.patch(V1, "Stack", "heir", request("take over")).await;
    rig.wait_for(V1, "Stack", "heir", is_ready).await;
    let targets = ["urn:pulumi:dev::app::fixture:index:Thing::thing"];
    rig.stack("dev", json!({"targets": targets})).await;
    rig.ready_after(1).await;
    rig.delete(V1, "Stack", "heir").await;
    rig.says("heir", "Stalled", "StackConflict", "would take the resources of Stack").await;
    rig.withdraw("dev").await;
    rig.says("heir", "Stalled", "StackConflict", "To destroy everything").await;
    assert_eq!(rig.read("thing"), "one");
    rig.patch(V1, "Stack", "heir", request("destroy")).await;
    rig.wait_until_gone(V1, "Stack", "heir").await;
    assert_eq!(rig.read("thing.calls"), "create\ndelete\n");
}

#[tokio::test]
async fn a_stack_that_the_last_release_synced_keeps_its_claim_and_its_destroy_without_a_run() {
    let mut rig = Rig::start().await;
    rig.deploy("one", json!({"destroyOnFinalize": true})).await;
    rig.settle().await;
    rig.controller.kill();
    rig.patch_status(V1, "Stack", "dev", json!({"location": null, "deployed": null})).await;
    rig.restart().await;
    rig.stack("copy", json!({"stack": "dev"})).await;
    rig.says("copy", "Stalled", "StackConflict", "/dev already updates").await;
    rig.withdraw("copy").await;
    let stack = rig.until(|stack| stack["status"]["deployed"].is_object()).await;
    assert!(is_ready(&stack) && count(&stack) == 1);
    // A typo does not turn the destroy away.
    rig.stack("dev", json!({"stack": "dve", "destroyOnFinalize": true})).await;
    assert_eq!(count(&rig.says("dev", "Stalled", "StackMoved", "Put it back").await), 1);
    rig.withdraw("dev").await;
    assert_eq!(rig.read("thing.calls"), "create\ndelete\n");
}
