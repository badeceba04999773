//! Whose certificate is in the Secret.

use reconcile_testkit::Mark;
use serde_json::json;

use crate::rig::Rig;

#[tokio::test]
async fn another_operators_certificate_is_left_alone_and_its_name_too() {
    let rig = Rig::new().await;
    let ns = rig.within("default");
    let made = rcgen::generate_simple_self_signed(["other.default.svc".to_owned()]).unwrap();
    let data = json!({"tls.crt": made.cert.pem(), "tls.key": made.signing_key.serialize_pem()});
    ns.create(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "webhook-server-cert"}, "stringData": data})).await;

    let mut controller = rig.start(&[]).await;
    ns.delete("v1", "Secret", "webhook-server-cert").await;
    controller.restart();
    controller.wait_until_ready().await;
    rig.wait_until_called().await;

    let writes = rig.audit().since(Mark::START).await.by(&rig.user).resource("secrets").mutating();
    let names: Vec<_> = writes.iter().map(|write| &*write.name).collect();
    assert_eq!(names, ["cloud-sql-proxy-operator-webhook-service-cert"]);
}
