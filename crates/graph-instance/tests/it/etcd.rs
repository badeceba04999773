//! The control plane restarts, or is put back in time, under a running controller.

use serde_json::json;

use crate::world::{ONE_CHILD, World, targets};

#[tokio::test]
async fn a_restart_costs_no_write_and_a_restore_is_followed() {
    let world = World::dedicated(&["--leader-elect"]).await;
    let (api, cluster) = (world.api(), &world.cluster);
    world.define("Note", ONE_CHILD).await;
    world.converged("Note", json!({"value": "kept"})).await;
    let late = cluster.namespace("late").await;
    let note = json!({"apiVersion": api, "kind": "Note", "metadata": {"name": "n"}, "spec": {}});
    // A new instance shows that the controller leads again, and has caught up.
    let prove_alive = async || {
        late.create(note.clone()).await;
        late.wait_for_condition(&api, "Note", "n", "Ready", "True").await;
    };
    let mark = world.settle().await;
    let snapshot = cluster.snapshot().await;

    cluster.stop_api_server();
    cluster.start_api_server().await;
    prove_alive().await;
    world.writes(mark).await.matching(|write| write.namespace != late.name()).assert_quiet();

    world.converged("Note", json!({"value": "lost"})).await;
    world.define("Lost", ONE_CHILD).await;
    let mark = world.settle().await;
    cluster.restore(&snapshot).await;
    prove_alive().await;
    let writes = world.writes(mark).await.matching(|write| write.namespace != late.name());
    assert_eq!(targets(&writes), [""; 0]);

    world.delete("v1", "ConfigMap", "settings").await;
    assert_eq!(world.config_map("settings").await["data"]["value"], "kept");
    world.define("Lost", ONE_CHILD).await;
}
