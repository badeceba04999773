//! Installing, upgrading and removing the chart.

use reconcile_testkit::unique;
use serde_json::json;

use super::{API, CONTROLLER, PARTS, Site};
use crate::harness::{Bed, GROUP, Release, name_of};

pub async fn serves_with_unrestricted_rbac(bed: &Bed) {
    let release = bed.install(CONTROLLER, json!({"rbac": {"mode": "unrestricted"}})).await;
    assert!(may_list_secrets(bed, &release).await);
    serves_and_cleans_up(bed).await;
}

pub async fn serves_with_aggregated_rbac(bed: &Bed) {
    let verbs = ["get", "list", "watch", "create", "update", "patch", "delete"];
    bed.create_for_scenario(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
        "metadata": {"name": unique("e2e-sites"), "labels": {"rbac.kro.run/aggregate-to-controller": "true"}},
        "rules": [
            {"apiGroups": [GROUP], "resources": ["sites", "sites/status"], "verbs": verbs},
            {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": verbs},
            {"apiGroups": [""], "resources": ["services"], "verbs": verbs},
        ],
    }))
    .await;
    let release = bed.install(CONTROLLER, json!({"rbac": {"mode": "aggregation"}})).await;
    serves_and_cleans_up(bed).await;
    assert!(!may_list_secrets(bed, &release).await);
}

pub async fn upgrade_and_uninstall_lose_nothing(bed: &Bed) {
    let release = bed.install(CONTROLLER, json!({})).await;
    let site = Site::running(bed).await;
    let (before, old_pods) = (site.identities().await, release.pods().await);

    release.upgrade(json!({"config": {"logLevel": "debug"}})).await;
    assert_ne!(name_of(&release.pods().await[0]), name_of(&old_pods[0]));
    site.roll_out("upgraded").await;
    assert_eq!(site.identities().await, before);

    release.uninstall().await;
    site.assert_answers(bed, "upgraded").await;
    assert_eq!(site.identities().await, before);

    release.reinstall().await;
    site.roll_out("reinstalled").await;
    assert_eq!(site.identities().await, before);
}

pub async fn a_packaged_chart_installs(bed: &Bed) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    bed.install_packaged(CONTROLLER, folder.path()).await;
    Site::running(bed).await;
}

async fn serves_and_cleans_up(bed: &Bed) {
    let site = Site::running(bed).await;
    site.assert_answers(bed, "one").await;

    site.ns.delete(API, "Site", site.name).await;
    for (api_version, kind) in PARTS {
        site.ns.wait_until_gone(api_version, kind, site.name).await;
    }
}

async fn may_list_secrets(bed: &Bed, release: &Release<'_>) -> bool {
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
        "spec": {"user": release.user().await, "resourceAttributes": {"verb": "list", "resource": "secrets"}},
    });
    bed.create(review).await["status"]["allowed"] == true
}
