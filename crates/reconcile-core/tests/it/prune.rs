//! Ownership, inventories and teardown.

use reconcile_core::{
    object::{GroupKind, Kind, Object},
    prune::{
        ApplySet, Desired, ID_LABEL, Inventory, InventoryError, Outcome, PART_OF_LABEL, Verdict,
    },
};
use reconcile_testkit::eventually;
use serde_json::{Value, json};

use crate::bed::{Bed, MANAGER};

fn controlled_by(owner: &Object) -> Value {
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": owner.name(), "uid": owner.uid(), "controller": true});
    json!({"metadata": {"ownerReferences": [owner]}})
}

#[test]
fn ids_are_kubectls() {
    let id = |parent: Value| ApplySet::of(&Object::new(parent), MANAGER).id().to_owned();
    assert_eq!(
        id(
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "my-set", "namespace": "test"}})
        ),
        "applyset-0eFHV8ySqp7XoShsGvyWFQD3s96yqwHmzc4e0HR1dsY-v1"
    );
    assert_eq!(
        id(
            json!({"apiVersion": "company.com/v1", "kind": "ApplySet", "metadata": {"name": "my-set"}})
        ),
        "applyset-rhp1a-HVAVT_dFgyEygyA1BEB82HPp2o10UiFTpqtAs-v1"
    );
}

#[test]
fn an_inventory_reads_back_and_a_damaged_or_foreign_one_is_refused() {
    let bare = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "p", "namespace": "home"}});
    let set = ApplySet::of(&Object::new(bare.clone()), MANAGER);
    let empty = Inventory::empty(&Object::new(bare.clone()));
    let mut inventory = empty.clone();
    inventory.add_kind(GroupKind::new("apps", "Deployment"));
    inventory.add_kind(GroupKind::new("", "ConfigMap"));
    for namespace in ["z", "home", "a"] {
        inventory.add_namespace(namespace);
    }
    assert_eq!(
        (inventory.kinds_text(), inventory.namespaces_text()),
        ("ConfigMap,Deployment.apps".into(), "a,z".into())
    );

    let read = |inventory: &Inventory, damage: &dyn Fn(&mut Value)| {
        let mut parent = bare.clone();
        parent["metadata"]["labels"] = json!({ID_LABEL: set.id()});
        parent["metadata"]["annotations"] = json!(inventory.annotations("ours/v1"));
        damage(&mut parent["metadata"]);
        Inventory::read(&Object::new(parent), &set, "ours")
    };
    let annotation = |key: &str| format!("applyset.kubernetes.io/{key}");
    assert_eq!(read(&inventory, &|_| ()), Ok(Some(inventory.clone())));
    assert_eq!(read(&empty, &|_| ()), Ok(Some(empty)));
    assert_eq!(Inventory::read(&Object::new(bare.clone()), &set, "ours"), Ok(None));
    assert!(matches!(
        read(&inventory, &|m| m["labels"][ID_LABEL] = "x".into()),
        Err(InventoryError::WrongId(_))
    ));
    let foreign =
        read(&inventory, &|m| m["annotations"][annotation("tooling")] = "kubectl/v1".into());
    assert!(matches!(foreign, Err(InventoryError::OtherTool(_))));
    let unknown =
        read(&inventory, &|m| m["annotations"][annotation("contains-group-kinds")] = Value::Null);
    assert!(matches!(unknown, Err(InventoryError::Missing(_))));
}

#[tokio::test]
async fn labels_that_kubernetes_copies_prove_nothing() {
    let bed = Bed::new().await;
    let (parent, set) = bed.parent("p").await;
    let services = bed.objects("", "Service").await;
    bed.member(
        &services,
        &set,
        "web",
        json!({"spec": {"selector": {"a": "b"}, "ports": [{"port": 80}]}}),
    )
    .await;
    let kinds = [
        services,
        bed.objects("", "Endpoints").await,
        bed.objects("discovery.k8s.io", "EndpointSlice").await,
    ];
    let members = eventually("the copies", || async {
        let members = set.list(&kinds, &Inventory::empty(&parent)).await.unwrap();
        if members.len() == 3 { Ok(members) } else { Err(members.len()) }
    })
    .await;
    let verdicts: Vec<_> = members.iter().map(|member| set.judge(&member.object)).collect();
    assert_eq!(verdicts, [Verdict::Delete, Verdict::Spare, Verdict::Spare]);

    let mark = bed.mark();
    assert!(set.tear_down(members, |_| 0).await.is_complete());
    assert_eq!(bed.requests(mark).await.mutating().len(), 1);
}

#[tokio::test]
async fn an_object_that_changed_since_it_was_judged_is_judged_again() {
    let bed = Bed::new().await;
    let (maps, (parent, set), (stranger, _)) =
        (bed.config_maps().await, bed.parent("p").await, bed.parent("other").await);
    let exists = async |name: &str| bed.find("v1", "ConfigMap", name).await;

    let touched = bed.member(&maps, &set, "touched", controlled_by(&stranger)).await;
    bed.patch("v1", "ConfigMap", "touched", json!({"data": {"a": "b"}})).await;
    assert_eq!(set.remove(&maps, &touched).await, Ok(Outcome::Deleted));
    assert_eq!(exists("touched").await, None);

    let claimed = bed.member(&maps, &set, "claimed", json!({})).await;
    bed.patch("v1", "ConfigMap", "claimed", controlled_by(&stranger)).await;
    assert_eq!(set.remove(&maps, &claimed).await, Ok(Outcome::Released));
    assert!(exists("claimed").await.unwrap()["metadata"]["labels"][PART_OF_LABEL].is_null());

    let replaced = bed.member(&maps, &set, "replaced", json!({})).await;
    bed.delete("v1", "ConfigMap", "replaced").await;
    let (successor, _) = bed.parent("replaced").await;
    assert_eq!(set.remove(&maps, &replaced).await, Ok(Outcome::Deleted));
    assert_eq!(exists("replaced").await.unwrap(), *successor);

    bed.member(&maps, &set, "adopted", json!({})).await;
    let adopted =
        Object::new(bed.patch("v1", "ConfigMap", "adopted", controlled_by(&parent)).await);
    assert_eq!(set.judge(&adopted), Verdict::Delete);
    assert!(set.unwanted([adopted], &Desired::incomplete()).is_empty());
}

#[tokio::test]
async fn a_wave_waits_for_the_one_before_it_to_vanish() {
    let bed = Bed::new().await;
    let (maps, (parent, set)) = (bed.config_maps().await, bed.parent("p").await);
    bed.member(&maps, &set, "1", json!({})).await;
    bed.member(&maps, &set, "2", json!({"metadata": {"finalizers": ["example.com/slow"]}})).await;
    bed.member(&maps, &set, "3", json!({})).await;
    let step = async || {
        let members =
            set.list(std::slice::from_ref(&maps), &Inventory::empty(&parent)).await.unwrap();
        let teardown = set.tear_down(members, |object| object.name().parse().unwrap()).await;
        let outcomes: Vec<_> = teardown
            .outcomes
            .iter()
            .map(|(object, outcome)| format!("{} {outcome:?}", object.name()))
            .collect();
        (outcomes.join(", "), teardown.is_complete())
    };
    assert_eq!(step().await, ("3 Deleted, 2 Deleting".into(), false));
    assert_eq!(step().await, ("2 Terminating".into(), false));
    bed.patch("v1", "ConfigMap", "2", json!({"metadata": {"finalizers": []}})).await;
    assert_eq!(step().await, ("1 Deleted".into(), true));
}

#[tokio::test]
async fn a_kind_that_is_gone_is_empty_but_one_that_cannot_be_read_is_not() {
    let bed = Bed::new().await;
    let (parent, set) = bed.parent("p").await;
    let (widgets, inventory) =
        (bed.widgets(json!({"type": "object"})).await, Inventory::empty(&parent));
    let kind = widgets.kind().clone();
    let list = async |client, kind| {
        set.list(&[reconcile_core::object::Objects::new(client, kind)], &inventory).await
    };

    let unserved_version = Kind::new(kind.group(), "v0", "Widget", "widgets", true);
    assert!(list(bed.user.client(), unserved_version).await.unwrap_err().is_not_found());
    let nobody = bed.cluster.user("nobody").await;
    assert_eq!(list(nobody.client(), kind.clone()).await.unwrap_err().code(), Some(403));

    bed.delete(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("widgets.{}", kind.group()),
    )
    .await;
    eventually("the kind to go", || async {
        Kind::discover(&bed.client(), &kind.group_kind(), None).await.unwrap().map_or(Ok(()), Err)
    })
    .await;
    assert!(list(bed.user.client(), kind).await.unwrap().is_empty());
}

#[tokio::test]
async fn an_aggregated_api_that_is_down_is_not_a_kind_that_is_gone() {
    // A broken aggregated API would stall namespace deletion for every other test.
    let cluster = reconcile_testkit::Cluster::start().await;
    let spec = json!({"group": "down.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1,
        "service": {"namespace": "default", "name": "missing"}});
    cluster.apply(json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.down.example.com"}, "spec": spec})).await;
    let mut config = kube::Config::from_custom_kubeconfig(
        kube::config::Kubeconfig::read_from(cluster.kubeconfig()).unwrap(),
        &kube::config::KubeConfigOptions::default(),
    )
    .await
    .unwrap();
    config.default_retry = false;
    let client = kube::Client::try_from(config).unwrap();
    let error = eventually("discovery to fail", || async {
        Kind::discover(&client, &GroupKind::new("down.example.com", "Thing"), None)
            .await
            .err()
            .ok_or("no failure")
    })
    .await;
    assert_eq!(error.code(), Some(503));
}
