//! An AuthProxyWorkload that is deleted and created again, whose generation is then 1 once more.

use kube::api::DeleteParams;
use reconcile_testkit::Scope;
use serde_json::{Value, json};

use crate::{objects::*, rig::on_both_kinds};

/// Keeps the pod through the deletion, as an application does that is not ready without its database.
async fn hold_rollouts(ns: &Scope, kind: &str, hold: bool) {
    let spec = match kind {
        "Deployment" => json!({"paused": hold}),
        _ => json!({"updateStrategy": {"rollingUpdate": {"partition": u8::from(hold)}}}),
    };
    ns.patch("apps/v1", kind, "app", json!({"spec": spec})).await;
}

async fn recreate(ns: &Scope, kind: &str, changes: &Value) {
    hold_rollouts(ns, kind, true).await;
    ns.delete(API, KIND, "db").await;
    ns.wait_until_gone(API, KIND, "db").await;
    ns.create(proxy_for(kind, changes)).await;
}

#[tokio::test]
async fn any_change_to_the_proxy_rolls_once_and_the_same_proxy_stays() {
    on_both_kinds("recreate", async |ns, kind| {
        ns.create(rolling(kind)).await;
        wait_for_pods(ns, 1, |_| true).await;
        ns.create(proxy_for(kind, &json!({}))).await;
        wait_for_current_pods(ns, 1).await;

        let database = json!({"instances": [{"connectionString": "p:r:new", "port": 1}]});
        let small = json!({"authProxyContainer": {"resources": {"requests": {"cpu": "5m"}}}});
        let smaller = merged(database.clone(), &small);
        for (changes, field, value) in
            [(&database, "/args/0", "p:r:new?port=1"), (&smaller, "/resources/requests/cpu", "5m")]
        {
            recreate(ns, kind, changes).await;
            let message = wait_for_reason(ns, "db", "PodsOutdated").await;
            assert_eq!(message, "0 of 1 pods have the current proxy");
            hold_rollouts(ns, kind, false).await;
            wait_for_pods(ns, 1, |pod| sidecar(pod).pointer(field) == Some(&json!(value))).await;
            wait_for_reason(ns, "db", "FinishedReconcile").await;
        }

        let before = wait_for_pods(ns, 1, |_| true).await;
        recreate(ns, kind, &smaller).await;
        wait_for_reason(ns, "db", "FinishedReconcile").await;
        hold_rollouts(ns, kind, false).await;
        assert_eq!(ns.rollouts().await, 1 + 3 * 2, "one for each creation and each deletion");
        assert_eq!(uids(&ns.list("v1", "Pod").await), uids(&before));
    })
    .await;
}

#[tokio::test]
async fn pods_that_were_orphaned_stay_until_another_proxy_is_asked_for() {
    on_both_kinds("orphan", async |ns, kind| {
        ns.create(rolling(kind)).await;
        wait_for_pods(ns, 1, |_| true).await;
        for connection in ["p:r:old", "p:r:old", "p:r:new"] {
            let instances = json!([{"connectionString": connection, "port": 1}]);
            ns.create(proxy_for(kind, &json!({"instances": instances}))).await;
            wait_for_current_pods(ns, 1).await;
            wait_for_pods(ns, 1, |pod| text(&sidecar(pod)["args"][0]).starts_with(connection))
                .await;
            ns.api(API, KIND).await.delete("db", &DeleteParams::orphan()).await.unwrap();
            ns.wait_until_gone(API, KIND, "db").await;
        }
        assert_eq!(ns.rollouts().await, 2, "one for each database");
    })
    .await;
}
