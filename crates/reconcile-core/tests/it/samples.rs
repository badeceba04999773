//! What earlier releases stored through the core means the same to this one.

#[path = "../../../../e2e/releases/read.rs"]
mod read;

use reconcile_core::{
    apply::Receipts,
    external::{AnnotationLedger, Disposal, Ledger},
    fingerprint::{self, Fingerprint},
    object::Object,
    prune::{ApplySet, Inventory, Verdict},
};
use serde_json::json;

use crate::bed::Bed;

const CHILDREN: [(&str, &str); 3] =
    [("ConfigMap", "banner"), ("Deployment", "shop"), ("Service", "shop")];

#[test]
fn an_inventory_lists_its_kinds_and_its_members_are_provably_ours() {
    for release in read::releases() {
        let shop = Object::new(release.one("Shop", "shop"));
        let set = ApplySet::of(&shop, "kro.run/applyset");
        let inventory = Inventory::read(&shop, &set, "kro").unwrap().unwrap();
        assert_eq!(inventory.kinds_text(), "ConfigMap,Deployment.apps,Service");
        for (kind, name) in CHILDREN {
            assert_eq!(set.judge(&Object::new(release.one(kind, name))), Verdict::Delete, "{kind}");
        }
    }
}

#[tokio::test]
async fn receipts_are_read_whole_and_name_their_objects() {
    let bed = Bed::new().await;
    for release in read::releases() {
        let shop = Object::new(release.one("Shop", "shop"));
        let text = shop.annotation("fixpoint.dev/receipts").unwrap();
        let mut receipts = Receipts::parse(text);
        assert_eq!(
            (receipts.iter().count(), receipts.to_string().as_str()),
            (CHILDREN.len(), text)
        );

        // A receipt for the same object takes the old one's place.
        let namespace = json!({"name": shop.namespace()});
        bed.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": namespace})).await;
        let banner = json!({"metadata": {"namespace": shop.namespace(), "name": "banner"}});
        bed.converge(&bed.config_maps().await, &banner, &mut receipts).await;
        assert!(receipts.iter().count() == CHILDREN.len() && receipts.to_string() != text);
    }
}

#[test]
fn the_same_inputs_give_the_fingerprint_of_a_stacks_run() {
    for release in read::releases() {
        let stack = release.one("Stack", "synced");
        let key =
            Object::new(release.one("Secret", "stack-fingerprint-key")).secret_entry("key.v1");
        let key = fingerprint::Key::from_bytes(&key.unwrap()).unwrap();
        let last = &stack["status"]["lastUpdate"];
        let stored: Fingerprint = last["fingerprint"].as_str().unwrap().parse().unwrap();
        let token = json!([stack["metadata"]["uid"], "a token for tests"]);
        let present = Fingerprint::default()
            .with("generation", &stack["metadata"]["generation"])
            .with("program", &release.one("Program", "app")["status"]["artifact"]["digest"])
            .with("request", &json!(""))
            .with("revision", &last["lastSuccessfulCommit"])
            .with_secret("secretsRef.token", &token, &key);
        assert_eq!(present.changed_since(&stored), [""; 0]);
    }
}

#[tokio::test]
async fn an_external_record_names_its_thing_and_lets_its_owner_delete_it() {
    let objects = Bed::new().await.config_maps().await;
    for release in read::releases() {
        let site = Object::new(release.one("Site", "blog"));
        let ledger = AnnotationLedger::<String, String>::load(&objects, &site).unwrap();
        assert_eq!(ledger.record().current, Some(site.uid().to_owned()));
        assert_eq!(ledger.disposal(), Disposal::Delete);
    }
}
