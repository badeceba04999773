//! Children under an owner's control, and a record kept on the owner.

use std::future::ready;
use std::sync::atomic::{AtomicUsize, Ordering};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use reconcile_core::{
    apply::Error,
    external::{self, AnnotationLedger, Attempt, Ledger, Presence, System},
    object::{Key, Kind, Object},
    pace::Queue,
    prune::{ADOPT_ANNOTATION, DELETION_POLICY_ANNOTATION, Verdict},
    watch::Watch,
};
use serde_json::json;

use crate::bed::Bed;

fn watch(bed: &Bed, kind: Kind) -> Watch {
    Watch::new(bed.user.client(), kind).namespaces([bed.name()])
}

#[tokio::test]
async fn a_name_that_is_someone_elses_is_refused_with_no_write() {
    let bed = Bed::new().await;
    let ((owner, _), (rival, _)) = (bed.parent("owner").await, bed.parent("rival").await);
    bed.parent("stranger").await;
    let cache = watch(&bed, Kind::of::<ConfigMap>()).labels("ours").start();
    cache.ready().await;
    let maps = cache.objects();
    let apply = async |owner: &Object, name: &str| {
        let manifest = json!({"metadata": {"name": name}, "data": {"a": "b"}});
        bed.applier.apply(&maps, manifest).controlled_by(owner).send().await
    };
    assert!(apply(&owner, "child").await.unwrap().object.unwrap().is_controlled_by(&owner));

    let mark = bed.mark();
    for name in ["child", "stranger"] {
        assert!(matches!(apply(&rival, name).await, Err(Error::NotOurs { .. })), "{name}");
    }
    bed.requests(mark).await.assert_quiet();

    let child = maps.get_live(&owner.sibling("child")).await.unwrap().unwrap();
    maps.update(&child, json!({"metadata": {"ownerReferences": null}})).await.unwrap();
    assert!(apply(&rival, "child").await.unwrap().object.unwrap().is_controlled_by(&rival));
}

#[tokio::test]
async fn a_member_that_is_to_be_kept_is_out_of_the_garbage_collectors_reach() {
    let bed = Bed::new().await;
    let (maps, (owner, set)) = (bed.config_maps().await, bed.parent("owner").await);
    bed.parent("existing").await;
    let apply = async |name: &str, annotations| {
        let manifest = json!({"metadata": {"name": name, "annotations": annotations}});
        let applied = bed.applier.apply(&maps, manifest).controlled_by(&owner).member_of(&set);
        applied.send().await.map(|applied| applied.object.unwrap())
    };
    assert!(matches!(apply("existing", json!({})).await, Err(Error::Conflict { .. })));
    let adopted = apply("existing", json!({ADOPT_ANNOTATION: "true"})).await.unwrap();
    let kept = apply("kept", json!({DELETION_POLICY_ANNOTATION: "Orphan"})).await.unwrap();
    for member in [adopted, kept] {
        assert_eq!((member.controller(), set.judge(&member)), (None, Verdict::Release));
    }
    let made = apply("made", json!({ADOPT_ANNOTATION: "true"})).await.unwrap();
    assert!(made.is_controlled_by(&owner) && set.judge(&made) == Verdict::Delete);
}

#[tokio::test]
async fn only_the_changes_of_others_wake_an_object_or_its_owner() {
    let bed = Bed::new().await;
    let queue = Queue::default();
    let (owner, _) = bed.parent("owner").await;
    let owners = watch(&bed, Kind::of::<ConfigMap>()).waking(&queue);
    let owners = owners.fields("metadata.name!=kube-root-ca.crt").start();
    let children = watch(&bed, Kind::of::<Secret>()).waking_owner(&owners, &queue).start();
    let next = async || -> Key {
        let work = queue.next().await;
        let key = work.key().clone();
        work.done();
        key
    };
    children.ready().await;
    assert_eq!(next().await, owner.key());

    // Some of these are reported before their response, and some after the next write's.
    let mut latest = owner.clone();
    for turn in 0..30 {
        let patch = json!({"data": {"turn": turn.to_string()}});
        latest = owners.objects().update(&latest, patch).await.unwrap();
    }
    // A watch keeps order, so the owner would come before this one.
    let (later, _) = bed.parent("later").await;
    assert_eq!(next().await, later.key());

    let metadata = json!({"name": "child", "ownerReferences": [owner.controller_reference()]});
    bed.create(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})).await;
    assert_eq!(next().await, owner.key());
    bed.delete("v1", "Secret", "child").await;
    assert_eq!(next().await, owner.key());
}

#[tokio::test]
async fn a_ledger_loaded_from_a_stale_owner_cannot_start_a_second_create() {
    let bed = Bed::new().await;
    let (maps, (stale, _)) = (bed.config_maps().await, bed.parent("owner").await);
    let load = |owner: &Object| AnnotationLedger::<String, String>::load(&maps, owner).unwrap();
    let made = ready(Attempt::<_, ()>::Done("id".to_owned()));
    external::create(&mut load(&stale), "id".to_owned(), made).await.unwrap();

    let mut sent = false;
    let again = async {
        sent = true;
        Attempt::Refused(())
    };
    let refusal = external::create(&mut load(&stale), "id".to_owned(), again).await;
    assert!(matches!(refusal, Err(external::Error::Ledger(error)) if error.is_conflict()));
    assert!(!sent);
    let live = maps.get_live(&stale.key()).await.unwrap().unwrap();
    assert_eq!(load(&live).record().current.as_deref(), Some("id"));
}

/// A system in which everything exists. It counts deletes.
#[derive(Default)]
struct Cloud(AtomicUsize);

impl System for Cloud {
    type State = String;
    type Error = ();

    async fn read(&self, id: &String) -> Presence<String, ()> {
        Presence::Present(id.clone())
    }

    async fn delete(&self, _: &String) -> Result<(), ()> {
        self.0.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }
}

#[tokio::test]
async fn a_record_that_came_with_a_manifest_deletes_nothing_unasked() {
    let bed = Bed::new().await;
    let (maps, cloud) = (bed.config_maps().await, Cloud::default());
    let load = |owner: &Object| AnnotationLedger::<String, String>::load(&maps, owner).unwrap();
    let (owner, _) = bed.parent("owner").await;
    // It has no UID, as the first release wrote it.
    let record =
        json!({"owner": owner.key().to_string(), "record": {"current": "id", "retired": []}});
    let annotations = json!({"fixpoint.dev/external": format!("v1:{record}")});
    let owner = maps.update(&owner, json!({"metadata": {"annotations": annotations}})).await;
    let mut original = load(&owner.unwrap());
    assert!(external::refresh(&mut original, &cloud).await.unwrap());
    let mark = bed.mark();
    external::refresh(&mut original, &cloud).await.unwrap();
    bed.requests(mark).await.assert_quiet();

    for (policy, outcome, deletes) in [
        (None, Err(external::Error::Inherited), 0),
        (Some("Orphan"), Ok(()), 0),
        (Some("Delete"), Ok(()), 1),
    ] {
        bed.delete("v1", "ConfigMap", "owner").await;
        let mut annotations = json!({"fixpoint.dev/external": original.text()});
        if let Some(policy) = policy {
            annotations["fixpoint.dev/deletion-policy"] = policy.into();
        }
        let metadata = json!({"name": "owner", "annotations": annotations});
        let copy = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
        let mut ledger = load(&Object::new(bed.create(copy).await));
        assert!(external::refresh(&mut ledger, &cloud).await.unwrap());
        assert_eq!(external::tear_down(&mut ledger, &cloud).await, outcome);
        assert_eq!(cloud.0.load(Ordering::Relaxed), deletes);
    }
    // The original itself needs no policy.
    assert_eq!(original.disposal(), external::Disposal::Delete);
}
