//! Instances that hang hold up no others.

use std::sync::{
    Arc, RwLock,
    atomic::{AtomicUsize, Ordering},
};

use reconcile_testkit::eventually;
use serde_json::json;

use crate::world::{ONE_CHILD, World};

const VAULT: &str = r"
schema: {}
resources:
- id: keys
  template: {apiVersion: v1, kind: Secret, metadata: {name: '${schema.metadata.name}'}}
";

#[tokio::test(flavor = "multi_thread")]
#[expect(clippy::await_holding_lock, reason = "it is what makes the webhook hang")]
async fn a_hanging_webhook_spares_other_definitions_and_other_namespaces() {
    let world = World::dedicated(&["--dynamic-controller-concurrent-reconciles=2"]).await;
    world.define("Vault", VAULT).await;
    world.define("Note", ONE_CHILD).await;
    let (api, elsewhere) = (world.api(), world.cluster.namespace("elsewhere").await);
    let vault =
        |name| json!({"apiVersion": api, "kind": "Vault", "metadata": {"name": name}, "spec": {}});

    let (calls, gate) = (Arc::new(AtomicUsize::new(0)), Arc::new(RwLock::new(())));
    let (counter, waiter) = (Arc::clone(&calls), Arc::clone(&gate));
    let _webhook = world
        .mutating_webhook(&["secrets"], move |_| {
            counter.fetch_add(1, Ordering::SeqCst);
            tokio::task::block_in_place(|| drop(waiter.read()));
        })
        .await;
    let closed = gate.write().unwrap();
    let stuck = ["a", "b", "c", "d"];
    for name in stuck {
        world.create(vault(name)).await;
    }
    eventually("both workers to hang", || async {
        (calls.load(Ordering::SeqCst) >= 2).then_some(()).ok_or("fewer calls")
    })
    .await;

    elsewhere.create(vault("e")).await;
    world.converged("Note", json!({})).await;
    elsewhere.wait_for_condition(&api, "Vault", "e", "Ready", "True").await;
    assert_eq!(calls.load(Ordering::SeqCst), 2, "a hanging pass ended first, or a third began");

    drop(closed);
    for name in stuck {
        world.wait_for_condition(&api, "Vault", name, "Ready", "True").await;
    }
}
