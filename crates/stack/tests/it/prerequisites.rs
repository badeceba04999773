//! Stacks that wait for each other.

use serde_json::json;

use crate::rig::{Rig, V1, count, is_ready, last};

#[tokio::test]
async fn a_stack_waits_for_its_prerequisite_and_asks_a_stale_one_to_run_once() {
    let rig = Rig::start().await;
    rig.program(json!({"outputs": {"a": 1}})).await;
    let needs = |within| json!({"prerequisites": [{"name": "base", "requirement": {"succeededWithinDuration": within}}]});
    rig.stack("dev", needs("1h")).await;
    rig.says(
        "dev",
        "Reconciling",
        "PrerequisiteNotSatisfied",
        r#"prerequisite "base" does not exist"#,
    )
    .await;
    rig.stack("base", json!({"prerequisites": [{"name": "dev"}]})).await;
    rig.says("dev", "Stalled", "SpecInvalid", "cycle: dev -> base -> dev").await;
    rig.says("base", "Stalled", "SpecInvalid", "cycle: base -> dev -> base").await;
    rig.stack("base", json!({})).await;
    rig.ready_after(1).await;
    let first = rig.wait_for(V1, "Stack", "base", is_ready).await;

    rig.stack("dev", needs("0s")).await;
    rig.ready_after(2).await;
    rig.settle().await;
    let base = rig.get(V1, "Stack", "base").await;
    assert_eq!(
        last(&base)["reconcileRequest"],
        format!("after-{}", last(&first)["name"].as_str().unwrap())
    );
    assert_eq!([count(&base), count(&rig.get(V1, "Stack", "dev").await)], [2, 2]);
}
