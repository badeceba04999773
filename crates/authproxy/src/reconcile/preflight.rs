//! Asks the API server, with a dry run, what would become of a workload's next pod.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, ApiResource, DynamicObject, PostParams};
use reconcile_core::{
    driver::{Context, Stop},
    fingerprint::Fingerprint,
    object::{ApiError, Key, Object, Objects},
};
use serde_json::{Value, json};

use super::report::Reason;
use crate::{
    api::FIELD_MANAGER,
    caches::Caches,
    inject::digest,
    kind::Kind,
    member::{self, LONGEST_REASON, Member, Order},
    proxy::Proxy,
    resources::quota::{self, Exchange},
    view,
};

/// What a workload's template is about to be stamped for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rollout {
    None,
    GetsProxy,
    DropsProxy,
}

pub(super) struct Preflight<'a> {
    pub pass: &'a Context,
    pub caches: &'a Caches,
    pub proxy: &'a Proxy,
}

impl Preflight<'_> {
    /// Succeeds if the pods that `workload` makes with `annotations`, `replacing` others, would be admitted.
    pub async fn check(
        &self,
        workload: &Member,
        replacing: &[Arc<Member>],
        annotations: &Value,
        rollout: Rollout,
    ) -> Result<(), Stop<Reason>> {
        let Some(pod) = self.next_pod(workload, replacing, annotations).await? else {
            return Ok(());
        };
        let limits = self.caches.limits.get(&self.proxy.namespace);
        let answer = match self.dry_run(pod).await {
            Ok(admitted) if rollout == Rollout::GetsProxy && !has(&admitted, self.proxy) => {
                let message = "a new pod would not get the proxy. Check that the API server can reach the webhook";
                return Err(Stop::Retry(Reason::WebhookUnavailable, message.into()));
            }
            Ok(admitted) => Ok(admitted),
            Err(error) => {
                let failure = ApiError::new("try out a pod", &error);
                let reason = match error {
                    // No pod there has anything left to lose.
                    _ if failure.is_namespace_terminating() => return Ok(()),
                    // A webhook that fails closed gives 500.
                    kube::Error::Api(status) if matches!(status.code, 400 | 403 | 422 | 500) => {
                        status.message.chars().take(LONGEST_REASON).collect::<String>()
                    }
                    _ => return Err(failure.into()),
                };
                let is_full = quota::exceeded(&reason).is_some_and(|name| limits.has_quota(name));
                if !is_full || replacing.is_empty() {
                    return Err(refused(&reason));
                }
                Err(reason)
            }
        };
        let Some(old) = replacing.first().filter(|_| !limits.quotas.is_empty()) else {
            return Ok(());
        };
        let (old, count) = (&self.read(old).await?["spec"], replacing.len());
        let new = match &answer {
            Ok(admitted) => admitted["spec"].clone(),
            Err(_) => limits.estimate(old, self.proxy, rollout != Rollout::DropsProxy),
        };
        let at_once = workload.template.as_ref().is_some_and(|it| it.order == Order::AtOnce);
        let exchange = Exchange { old: view::read(old), new: view::read(&new), count, at_once };
        let Some((quota, resource)) = limits.shortfall(&exchange) else {
            return Ok(());
        };
        let names_it = |reason: &String| {
            quota::exceeded(reason) == Some(quota) && reason.contains(&format!("{resource}="))
        };
        Err(refused(&answer.err().filter(names_it).unwrap_or_else(|| {
            format!("ResourceQuota {quota} has too little {resource} left to replace {count} pods")
        })))
    }

    /// Succeeds unless the pod that would replace `pod` would be refused.
    pub async fn replacement_of(&self, pod: &Arc<Member>) -> Result<(), Stop<Reason>> {
        let maker = self.caches.members.maker_of(&self.proxy.namespace, pod);
        let Some(maker) = maker else { return Ok(()) };
        self.check(&maker, std::slice::from_ref(pod), &Value::Null, Rollout::None).await
    }

    /// Where `member` is read and written.
    pub fn address(&self, member: &Member) -> Result<(Objects, Key), Stop<Reason>> {
        let cache = self.caches.members.cache(&member.kind).ok_or(Stop::Superseded)?;
        Ok((cache.objects(), self.pass.object().sibling(&member.name)))
    }

    async fn next_pod(
        &self,
        workload: &Member,
        replacing: &[Arc<Member>],
        annotations: &Value,
    ) -> Result<Option<Value>, Stop<Reason>> {
        let members = &self.caches.members;
        let maker = replacing.first().and_then(|pod| members.maker_of(&self.proxy.namespace, pod));
        let owner = maker.as_deref().unwrap_or(workload);
        // A custom kind's template may need its controller's hand to become a valid pod.
        let source = if workload.kind.is_custom() { owner } else { workload };
        let live = self.read(source).await?;
        if live.generation() != source.template.as_ref().and_then(|template| template.generation) {
            return Err(Stop::Superseded);
        }
        let reference = json!({
            "apiVersion": self.address(owner)?.0.kind().api_version(), "kind": owner.kind.name(),
            "name": owner.name, "uid": owner.uid, "controller": true,
        });
        Ok(pod_of(&source.kind, &live, &reference, annotations))
    }

    async fn read(&self, member: &Member) -> Result<Object, Stop<Reason>> {
        let (objects, key) = self.address(member)?;
        objects.get_live(&key).await?.filter(|it| it.uid() == member.uid).ok_or(Stop::Superseded)
    }

    async fn dry_run(&self, pod: Value) -> kube::Result<Value> {
        let (resource, client) = (ApiResource::erase::<Pod>(&()), self.pass.client());
        let pods = Api::<DynamicObject>::namespaced_with(client, &self.proxy.namespace, &resource);
        let params = PostParams { dry_run: true, field_manager: Some(FIELD_MANAGER.into()) };
        let pod = serde_json::from_value(pod).map_err(kube::Error::SerdeError)?;
        pods.create(&params, &pod).await.map(|admitted| json!(admitted))
    }
}

fn refused(cause: &str) -> Stop<Reason> {
    let remedy = "Change the AuthProxyWorkload, the workload or the rule";
    Stop::Retry(Reason::PodsRefused, format!("a new pod would be refused: {cause}. {remedy}"))
}

/// While one controller replaces another, the webhook that answers may be one that records no digest.
fn has(pod: &Value, proxy: &Proxy) -> bool {
    let (pod, name) = (view::read::<view::Pod<'_>>(pod), &proxy.container_name);
    pod.spec.all_containers().any(|container| container.name == name)
        && digest::recorded(&pod.metadata.annotations, name).is_none_or(|it| it == proxy.digest)
}

/// A pod as the controller of `workload` would make it. Its name stays the same, and so then does a refusal.
fn pod_of(kind: &Kind, workload: &Object, owner: &Value, added: &Value) -> Option<Value> {
    let template = member::pod_template(kind, workload)?;
    let name = Fingerprint::default().name(&format!("{}-preflight", workload.name()));
    let mut annotations = view::annotations(template);
    annotations.extend(view::read::<view::Texts<'_>>(added));

    let claims = view::read::<view::Workload<'_>>(workload).spec.volume_claim_templates;
    let claims: Vec<_> = claims.iter().map(|claim| claim.metadata.name).collect();
    let claimed = |claim: &&str| json!({"name": claim, "persistentVolumeClaim": {"claimName": format!("{claim}-{name}")}});
    let mut spec = template["spec"].clone();
    let own = spec["volumes"].as_array().into_iter().flatten();
    let own = own.filter(|volume| !claims.iter().any(|claim| volume["name"] == *claim)).cloned();
    spec["volumes"] = claims.iter().map(claimed).chain(own).collect();

    let labels = &template["metadata"]["labels"];
    let metadata = json!({"name": name, "labels": labels, "annotations": annotations, "ownerReferences": [owner]});
    Some(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
}
