//! Children under an owner's control, and a record kept on the owner.

use std::future::ready;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use reconcile_core::{
    apply::Error,
    external::{self, AnnotationLedger, Attempt, Ledger},
    object::{Key, Kind, Object},
    pace::Queue,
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
