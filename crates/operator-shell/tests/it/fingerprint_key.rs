//! The shared fingerprint key.

use std::error::Error;

use futures::future::{join_all, try_join_all};
use operator_shell::Shell;
use serde_json::json;

use crate::support::Setting;

const SECRET: &str = "sample-fingerprint-key";

#[tokio::test]
async fn racing_replicas_agree_on_one_key_with_rights_to_one_name() {
    let setting = Setting::new().await;
    let user = setting.cluster.user("confined").await;
    let verbs = ["get", "create", "patch"];
    let rule = json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": [SECRET], "verbs": verbs});
    setting.grant(&user, json!([rule])).await;

    let shells = join_all((0..8).map(|_| setting.shell_with(user.kubeconfig(), ""))).await;
    let keys = try_join_all(shells.iter().map(Shell::fingerprint_key)).await.unwrap();
    let mark = setting.cluster.audit().mark();
    let after_restart =
        setting.shell_with(user.kubeconfig(), "").await.fingerprint_key().await.unwrap();
    assert!(keys.iter().all(|key| key.as_bytes() == after_restart.as_bytes()));
    setting.cluster.audit().assert_quiet(mark, &user).await;
}

#[tokio::test]
async fn without_rights_each_process_keeps_a_key_of_its_own() {
    let setting = Setting::new().await;
    let user = setting.cluster.user("powerless").await;
    let (one, other) = (
        setting.shell_with(user.kubeconfig(), "").await,
        setting.shell_with(user.kubeconfig(), "").await,
    );
    let key = one.fingerprint_key().await.unwrap();
    assert_eq!(key.as_bytes(), one.fingerprint_key().await.unwrap().as_bytes());
    assert_ne!(key.as_bytes(), other.fingerprint_key().await.unwrap().as_bytes());
}

#[tokio::test]
async fn a_secret_without_a_key_is_reported_and_left_alone() {
    let setting = Setting::new().await;
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": SECRET}, "stringData": {"key.v1": "x"}});
    let before = setting.apply(secret).await;
    let error = setting.shell("").await.fingerprint_key().await.unwrap_err();
    assert!(error.to_string().ends_with(&format!("{}/{SECRET}", setting.name())));
    assert!(error.source().unwrap().to_string().contains("no 32-byte entry key.v1"));
    assert_eq!(setting.get("v1", "Secret", SECRET).await, before);
}
