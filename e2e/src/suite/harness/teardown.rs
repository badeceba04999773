//! Removes what a scenario created, and nothing else, after saving the evidence of a failure.

use std::fs;
use std::path::Path;

use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use super::{Bed, GROUP, PLATFORM_GROUP, eventually, items, log_of, name_of};

const CRD_VERSION: &str = "apiextensions.k8s.io/v1";
const CRD: &str = "CustomResourceDefinition";

#[derive(Clone, Default)]
pub(super) struct Created {
    pub namespaces: Vec<String>,
    pub releases: Vec<String>,
    pub objects: Vec<Value>,
    crds: Vec<String>,
}

impl Bed {
    /// Marks a chart's CRD for deletion, having checked that it is not someone else's.
    pub(super) async fn claim_crd(&self, name: &str) {
        if self.created.borrow().crds.iter().any(|claimed| claimed == name) {
            return;
        }
        assert!(
            self.find(CRD_VERSION, CRD, name).await.is_none(),
            "the cluster already has the CRD {name}: the suite would act on its objects, so it needs a cluster without it",
        );
        self.created.borrow_mut().crds.push(name.to_owned());
    }

    pub(super) async fn clear(&self) {
        let created = self.created.borrow().clone();
        for release in &created.releases {
            self.uninstall(release).await;
        }
        for crd in self.crds().await {
            self.delete_crd(&crd).await;
        }
        for object in &created.objects {
            let text = |field: &str| object[field].as_str().expect("an object has a type");
            self.delete(text("apiVersion"), text("kind"), name_of(object)).await;
        }
        for namespace in &created.namespaces {
            if self.find("v1", "Namespace", namespace).await.is_some() {
                self.delete("v1", "Namespace", namespace).await;
            }
        }
    }

    pub(super) async fn save_evidence(&self, folder: &Path) {
        fs::create_dir_all(folder).expect("a folder for logs");
        let save =
            |name: String, text: String| fs::write(folder.join(name), text).expect("room for logs");
        let namespaces = self.created.borrow().namespaces.clone();
        for ns in namespaces.iter().map(|name| self.within(name)) {
            for (api_version, kind) in [("v1", "Pod"), ("v1", "Event"), ("apps/v1", "Deployment")] {
                let objects = Value::from(ns.list(api_version, kind).await);
                save(format!("{}.{kind}.json", ns.name()), format!("{objects:#}"));
            }
            for pod in ns.list("v1", "Pod").await {
                let containers =
                    ["initContainers", "containers"].map(|list| items(&pod["spec"][list]));
                for container in containers.concat().iter().filter_map(|c| c["name"].as_str()) {
                    let log = log_of(&ns, &pod, container)
                        .await
                        .unwrap_or_else(|error| error.to_string());
                    save(format!("{}.{}.{container}.log", ns.name(), name_of(&pod)), log);
                }
            }
        }
        for crd in self.crds().await {
            let (api_version, kind) = type_of(&crd);
            save(
                format!("{}.json", name_of(&crd)),
                format!("{:#}", Value::from(self.list(&api_version, kind).await)),
            );
        }
    }

    async fn crds(&self) -> Vec<Value> {
        let claimed = self.created.borrow().crds.clone();
        let mut crds = self.list(CRD_VERSION, CRD).await;
        let groups =
            self.lane.map_or(vec![GROUP, PLATFORM_GROUP], |lane| Vec::from_iter(lane.group));
        crds.retain(|crd| {
            groups.iter().any(|group| crd["spec"]["group"] == *group)
                || claimed.iter().any(|name| name == name_of(crd))
        });
        crds
    }

    /// The controller is gone by now, so nobody else will release its finalizers.
    async fn delete_crd(&self, crd: &Value) {
        let (api_version, kind) = type_of(crd);
        let release = Patch::Merge(json!({"metadata": {"finalizers": null}}));
        for object in self.list(&api_version, kind).await {
            let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
            let api = self.within(namespace).api(&api_version, kind).await;
            eventually("finalizers to be released", || async {
                match api.patch(name_of(&object), &PatchParams::default(), &release).await {
                    Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
                    result => result.map(drop),
                }
            })
            .await;
        }
        self.delete(CRD_VERSION, CRD, name_of(crd)).await;
        self.wait_until_gone(CRD_VERSION, CRD, name_of(crd)).await;
    }
}

fn type_of(crd: &Value) -> (String, &str) {
    let version = items(&crd["spec"]["versions"]).iter().find(|version| version["storage"] == true);
    let [group, version, kind] = [
        &crd["spec"]["group"],
        &version.expect("a stored version")["name"],
        &crd["spec"]["names"]["kind"],
    ]
    .map(|text| text.as_str().expect("a valid CRD"));
    (format!("{group}/{version}"), kind)
}
