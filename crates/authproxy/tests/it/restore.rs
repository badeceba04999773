//! Etcd is put back in time under a running controller.

use reconcile_testkit::eventually;

use crate::rig::Rig;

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
