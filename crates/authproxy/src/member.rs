//! The little that is kept of each pod and each owner of pods.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use reconcile_core::object::Object;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    inject::{
        self,
        digest::{self, Signature},
        names,
    },
    json::{array, created, identity, strings, text},
    kind::Kind,
    proxy::Proxy,
    select::{Candidate, Labels},
    stamp::{self, Stamps},
};

/// Where a trimmed object keeps its summary.
const SUMMARY: &str = "summary";
/// Marks the API server's copy of a static pod, which has no effect on what runs.
const MIRROR: &str = "kubernetes.io/config.mirror";
/// A policy's refusal of a pod can be of any length.
pub(crate) const LONGEST_REASON: usize = 1000;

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
    pub proxies: Arc<[Injected]>,
    /// The ports of its other containers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<i32>,
    /// A container has ended in an error or is in a crash loop.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failing: bool,
    /// It runs to completion, as a Job's does, so deleting it loses work.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub runs_once: bool,
    /// It has not been ready at any time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub never_ready: bool,
}

/// A proxy container in a pod.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Injected {
    pub name: Box<str>,
    pub provenance: Provenance,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<Fault>,
    /// It waits for a node, a volume or its image.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub waiting: bool,
}

/// How to tell which spec a proxy container came from.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) enum Provenance {
    Digest(Box<str>),
    Signature(Box<Signature>),
}

/// Why a proxy container is down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, thiserror::Error)]
pub(crate) enum Fault {
    #[error("cannot be started; see the pod's Events")]
    CannotStart,
    #[error("ends in an error; see its log")]
    Crashes,
    #[error("was killed, and cannot listen on the socket that it left behind; replace the pod")]
    StaleSocket,
}

/// What a workload makes its pods from.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Template {
    pub labels: Labels,
    /// The labels of the ReplicaSets or Jobs between the workload and its pods.
    pub intermediate_labels: Labels,
    pub stamps: Stamps,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub marks: BTreeMap<String, String>,
    pub ports: Vec<i32>,
    pub on_change: OnChange,
    pub order: Order,
    /// The workload's, so that any edit of its spec counts as a change.
    pub generation: Option<i64>,
    pub wants_pods: bool,
    /// Why it cannot create pods, for the kinds whose status says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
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

/// How a rollout replaces pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum Order {
    #[default]
    Gradually,
    /// Every old pod ends first.
    AtOnce,
    /// Every pod in turn, but none while any is not ready.
    WhileAllAreReady,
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
        *object = json!({"metadata": identity(object), SUMMARY: Self::summarise(kind, object)});
    }

    /// Reads what [`trim`](Self::trim) left.
    pub fn from_trimmed(object: &Object) -> Option<Self> {
        Self::deserialize(&object[SUMMARY]).ok()
    }

    /// Drops its own copy of whatever `other` has too. A pass holds every selected pod, and most are alike.
    pub fn share_with(&mut self, other: &Self) {
        fn share<T: Clone + PartialEq>(own: &mut T, other: &T) {
            if own == other {
                *own = other.clone();
            }
        }
        share(&mut self.labels, &other.labels);
        if let Some((own, other)) = self.pod.as_mut().zip(other.pod.as_ref()) {
            share(&mut own.stamps, &other.stamps);
            share(&mut own.proxies, &other.proxies);
        }
    }

    pub fn candidate(&self) -> Candidate<'_> {
        Candidate { kind: &self.kind, name: &self.name, labels: &self.labels }
    }

    pub fn controller(&self) -> Option<&Owner> {
        self.owners.iter().find(|owner| owner.controller)
    }

    /// A pod's container for `proxy`.
    pub fn proxy(&self, proxy: &Proxy) -> Option<&Injected> {
        self.pod.as_ref()?.proxies.iter().find(|container| *container.name == proxy.container_name)
    }

    /// Whether a pod may be older than `proxy`. Creation times have whole seconds.
    pub fn predates(&self, proxy: &Proxy) -> bool {
        self.pod.as_ref().is_some_and(|pod| pod.created <= proxy.created)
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
        let mut states = statuses(pod).map(|status| &status["state"]);
        Self {
            created: created(pod),
            stamps: Stamps::among(strings(&pod["metadata"]["annotations"])),
            proxies: inject::containers(&pod["spec"])
                .filter(|container| is_proxy(container))
                .map(|container| Injected::read(pod, container))
                .collect(),
            ports: own_ports(&pod["spec"]),
            failing: states.any(|state| {
                state["terminated"]["reason"] == "Error"
                    || state["waiting"]["reason"] == "CrashLoopBackOff"
            }),
            runs_once: matches!(text(&pod["spec"]["restartPolicy"]), "Never" | "OnFailure"),
            never_ready: never_ready(pod),
        }
    }
}

impl Injected {
    fn read(pod: &Value, container: &Value) -> Self {
        let name = text(&container["name"]);
        let provenance = match digest::recorded(pod, name) {
            Some(digest) => Provenance::Digest(digest.into()),
            None => Provenance::Signature(Box::new(Signature::of(container))),
        };
        let unstarted = |status: &Value| {
            status["name"] == name
                && status["state"]["waiting"].is_object()
                && status["lastState"]["terminated"].is_null()
        };
        let waiting =
            condition(pod, "PodScheduled")["status"] == "False" || statuses(pod).any(unstarted);
        Self { name: name.into(), provenance, fault: Fault::read(pod, name), waiting }
    }
}

impl Fault {
    fn read(pod: &Value, container: &str) -> Option<Self> {
        const NOT_STARTING: [&str; 5] = [
            "ErrImagePull",
            "ImagePullBackOff",
            "InvalidImageName",
            "CreateContainerConfigError",
            "CreateContainerError",
        ];
        let status = statuses(pod).find(|status| status["name"] == container)?;
        if NOT_STARTING.contains(&text(&status["state"]["waiting"]["reason"])) {
            return Some(Self::CannotStart);
        }
        // The last end counts until the startup probe passes, so that a crash loop reads the same all the way round.
        let end = ["state", "lastState"].iter().find_map(|it| status[it].get("terminated"))?;
        if status["started"] == true || end["exitCode"] == 0 {
            return None;
        }
        let output = text(&end["message"]);
        let taken = output.contains("listen unix") && output.contains("address already in use");
        // In a pod that never got past its proxy the socket is no leftover, and the next pod would fail alike.
        let once_worked =
            statuses(pod).any(|other| !is_proxy(other) && other["containerID"].is_string());
        Some(if taken && once_worked { Self::StaleSocket } else { Self::Crashes })
    }
}

fn condition<'a>(pod: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = array(&pod["status"]["conditions"]).iter();
    conditions.find(|it| it["type"] == kind).unwrap_or(&Value::Null)
}

/// The kubelet's first report sets the start time and an unready condition, which later only readiness changes.
fn never_ready(pod: &Value) -> bool {
    let second = |time: &Value| Some(text(time).parse::<jiff::Timestamp>().ok()?.as_second());
    let ready = condition(pod, "Ready");
    let times = second(&ready["lastTransitionTime"]).zip(second(&pod["status"]["startTime"]));
    condition(pod, "PodScheduled")["status"] == "False"
        || (ready["status"] == "False" && times.is_some_and(|(since, start)| since <= start + 1))
}

fn statuses(pod: &Value) -> impl Iterator<Item = &Value> {
    let lists = ["initContainerStatuses", "containerStatuses"].into_iter();
    lists.flat_map(|list| array(&pod["status"][list]))
}

/// What `workload` makes its pods from, if it has such a thing.
pub(crate) fn pod_template<'a>(kind: &Kind, workload: &'a Value) -> Option<&'a Value> {
    let spec = &workload["spec"];
    let spec = if *kind == Kind::CronJob { &spec["jobTemplate"]["spec"] } else { spec };
    Some(&spec["template"]).filter(|template| template["spec"]["containers"].is_array())
}

fn wants_pods(kind: &Kind, workload: &Value) -> bool {
    let (spec, status) = (&workload["spec"], &workload["status"]);
    let some = |count: &Value| count.as_i64().is_some_and(|count| count > 0);
    match kind {
        Kind::DaemonSet => some(&status["desiredNumberScheduled"]),
        Kind::CronJob => !array(&status["active"]).is_empty(),
        // Once a Job has had a pod, it may be between attempts or about to end.
        Kind::Job => {
            spec["suspend"] != true
                && spec["managedBy"].as_str().is_none_or(|it| it == "kubernetes.io/job-controller")
                && !some(&status["succeeded"])
                && !some(&status["failed"])
                && !array(&status["conditions"]).iter().any(|it| it["status"] == "True")
        }
        _ => some(&spec["replicas"]) && spec["paused"] != true,
    }
}

impl Template {
    fn read(kind: &Kind, workload: &Value) -> Option<Self> {
        let (spec, metadata) = (&workload["spec"], &workload["metadata"]);
        let (job, template) = (&spec["jobTemplate"], pod_template(kind, workload)?);
        let controlled =
            array(&metadata["ownerReferences"]).iter().any(|owner| owner["controller"] == true);
        let on_change = match kind {
            Kind::Pod | Kind::Job | Kind::CronJob => OnChange::Forbidden,
            Kind::ReplicaSet | Kind::Custom(_) if controlled => OnChange::Forbidden,
            Kind::ReplicaSet => OnChange::Waits,
            _ if spec["updateStrategy"]["type"] == "OnDelete" => OnChange::Waits,
            _ => OnChange::Rolls,
        };
        let partition = spec["updateStrategy"]["rollingUpdate"]["partition"].as_i64();
        let order = match kind {
            Kind::Deployment if spec["strategy"]["type"] == "Recreate" => Order::AtOnce,
            Kind::StatefulSet
                if spec["podManagementPolicy"] != "Parallel" && partition.unwrap_or(0) == 0 =>
            {
                Order::WhileAllAreReady
            }
            _ => Order::Gradually,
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
            marks: strings(&template["metadata"]["annotations"])
                .filter(|(key, _)| stamp::is_mark_key(key))
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
            ports: own_ports(&template["spec"]),
            on_change,
            order,
            generation: metadata["generation"].as_i64(),
            wants_pods: wants_pods(kind, workload),
            failure: array(&workload["status"]["conditions"])
                .iter()
                .find(|it| it["type"] == "ReplicaFailure" && it["reason"] == "FailedCreate")
                .map(|it| text(&it["message"]).chars().take(LONGEST_REASON).collect()),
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
        assert_eq!(&*facts.proxies[0].name, "csql-ns-db");
    }

    #[test]
    fn a_proxy_that_is_down_says_why() {
        let fault = |proxy: Value, app_started: bool| {
            let app = json!({"name": "app", "containerID": app_started.then_some("1")});
            let mut status = json!({"name": "csql-ns-db", "started": false});
            json_patch::merge(&mut status, &proxy);
            let pod =
                json!({"status": {"initContainerStatuses": [status], "containerStatuses": [app]}});
            Fault::read(&pod, "csql-ns-db")
        };
        let ended = |message| json!({"terminated": {"exitCode": 1, "message": message}});
        let taken = json!({"lastState": ended("listen unix /a/b: bind: address already in use")});
        assert_eq!(fault(taken.clone(), true), Some(Fault::StaleSocket));
        assert_eq!(fault(taken, false), Some(Fault::Crashes));
        assert_eq!(fault(json!({"state": ended("no credentials")}), true), Some(Fault::Crashes));
        assert_eq!(fault(json!({"started": true, "lastState": ended("")}), true), None);
        let waiting = |reason| json!({"state": {"waiting": {"reason": reason}}});
        assert_eq!(fault(waiting("ImagePullBackOff"), false), Some(Fault::CannotStart));
        assert_eq!(fault(waiting("PodInitializing"), false), None);
    }

    #[test]
    fn a_reference_cannot_steer_a_request() {
        let reference = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "../../secrets/a", "uid": "o"});
        assert_eq!(Owner::read(&reference), None);
    }
}
