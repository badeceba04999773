//! Acting on a stale view does no harm.

use kube::api::DeleteParams;
use reconcile_core::{
    apply::{self, Outcome},
    finalize,
    object::{Key, Object, Objects},
    watch::Watch,
};
use serde_json::{Value, json};

use crate::bed::Bed;

/// Objects whose cache shows nothing, as one that lags far behind would.
async fn blind(bed: &Bed) -> Objects {
    let kind = bed.config_maps().await.kind().clone();
    let cache =
        Watch::new(bed.user.client(), kind).namespaces([bed.name()]).labels("never").start();
    cache.synced().await.unwrap();
    Objects::cached(bed.user.client(), &cache)
}

#[tokio::test]
async fn a_create_takes_one_request_and_never_overwrites_another_sets_object() {
    let bed = Bed::new().await;
    let ((first, ours), (second, theirs)) = (bed.parent("first").await, bed.parent("second").await);
    let owned_by = |parent: &Object| {
        let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": parent.name(), "uid": parent.uid(), "controller": true});
        json!({"metadata": {"ownerReferences": [owner]}})
    };
    let maps = blind(&bed).await;
    let mark = bed.mark();
    let child = bed.member(&maps, &ours, "child", owned_by(&first)).await;
    assert_eq!(bed.requests(mark).await.matching(|request| request.verb != "watch").len(), 1);

    // With one manager name for both parents, the server itself would let this through.
    let maps = blind(&bed).await;
    let theft = bed
        .applier
        .apply(&maps, bed.manifest("child", owned_by(&second)))
        .member_of(&theirs)
        .send()
        .await;
    assert!(matches!(theft, Err(apply::Error::ForeignSet { owner, .. }) if owner == ours.id()));
    assert_eq!(bed.get("v1", "ConfigMap", "child").await, *child);
}

#[tokio::test]
async fn an_update_of_an_object_that_is_gone_or_replaced_is_decided_again() {
    let bed = Bed::new().await;
    let maps = blind(&bed).await;
    let apply = async |value: &str| {
        bed.applier
            .apply(&maps, bed.manifest("m", json!({"data": {"a": value}})))
            .send()
            .await
            .unwrap()
    };
    // No event ever reaches this cache, so it keeps showing our last write.
    apply("1").await;
    bed.delete("v1", "ConfigMap", "m").await;
    let mark = bed.mark();
    assert_eq!(apply("2").await.outcome, Outcome::Created);
    assert_eq!(bed.requests(mark).await.mutating()[0].code, Some(409));

    bed.delete("v1", "ConfigMap", "m").await;
    let (replacement, _) = bed.parent("m").await;
    let mark = bed.mark();
    let applied = apply("3").await;
    assert_eq!(
        (applied.outcome, applied.object.unwrap().uid()),
        (Outcome::Configured, replacement.uid())
    );
    assert_eq!(bed.requests(mark).await.mutating()[0].code, Some(422));
}

#[tokio::test]
async fn a_terminating_object_is_not_applied_to() {
    let bed = Bed::new().await;
    let (maps, (object, _)) = (bed.config_maps().await, bed.parent("m").await);
    finalize::add(&maps, &object, "example.com/hold").await.unwrap();
    bed.delete("v1", "ConfigMap", "m").await;
    let mark = bed.mark();
    let applied = bed
        .applier
        .apply(&maps, bed.manifest("m", json!({"data": {"a": "1"}})))
        .send()
        .await
        .unwrap();
    assert_eq!((applied.outcome, applied.receipt), (Outcome::Terminating, None));
    bed.requests(mark).await.assert_quiet();
}

#[tokio::test]
async fn a_deleted_parent_does_not_come_back_and_its_successor_is_not_touched() {
    let bed = Bed::new().await;
    let (maps, (parent, _)) = (bed.config_maps().await, bed.parent("p").await);
    let label = async || {
        apply::amend(&maps, &parent, "labeller", json!({"metadata": {"labels": {"a": "b"}}}))
            .await
            .unwrap()
    };
    assert_eq!(label().await.unwrap().label("a"), Some("b"));

    bed.delete("v1", "ConfigMap", "p").await;
    assert_eq!(label().await, None);
    assert_eq!(finalize::add(&maps, &parent, "example.com/hold").await.unwrap(), None);
    assert!(bed.find("v1", "ConfigMap", "p").await.is_none());

    let (successor, _) = bed.parent("p").await;
    assert_eq!(label().await, None);
    assert_eq!(finalize::add(&maps, &parent, "example.com/hold").await.unwrap(), None);
    assert!(maps.delete(&parent).await.unwrap_err().is_conflict());
    assert_eq!(bed.get("v1", "ConfigMap", "p").await, *successor);
}

#[tokio::test]
async fn finalizers_survive_conflicts_and_a_terminating_namespace() {
    let bed = Bed::new().await;
    let (maps, (stale, _)) = (bed.config_maps().await, bed.parent("p").await);
    let theirs = |names: &[&str]| json!({"metadata": {"finalizers": names}});
    bed.patch("v1", "ConfigMap", "p", theirs(&["example.com/theirs"])).await;
    let held = finalize::add(&maps, &stale, "example.com/ours").await.unwrap().unwrap();
    assert_eq!(held.finalizers().collect::<Vec<_>>(), ["example.com/theirs", "example.com/ours"]);
    let mark = bed.mark();
    finalize::add(&maps, &held, "example.com/ours").await.unwrap();
    finalize::remove(&maps, &held, "example.com/absent").await.unwrap();
    bed.requests(mark).await.assert_at_most(0);

    bed.delete("v1", "Namespace", bed.name()).await;
    bed.wait_for("v1", "ConfigMap", "p", |map| map["metadata"]["deletionTimestamp"].is_string())
        .await;
    assert_eq!(finalize::add(&maps, &stale, "example.com/late").await.unwrap(), None);
    finalize::remove(&maps, &held, "example.com/ours").await.unwrap();
    assert_eq!(
        bed.get("v1", "ConfigMap", "p").await["metadata"]["finalizers"],
        json!(["example.com/theirs"])
    );
    finalize::remove(&maps, &held, "example.com/theirs").await.unwrap();
    assert!(bed.find("v1", "ConfigMap", "p").await.is_none());
}

#[tokio::test]
async fn a_deletion_and_its_kind_are_taken_from_the_server() {
    let bed = Bed::new().await;
    let maps = bed.config_maps().await;
    for (name, params) in
        [("plain", DeleteParams::background()), ("orphan", DeleteParams::orphan())]
    {
        let (created, _) = bed.parent(name).await;
        finalize::add(&maps, &created, "example.com/hold").await.unwrap();
        let mut undone = created.clone().into_value();
        undone["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
        let undone = Object::new(undone);
        assert_eq!(finalize::confirm(&maps, &undone).await, Ok(None));

        bed.api("v1", "ConfigMap").await.delete(name, &params).await.unwrap();
        let only_ours = |map: &Value| map["metadata"]["finalizers"] == json!(["example.com/hold"]);
        bed.wait_for("v1", "ConfigMap", name, only_ours).await;
        bed.patch("v1", "ConfigMap", name, json!({"data": {"later": "1"}})).await;
        let live = finalize::confirm(&maps, &undone).await.unwrap().unwrap();
        assert_eq!(finalize::orphans_dependents(&maps, &live).await, Ok(name == "orphan"));
    }
}

#[tokio::test]
async fn a_name_stays_one_segment_of_the_path() {
    let bed = Bed::new().await;
    bed.create(bed.manifest("s", json!({"apiVersion": "v1", "kind": "Secret"}))).await;
    let (maps, _) = (bed.config_maps().await, bed.parent("p").await);
    for name in ["../secrets/s", "p?watch=1", "p#x", "", ".."] {
        let found = maps.get_live(&Key::new(Some(bed.name()), name)).await;
        assert!(!matches!(found, Ok(Some(_))), "{name:?} reached {found:?}");
    }
}
