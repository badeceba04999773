//! The little that is kept of each pod and each owner of pods.

use std::collections::BTreeSet;

use reconcile_core::object::Object;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    inject::{self, USER_AGENT_PREFIX, names},
    json::{array, strings, text},
    kind::Kind,
    select::{Candidate, Labels},
    stamp::Stamps,
};

/// Where a trimmed object keeps its summary.
const SUMMARY: &str = "summary";
/// Marks the API server's copy of a static pod, which has no effect on what runs.
const MIRROR: &str = "kubernetes.io/config.mirror";

/// A pod, or an object that owns pods directly or through others.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Member {
    pub kind: Kind,
    pub name: String,
    pub uid: String,
    pub labels: Labels,
    pub owners: Vec<Owner>,
    /// It is not terminating, nor a pod that has finished.
    pub live: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<Pod>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<Box<Template>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) struct Owner {
    pub kind: Kind,
    pub name: String,
    pub uid: String,
    pub controller: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Pod {
    /// In seconds since 1970.
    pub created: i64,
    pub stamps: Stamps,
    pub proxies: Vec<Injected>,
    /// The ports of its other containers.
    pub ports: Vec<i32>,
    /// A container has ended in an error or is in a crash loop.
    pub failing: bool,
}

/// A proxy container in a pod.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Injected {
    pub name: String,
    /// Its [`signature`], unless we generated it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
}

/// What a workload makes its pods from.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Template {
    pub labels: Labels,
    /// The labels of the ReplicaSets or Jobs between the workload and its pods.
    pub intermediate_labels: Labels,
    pub stamps: Stamps,
    pub ports: Vec<i32>,
    pub on_change: OnChange,
    /// The field managers that have written to the workload's spec.
    pub writers: Vec<String>,
}

/// What follows when a template is changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum OnChange {
    /// The workload replaces its pods.
    #[default]
    Rolls,
    /// Pods stay until something deletes them.
    Waits,
    /// It must not be changed. Jobs run to completion, and a controlled ReplicaSet's owner would make another.
    Forbidden,
}

impl Member {
    /// Summarises a whole object.
    pub fn summarise(kind: &Kind, object: &Value) -> Self {
        let metadata = &object["metadata"];
        let owners: Vec<_> =
            array(&metadata["ownerReferences"]).iter().filter_map(Owner::read).collect();
        let is_pod = *kind == Kind::Pod;
        let finished = is_pod && matches!(text(&object["status"]["phase"]), "Succeeded" | "Failed");
        Self {
            kind: kind.clone(),
            name: text(&metadata["name"]).into(),
            uid: text(&metadata["uid"]).into(),
            labels: Labels::new(strings(&metadata["labels"])),
            live: metadata["deletionTimestamp"].is_null()
                && !finished
                && metadata["annotations"][MIRROR].is_null(),
            pod: is_pod.then(|| Pod::read(object)),
            template: Template::read(kind, object).map(Box::new),
            owners,
        }
    }

    /// Cuts a whole object down to its identity and its summary, for a cache.
    pub fn trim(kind: &Kind, object: &mut Value) {
        let identity = ["name", "namespace", "uid", "resourceVersion"]
            .map(|field| (field, object["metadata"][field].clone()));
        *object =
            json!({"metadata": Value::from_iter(identity), SUMMARY: Self::summarise(kind, object)});
    }

    /// Reads what [`trim`](Self::trim) left.
    pub fn from_trimmed(object: &Object) -> Option<Self> {
        Self::deserialize(&object[SUMMARY]).ok()
    }

    pub fn candidate(&self) -> Candidate<'_> {
        Candidate { kind: &self.kind, name: &self.name, labels: &self.labels }
    }

    pub fn controller(&self) -> Option<&Owner> {
        self.owners.iter().find(|owner| owner.controller)
    }
}

impl Owner {
    fn read(reference: &Value) -> Option<Self> {
        Some(Self {
            kind: Kind::of_owner(text(&reference["apiVersion"]), text(&reference["kind"]))?,
            // Nothing checks the name in a reference, and it is about to go into a URL.
            name: reference["name"]
                .as_str()
                .filter(|name| crate::syntax::is_dns_subdomain(name))?
                .into(),
            uid: text(&reference["uid"]).into(),
            controller: reference["controller"] == true,
        })
    }
}

impl Pod {
    fn read(pod: &Value) -> Self {
        let statuses = ["initContainerStatuses", "containerStatuses"]
            .into_iter()
            .flat_map(|list| array(&pod["status"][list]));
        let mut states = statuses.map(|status| &status["state"]);
        Self {
            created: text(&pod["metadata"]["creationTimestamp"])
                .parse()
                .map_or(0, jiff::Timestamp::as_second),
            stamps: Stamps::among(strings(&pod["metadata"]["annotations"])),
            proxies: inject::containers(&pod["spec"])
                .filter(|container| is_proxy(container))
                .map(Injected::read)
                .collect(),
            ports: own_ports(&pod["spec"]),
            failing: states.any(|state| {
                state["terminated"]["reason"] == "Error"
                    || state["waiting"]["reason"] == "CrashLoopBackOff"
            }),
        }
    }
}

impl Injected {
    fn read(container: &Value) -> Self {
        let ours = array(&container["env"])
            .iter()
            .any(|variable| text(&variable["value"]).starts_with(USER_AGENT_PREFIX));
        let arguments = array(&container["args"]).iter().map(text);
        Self {
            name: text(&container["name"]).into(),
            signature: (!ours).then(|| signature(text(&container["image"]), arguments)),
        }
    }
}

/// What a proxy container runs and connects to, without what a registry mirror or the choice of ports would change.
pub(crate) fn signature<'a>(image: &'a str, arguments: impl Iterator<Item = &'a str>) -> String {
    let before = |text: &'a str, separator: char| text.split(separator).next().unwrap_or_default();
    let connections: BTreeSet<_> = arguments.map(|argument| before(argument, '?')).collect();
    before(image, '@').rsplit('/').take(1).chain(connections).collect::<Vec<_>>().join(" ")
}

impl Template {
    fn read(kind: &Kind, workload: &Value) -> Option<Self> {
        let (spec, metadata) = (&workload["spec"], &workload["metadata"]);
        let job = &spec["jobTemplate"];
        let template =
            if *kind == Kind::CronJob { &job["spec"]["template"] } else { &spec["template"] };
        template["spec"]["containers"].as_array()?;

        let controlled =
            array(&metadata["ownerReferences"]).iter().any(|owner| owner["controller"] == true);
        let on_change = match kind {
            Kind::Pod | Kind::Job | Kind::CronJob => OnChange::Forbidden,
            Kind::ReplicaSet | Kind::Custom(_) if controlled => OnChange::Forbidden,
            Kind::ReplicaSet => OnChange::Waits,
            _ if spec["updateStrategy"]["type"] == "OnDelete" => OnChange::Waits,
            _ => OnChange::Rolls,
        };
        let writers = array(&metadata["managedFields"])
            .iter()
            .filter(|entry| entry["fieldsV1"]["f:spec"]["f:template"].is_object());
        let writers: BTreeSet<_> =
            writers.map(|entry| text(&entry["manager"]).to_owned()).collect();
        let intermediate = if *kind == Kind::CronJob { job } else { template };
        Some(Self {
            labels: Labels::new(strings(&template["metadata"]["labels"])),
            intermediate_labels: Labels::new(strings(&intermediate["metadata"]["labels"])),
            stamps: Stamps::among(strings(&template["metadata"]["annotations"])),
            ports: own_ports(&template["spec"]),
            on_change,
            writers: writers.into_iter().collect(),
        })
    }
}

fn is_proxy(container: &Value) -> bool {
    text(&container["name"]).starts_with(names::PREFIX)
}

fn own_ports(pod_spec: &Value) -> Vec<i32> {
    inject::containers(pod_spec)
        .filter(|container| !is_proxy(container))
        .flat_map(inject::ports)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cached_pod_is_small_however_large_the_pod() {
        let bulk = "x".repeat(100_000);
        let mut pod = json!({
            "metadata": {
                "name": "web-1", "namespace": "ns", "uid": "u", "resourceVersion": "1", "labels": {"app": "web"},
                "annotations": {"note": bulk, "cloudsql.cloud.google.com/db": "1,img"},
                "managedFields": [{"manager": bulk}],
                "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "o"}],
            },
            "spec": {
                "initContainers": [{"name": "csql-ns-db", "image": "a/img", "args": ["p:r:i?port=1"]}],
                "containers": [{"name": "web", "env": [{"name": "PASSWORD", "value": bulk}], "ports": [{"containerPort": 80}]}],
            },
            "status": {"initContainerStatuses": [{"state": {"waiting": {"reason": "CrashLoopBackOff", "message": bulk}}}]},
        });
        let whole = Member::summarise(&Kind::Pod, &pod);
        Member::trim(&Kind::Pod, &mut pod);
        assert!(pod.to_string().len() < 500, "{pod}");
        assert_eq!(Member::from_trimmed(&Object::new(pod)), Some(whole.clone()));

        let facts = whole.pod.unwrap();
        assert_eq!((facts.failing, facts.ports), (true, vec![80]));
        assert_eq!(
            facts.proxies,
            [Injected { name: "csql-ns-db".into(), signature: Some("img p:r:i".into()) }]
        );
    }

    #[test]
    fn a_reference_cannot_steer_a_request() {
        let reference = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "../../secrets/a", "uid": "o"});
        assert_eq!(Owner::read(&reference), None);
    }
}
