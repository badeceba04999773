//! The little that is kept of each pod and each owner of pods.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use reconcile_core::object::Object;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    inject::{digest, names},
    kind::Kind,
    proxy::Proxy,
    select::{Labels, Selection},
    stamp::{self, Stamps},
    takeover::Signature,
    view,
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

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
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
    pub failure: Option<Failure>,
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
pub(crate) enum Failure {
    #[error("cannot be started; see the pod's Events")]
    CannotStart,
    #[error("ends in an error; see its log")]
    Crashes,
    #[error("was killed, and cannot listen on the socket that it left behind; replace the pod")]
    StaleSocket,
}

/// What a workload makes its pods from.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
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
    pub writers: BTreeSet<String>,
}

/// What follows when a template is changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum OnChange {
    /// The workload replaces its pods.
    Rolls,
    /// Pods stay until something deletes them.
    Waits,
    /// It must not be changed. Jobs run to completion, and a controlled ReplicaSet's owner would make another.
    Forbidden,
}

/// How a rollout replaces pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum Order {
    Gradually,
    /// Every old pod ends first.
    AtOnce,
    /// Every pod in turn, but none while any is not ready.
    WhileAllAreReady,
}

impl Member {
    /// Summarises a whole object.
    pub fn summarise(kind: &Kind, object: &Object) -> Self {
        let pod = (*kind == Kind::Pod).then(|| view::read::<view::Pod<'_>>(object));
        let finished =
            pod.as_ref().is_some_and(|it| matches!(it.status.phase, "Succeeded" | "Failed"));
        Self {
            kind: kind.clone(),
            name: object.name().into(),
            uid: object.uid().into(),
            labels: Labels::new(object.labels()),
            owners: object.owner_references().filter_map(Owner::read).collect(),
            live: !object.is_terminating() && !finished && object.annotation(MIRROR).is_none(),
            pod: pod.map(|pod| Pod::read(object, &pod)),
            template: Template::read(kind, object).map(Box::new),
        }
    }

    /// Cuts a whole object down to its identity and its summary, for a cache.
    pub fn trim(kind: &Kind, object: &mut Value) {
        let whole = Object::new(object.take());
        *object = json!({"metadata": identity(&whole), SUMMARY: Self::summarise(kind, &whole)});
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

    pub fn matches(&self, selection: &Selection) -> bool {
        selection.matches(&self.kind, &self.name, &self.labels)
    }

    pub fn controller(&self) -> Option<&Owner> {
        self.owners.iter().find(|owner| owner.controller)
    }

    /// A pod's container for `proxy`.
    pub fn proxy(&self, proxy: &Proxy) -> Option<&Injected> {
        self.pod.as_ref()?.proxies.iter().find(|container| *container.name == proxy.container_name)
    }

    pub fn carries(&self, proxy: &Proxy) -> bool {
        self.proxy(proxy).is_some()
    }

    /// Whether a pod may be older than `proxy`. Creation times have whole seconds.
    pub fn predates(&self, proxy: &Proxy) -> bool {
        self.pod.as_ref().is_some_and(|pod| pod.created <= proxy.created)
    }
}

/// The metadata that a cache must keep of `object`.
pub(crate) fn identity(object: &Value) -> Value {
    let fields = ["name", "namespace", "uid", "resourceVersion"].into_iter();
    fields.map(|field| (field, object["metadata"][field].clone())).collect()
}

impl Owner {
    fn read(reference: OwnerReference) -> Option<Self> {
        // Nothing checks the name in a reference, and it is about to go into a URL.
        let name = Some(reference.name).filter(|name| crate::syntax::is_dns_subdomain(name))?;
        let kind = Kind::of_owner(&reference.api_version, &reference.kind)?;
        Some(Self {
            kind,
            name,
            uid: reference.uid,
            controller: reference.controller == Some(true),
        })
    }
}

impl Pod {
    fn read(object: &Object, pod: &view::Pod<'_>) -> Self {
        let unmet = |kind| object.find_condition(kind).filter(|it| it.status.as_str() == "False");
        let unscheduled = unmet("PodScheduled").is_some();
        // The kubelet's first report sets the start time and an unready condition, which later only readiness changes.
        let started = pod.status.start_time.parse::<Timestamp>().ok();
        let unready = unmet("Ready").and_then(|ready| ready.since).zip(started);
        let proxies = pod.spec.all_containers().filter(|container| is_proxy(container.name));
        Self {
            created: object.created().map_or(0, Timestamp::as_second),
            stamps: Stamps::among(pod.metadata.annotations.clone()),
            proxies: proxies.map(|container| Injected::read(pod, container, unscheduled)).collect(),
            ports: pod.spec.own_ports(is_proxy),
            failing: pod.status.all_containers().any(|status| {
                status.state.terminated.is_some_and(|it| it.reason == "Error")
                    || status.state.waiting.is_some_and(|it| it.reason == "CrashLoopBackOff")
            }),
            runs_once: matches!(pod.spec.restart_policy, "Never" | "OnFailure"),
            never_ready: unscheduled
                || unready.is_some_and(|(since, start)| since.as_second() <= start.as_second() + 1),
        }
    }
}

impl Injected {
    fn read(pod: &view::Pod<'_>, container: &view::Container<'_>, unscheduled: bool) -> Self {
        let name = container.name;
        let provenance = match digest::recorded(&pod.metadata.annotations, name) {
            Some(digest) => Provenance::Digest(digest.into()),
            None => Provenance::Signature(Box::new(Signature::of(container))),
        };
        let unstarted = |it: &view::ContainerStatus<'_>| {
            it.name == name && it.state.waiting.is_some() && it.last_state.terminated.is_none()
        };
        let waiting = unscheduled || pod.status.all_containers().any(unstarted);
        Self { name: name.into(), provenance, failure: Failure::read(&pod.status, name), waiting }
    }
}

impl Failure {
    fn read(pod: &view::PodStatus<'_>, container: &str) -> Option<Self> {
        const NOT_STARTING: [&str; 5] = [
            "ErrImagePull",
            "ImagePullBackOff",
            "InvalidImageName",
            "CreateContainerConfigError",
            "CreateContainerError",
        ];
        let status = pod.all_containers().find(|status| status.name == container)?;
        if status.state.waiting.is_some_and(|it| NOT_STARTING.contains(&it.reason)) {
            return Some(Self::CannotStart);
        }
        // The last end counts until the startup probe passes, so that a crash loop reads the same all the way round.
        let end = status.state.terminated.or(status.last_state.terminated)?;
        if status.started || end.exit_code == Some(0) {
            return None;
        }
        let taken =
            ["listen unix", "address already in use"].iter().all(|it| end.message.contains(it));
        // In a pod that never got past its proxy the socket is no leftover, and the next pod would fail alike.
        let worked = pod.all_containers().any(|it| !is_proxy(it.name) && it.container_id.is_some());
        Some(if taken && worked { Self::StaleSocket } else { Self::Crashes })
    }
}

/// What `workload` makes its pods from, if it has such a thing.
pub(crate) fn pod_template<'a>(kind: &Kind, workload: &'a Value) -> Option<&'a Value> {
    let spec = &workload["spec"];
    let spec = if *kind == Kind::CronJob { &spec["jobTemplate"]["spec"] } else { spec };
    Some(&spec["template"]).filter(|template| template["spec"]["containers"].is_array())
}

fn wants_pods(kind: &Kind, view::Workload { spec, status }: &view::Workload<'_>) -> bool {
    match kind {
        Kind::DaemonSet => status.desired_number_scheduled > 0,
        Kind::CronJob => !status.active.is_empty(),
        // Once a Job has had a pod, it may be between attempts or about to end.
        Kind::Job => {
            !spec.suspend
                && spec.managed_by.is_none_or(|it| it == "kubernetes.io/job-controller")
                && (status.succeeded, status.failed) == (0, 0)
                && !status.conditions.iter().any(|it| it.status == "True")
        }
        _ => spec.replicas > 0 && !spec.paused,
    }
}

impl Template {
    fn read(kind: &Kind, object: &Object) -> Option<Self> {
        let view::Pod { metadata, spec: pod_spec, .. } = view::read(pod_template(kind, object)?);
        let workload: view::Workload<'_> = view::read(object);
        let spec = &workload.spec;
        let on_change = match kind {
            Kind::Pod | Kind::Job | Kind::CronJob => OnChange::Forbidden,
            Kind::ReplicaSet | Kind::Custom(_) if object.controller().is_some() => {
                OnChange::Forbidden
            }
            Kind::ReplicaSet => OnChange::Waits,
            _ if spec.update_strategy.r#type == "OnDelete" => OnChange::Waits,
            _ => OnChange::Rolls,
        };
        let partition = spec.update_strategy.rolling_update.partition;
        let order = match kind {
            Kind::Deployment if spec.strategy.r#type == "Recreate" => Order::AtOnce,
            Kind::StatefulSet if spec.pod_management_policy != "Parallel" && partition == 0 => {
                Order::WhileAllAreReady
            }
            _ => Order::Gradually,
        };
        let writers = object["metadata"]["managedFields"].as_array().into_iter().flatten();
        let writers = writers.filter(|it| it["fieldsV1"]["f:spec"]["f:template"].is_object());
        let intermediate =
            if *kind == Kind::CronJob { &spec.job_template.metadata } else { &metadata };
        let marks = metadata.annotations.iter().filter(|(key, _)| stamp::is_mark_key(key));
        let failure =
            object.find_condition("ReplicaFailure").filter(|it| it.reason == "FailedCreate");
        Some(Self {
            intermediate_labels: Labels::new(intermediate.labels.clone()),
            labels: Labels::new(metadata.labels),
            marks: marks.map(|(&key, &value)| (key.into(), value.into())).collect(),
            stamps: Stamps::among(metadata.annotations),
            ports: pod_spec.own_ports(is_proxy),
            on_change,
            order,
            generation: object.generation(),
            wants_pods: wants_pods(kind, &workload),
            failure: failure.map(|it| it.message.chars().take(LONGEST_REASON).collect()),
            writers: writers.filter_map(|it| Some(it["manager"].as_str()?.to_owned())).collect(),
        })
    }
}

fn is_proxy(container: &str) -> bool {
    container.starts_with(names::PREFIX)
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
        let whole = Member::summarise(&Kind::Pod, &Object::new(pod.clone()));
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
            let pod = json!({"initContainerStatuses": [status], "containerStatuses": [app]});
            Failure::read(&view::read(&pod), "csql-ns-db")
        };
        let ended = |message| json!({"terminated": {"exitCode": 1, "message": message}});
        let taken = json!({"lastState": ended("listen unix /a/b: bind: address already in use")});
        assert_eq!(fault(taken.clone(), true), Some(Failure::StaleSocket));
        assert_eq!(fault(taken, false), Some(Failure::Crashes));
        assert_eq!(fault(json!({"state": ended("no credentials")}), true), Some(Failure::Crashes));
        assert_eq!(fault(json!({"started": true, "lastState": ended("")}), true), None);
        let waiting = |reason| json!({"state": {"waiting": {"reason": reason}}});
        assert_eq!(fault(waiting("ImagePullBackOff"), false), Some(Failure::CannotStart));
        assert_eq!(fault(waiting("PodInitializing"), false), None);
    }

    #[test]
    fn a_reference_cannot_steer_a_request() {
        let reference = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "../../secrets/a", "uid": "o"});
        assert_eq!(Owner::read(serde_json::from_value(reference).unwrap()), None);
    }
}
