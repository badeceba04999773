//! etcd is put back in time under a running controller.

use reconcile_testkit::eventually;
use serde_json::json;

use crate::{objects::*, rig::Rig, service};

#[tokio::test]
async fn pods_are_injected_as_the_restored_objects_ask_and_nothing_rolls() {
    let rig = Rig::new().await;
    let _controller = rig.start(&[]).await;
    let mut namespaces = Vec::new();
    for kind in ["Deployment", "StatefulSet"] {
        let ns = rig.namespace("restore").await;
        ns.create(proxy_for(kind, &json!({}))).await;
        let app = ns.create(rolling(kind)).await;
        wait_for_current_pods(&ns, 1).await;
        namespaces.push((ns, app));
    }
    let (bundle, snapshot) = (service::bundle(&rig).await, rig.snapshot().await);

    // One is forgotten, and the other is remembered as being deleted.
    let held = json!({"metadata": {"finalizers": [authproxy::api::FINALIZER, "example.com/held"]}});
    namespaces[1].0.patch(API, KIND, "db", held).await;
    for (ns, _) in &namespaces {
        ns.delete(API, KIND, "db").await;
        wait_for_pods(ns, 1, |pod| !has_proxy(pod)).await;
    }
    rig.within("default").delete("v1", "Secret", "webhook-server-cert").await;
    eventually("another certificate", || async {
        (service::bundle(&rig).await != bundle).then_some(()).ok_or("the same")
    })
    .await;
    rig.audit().settle(&rig.user).await;

    rig.restore(&snapshot).await;
    for (ns, app) in &namespaces {
        eventually("a pod with the proxy", || async {
            dry_run(ns, &owned_by(pod("new"), app)).await.ok().filter(has_proxy).ok_or("none")
        })
        .await;
    }
    rig.audit().settle(&rig.user).await;
    for (ns, app) in &namespaces {
        assert_eq!(template_stamp(&ns.get("apps/v1", text(&app["kind"]), "app").await), "");
        assert_eq!(
            ns.get(API, KIND, "db").await["metadata"]["finalizers"][0],
            authproxy::api::FINALIZER
        );
    }
}

#[tokio::test]
async fn the_certificate_and_the_lease_are_made_again() {
    let rig = Rig::new().await;
    let before_the_controller = rig.snapshot().await;
    let _controller = rig.start(&["--leader-elect"]).await;
    rig.restore(&before_the_controller).await;
    rig.wait_until_called().await;
    eventually("a Lease", || async {
        rig.within("default").list("coordination.k8s.io/v1", "Lease").await.pop().ok_or("none")
    })
    .await;
}
