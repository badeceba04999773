//! The state that earlier releases stored opens, is its object's, and calls for no change.

#[path = "../../../../e2e/releases/read.rs"]
mod read;

use reconcile_core::object::Object;
use reconcile_testkit::Cluster;
use serde_json::json;

use super::{desired::Desired, ledger::Ledger};
use crate::store::Store;

#[tokio::test]
async fn stored_state_is_its_objects_and_is_up_to_date() {
    let cluster = Cluster::shared().await;
    for release in read::releases() {
        let home = cluster.namespace("samples").await;
        for mut state in release.all("Secret", "do-state-") {
            let old = &state["metadata"];
            state["metadata"] = json!({"name": old["name"], "labels": old["labels"], "annotations": old["annotations"]});
            home.create(state).await;
        }
        let store = Store::new(home.client(), home.name());
        for object in release.all("DoResource", "").into_iter().map(Object::new) {
            let ledger = Ledger::load(&store, &object).await.unwrap();
            assert!(ledger.may_own_resource() && !ledger.is_restored(), "{object}");
            assert!(ledger.binding().is_some(), "{object}");
            let resource = ledger.current().unwrap();
            assert_eq!(resource.public_id(), object["status"]["id"].as_str());
            assert_eq!(resource.outputs()["arn"], object["status"]["outputs"]["arn"]);
        }

        let account = Object::new(release.one("DoResource", "account"));
        let ledger = Ledger::load(&store, &account).await.unwrap();
        let spec = serde_json::from_value(account["spec"].clone()).unwrap();
        for (password, differs) in [("a password for tests", false), ("another", true)] {
            let desired = Desired::assemble(&spec, Vec::new(), vec![Ok(password.into())]).unwrap();
            assert_eq!(desired.differs_from(ledger.current().unwrap().applied.as_ref()), differs);
        }
    }
}
