//! Asks the API server, with a dry run, what would become of a workload's next pod.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, ApiResource, DynamicObject, PostParams};
use reconcile_core::{
    fingerprint::Fingerprint,
    object::{ApiError, Object},
};
use serde_json::{Value, json};

use super::{Reconciler, act::Setback};
use crate::{
    inject::{self, digest},
    json::{array, text},
    kind::Kind,
    member::{self, LONGEST_REASON, Member, Order},
    proxy::Proxy,
    resources::quota::{self, Exchange, Shortfall},
};

/// A pod that a workload is about to make.
pub(super) struct Trial<'a> {
    pub workload: &'a Member,
    /// The pods that it and others like it will replace.
    pub replacing: &'a [Arc<Member>],
    /// What its template is about to get.
    pub annotations: &'a Value,
    /// The proxy that it must get.
    pub expecting: Option<&'a Proxy>,
}

impl<'a> Trial<'a> {
    /// Of a workload whose template stays as it is.
    pub fn as_it_is(workload: &'a Member, replacing: &'a [Arc<Member>]) -> Self {
        Self { workload, replacing, annotations: &Value::Null, expecting: None }
    }

    fn drops_the_proxy(&self) -> bool {
        self.expecting.is_none() && !self.annotations.is_null()
    }
}

impl Reconciler {
    /// Succeeds if the pod would be admitted.
    pub(super) async fn preflight(&self, object: &Object, trial: Trial<'_>) -> Result<(), Setback> {
        let namespace = object.namespace().unwrap_or_default();
        let Some(pod) = self.next_pod(object, &trial).await? else { return Ok(()) };
        let limits = self.world.limits(namespace);
        let answer = match self.dry_run(namespace, pod).await {
            Ok(admitted) => {
                if trial.expecting.is_some_and(|proxy| !has(&admitted, proxy)) {
                    return Err(Setback::NotInjected);
                }
                Ok(admitted)
            }
            Err(error) => {
                let failure = ApiError::new("try out a pod", &error);
                let reason = match error {
                    // No pod there has anything left to lose.
                    _ if failure.is_namespace_terminating() => return Ok(()),
                    // A webhook that fails closed gives 500.
                    kube::Error::Api(status) if matches!(status.code, 400 | 403 | 422 | 500) => {
                        status.message.chars().take(LONGEST_REASON).collect::<String>()
                    }
                    _ => return Err(Setback::Failed(failure)),
                };
                let is_full = quota::exceeded(&reason).is_some_and(|name| limits.has_quota(name));
                if !is_full || trial.replacing.is_empty() {
                    return Err(Setback::Refused(reason));
                }
                Err(reason)
            }
        };
        let Some(old) = trial.replacing.first().filter(|_| !limits.quotas.is_empty()) else {
            return Ok(());
        };
        let (old, count) = (self.read(object, old).await?, trial.replacing.len());
        let new = match &answer {
            Ok(admitted) => admitted["spec"].clone(),
            Err(_) => limits.estimate(&old["spec"], &Proxy::read(object), !trial.drops_the_proxy()),
        };
        let at_once = trial.workload.template.as_ref().is_some_and(|it| it.order == Order::AtOnce);
        let exchange = Exchange { old: &old["spec"], new: &new, count, at_once };
        let Some(Shortfall { quota, resource }) = limits.shortfall(&exchange) else {
            return Ok(());
        };
        let names_it = |reason: &String| {
            quota::exceeded(reason) == Some(quota) && reason.contains(&format!("{resource}="))
        };
        Err(Setback::Refused(answer.err().filter(names_it).unwrap_or_else(|| {
            format!("ResourceQuota {quota} has too little {resource} left to replace {count} pods")
        })))
    }

    /// What makes `pod`, if that has a template.
    pub(super) fn maker_of(&self, object: &Object, pod: &Member) -> Option<Arc<Member>> {
        let owner = pod.controller()?;
        let maker = self.world.member(object.namespace()?, &owner.kind, &owner.name);
        maker.filter(|maker| maker.uid == owner.uid && maker.template.is_some())
    }

    async fn next_pod(&self, object: &Object, trial: &Trial<'_>) -> Result<Option<Value>, Setback> {
        let maker = trial.replacing.first().and_then(|pod| self.maker_of(object, pod));
        let owner = maker.as_deref().unwrap_or(trial.workload);
        // A custom kind's template may need its controller's hand to become a valid pod.
        let source = if trial.workload.kind.is_custom() { owner } else { trial.workload };
        let live = self.read(object, source).await?;
        if live.generation() != source.template.as_ref().and_then(|template| template.generation) {
            return Err(Setback::Stale);
        }
        let objects = self.world.objects(&owner.kind).ok_or(Setback::Stale)?;
        let reference = json!({
            "apiVersion": objects.kind().api_version(), "kind": owner.kind.name(),
            "name": owner.name, "uid": owner.uid, "controller": true,
        });
        Ok(pod_of(&source.kind, &live, &reference, trial.annotations))
    }

    async fn read(&self, object: &Object, member: &Member) -> Result<Object, Setback> {
        let objects = self.world.objects(&member.kind).ok_or(Setback::Stale)?;
        let live = objects.get_live(&object.sibling(&member.name)).await?;
        live.filter(|live| live.uid() == member.uid).ok_or(Setback::Stale)
    }

    async fn dry_run(&self, namespace: &str, pod: Value) -> kube::Result<Value> {
        let resource = ApiResource::erase::<Pod>(&());
        let pods = Api::<DynamicObject>::namespaced_with(self.client.clone(), namespace, &resource);
        let params = PostParams { dry_run: true, field_manager: Some(crate::FIELD_MANAGER.into()) };
        let pod = serde_json::from_value(pod).map_err(kube::Error::SerdeError)?;
        pods.create(&params, &pod).await.map(|admitted| json!(admitted))
    }
}

/// While one controller replaces another, the webhook that answers may be one that records no digest.
fn has(pod: &Value, proxy: &Proxy) -> bool {
    inject::containers(&pod["spec"]).any(|container| container["name"] == proxy.container_name)
        && digest::recorded(pod, &proxy.container_name).is_none_or(|it| it == proxy.digest)
}

/// A pod as the controller of `workload` would make it. Its name stays the same, and so then does a refusal.
fn pod_of(kind: &Kind, workload: &Object, owner: &Value, annotations: &Value) -> Option<Value> {
    let template = member::pod_template(kind, workload)?;
    let name = Fingerprint::default().name(&format!("{}-preflight", workload.name()));
    let mut pod = json!({
        "apiVersion": "v1", "kind": "Pod", "spec": template["spec"],
        "metadata": {"name": name, "labels": template["metadata"]["labels"], "ownerReferences": [owner]},
    });
    let all = [&template["metadata"]["annotations"], annotations];
    pod["metadata"]["annotations"] = all.into_iter().flat_map(crate::json::strings).collect();

    let claims = array(&workload["spec"]["volumeClaimTemplates"]);
    let claims: Vec<_> = claims.iter().map(|claim| text(&claim["metadata"]["name"])).collect();
    let own = array(&template["spec"]["volumes"]).iter();
    let own = own.filter(|volume| !claims.contains(&text(&volume["name"]))).cloned();
    let claimed = |claim: &&str| json!({"name": claim, "persistentVolumeClaim": {"claimName": format!("{claim}-{name}")}});
    pod["spec"]["volumes"] = claims.iter().map(claimed).chain(own).collect();
    Some(pod)
}
