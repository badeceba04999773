//! `DoPreview`: what an edit would do, or which inputs a type has. Only its own status is written.

use std::{sync::Arc, time::Duration};

use doresource_runner::protocol::{Input, Operation, Reply};
use jiff::Timestamp;
use operator_shell::Scope;
use reconcile_core::{
    driver::{self, Controller, Handle, Next, Reconciler},
    object::{DecodeError, Object, names::is_dns_subdomain},
    status::Truth,
    watch::Cache,
};
use serde_json::{Value, json};

use crate::{
    api::{
        Action, DeletionPolicy, DoPreview, DoResourceSpec, ExplainRequest, InputDescription,
        PreviewStatus, ProfileStatus, ProviderKind, ProviderRef, ResourcePlan, count, names,
        spec_of, status_of,
    },
    changes::same_spec,
    children::{
        self,
        edit::{Child, edited},
    },
    composite::Composites,
    provider::{Provider, cause_of},
    reason::{Cause, Reason, Result, Stop},
    resource::plan::plan,
    shared::Shared,
    typed::{self, registry::Source},
    values::marks::Echoes,
};

/// For one whose asker went away without deleting it.
const LIFE: Duration = Duration::from_mins(15);
const MAX_CHANGES: usize = 500;

type Pass = driver::Pass<Previews>;

pub struct Previews(Arc<Shared>);

pub fn controller(shared: &Arc<Shared>) -> Controller<Previews> {
    let handle = Handle::new(&shared.caches.previews);
    (shared.controller("dopreview", Previews(Arc::clone(shared)), &handle, Scope::Shard))
        .trigger(|change| change.differs(same_spec))
}

impl Reconciler for Previews {
    type Kind = DoPreview;
    type Status = PreviewStatus;
    type Reason = Reason;
    type State = ();

    async fn apply(&self, preview: DoPreview, pass: &mut Pass) -> Result<Next> {
        let object = pass.object().clone();
        let age = object.created().map(|at| Timestamp::now().duration_since(at).unsigned_abs());
        let left = LIFE.saturating_sub(age.unwrap_or_default());
        if object.current_condition("Ready").is_some() {
            pass.keep_status();
            if left.is_zero() {
                pass.objects().delete(&object).await?;
                return Ok(Next::Done);
            }
            return Ok(Next::RequeueAfter(left));
        }
        let namespace = object.namespace().unwrap_or_default();
        let answer = match (preview.spec.diff, preview.spec.explain) {
            (Some(manifest), None) => Box::pin(self.diff(namespace, &manifest.0)).await,
            (None, Some(request)) => Box::pin(self.explain(namespace, &request)).await,
            _ => Err(Reason::InvalidSpec.stop("give one of spec.diff and spec.explain")),
        };
        // A failure is an answer too: someone is waiting, and can ask again.
        match answer.as_ref().map_err(Cause::of) {
            Ok(_) => pass.conditions.set("Ready", Truth::True, "Answered", "see the status"),
            Err(it) => {
                pass.conditions.set("Ready", Truth::False, &it.reason.to_string(), &it.message);
            }
        }
        pass.status = answer.unwrap_or_default();
        Ok(Next::RequeueAfter(left))
    }

    async fn report(&self, pass: &mut Pass, stop: Option<&Stop>) {
        children::report(pass, stop);
    }

    fn read_status(object: &Object) -> Result<PreviewStatus, DecodeError> {
        Ok(status_of(object))
    }
}

impl Previews {
    async fn diff(&self, namespace: &str, manifest: &Value) -> Result<PreviewStatus> {
        let (shared, caches) = (&self.0, &self.0.caches);
        let given = Object::new(manifest.clone());
        if !is_dns_subdomain(given.name()) {
            return Err(Reason::InvalidSpec.stop("spec.diff has no valid metadata.name"));
        }
        let kind = given.group_kind();
        let (object, is_composite) = if let Some(api) = shared.typed.get(&kind.to_string()) {
            let typed = as_stored(&api.cache, namespace, &given);
            let is_composite = matches!(api.data.source, Source::Composite(_));
            let mirrors = if is_composite { &caches.composites } else { &caches.resources };
            let mirror = typed::mirror_of(shared, &api.data.source, &typed)?;
            (as_rendered(mirrors, &typed, &mirror)?, is_composite)
        } else if kind == caches.resources.kind().group_kind() {
            (as_stored(&caches.resources, namespace, &given), false)
        } else if kind == caches.composites.kind().group_kind() {
            (as_stored(&caches.composites, namespace, &given), true)
        } else {
            return Err(
                Reason::InvalidSpec.stop(format!("{kind} is no resource, composite or typed kind"))
            );
        };
        let mut resources = if is_composite {
            self.diff_children(&object).await?
        } else {
            vec![plan(shared, &object).await?]
        };
        let (mut room, mut omitted) = (MAX_CHANGES, 0);
        for changes in resources.iter_mut().map(|it| &mut it.changes) {
            if changes.len() > room {
                changes.sort_by_key(|change| !change.replaces);
                omitted += changes.drain(room..).count();
            }
            room -= changes.len();
        }
        Ok(PreviewStatus { resources, omitted: count(omitted), ..PreviewStatus::default() })
    }

    async fn diff_children(&self, composite: &Object) -> Result<Vec<ResourcePlan>> {
        let (live, wanted) = Composites::foresee(&self.0, composite).await?;
        let mut plans = Vec::new();
        for child in &wanted {
            let object = as_rendered(&self.0.caches.resources, composite, child)?;
            let token = spec_of::<DoResourceSpec>(&object)?.token;
            let was = live.iter().find(|it| it.name() == child.name).map(spec_of::<DoResourceSpec>);
            if was.transpose()?.is_some_and(|was| was.token != token) {
                let (name, message) = (child.name.clone(), "its type changes".to_owned());
                plans.push(ResourcePlan {
                    name,
                    token,
                    action: Action::Replace,
                    message,
                    changes: Vec::new(),
                });
            } else {
                plans.push(plan(&self.0, &object).await?);
            }
        }
        spread_replacements(&mut plans, &wanted);
        for child in live.iter().filter(|it| wanted.iter().all(|child| child.name != it.name())) {
            let spec: DoResourceSpec = spec_of(child)?;
            let stays = spec.deletion_policy == DeletionPolicy::Orphan;
            plans.push(ResourcePlan {
                name: child.name().to_owned(),
                token: spec.token,
                action: Action::Delete,
                message: if stays { "the resource stays, under Orphan" } else { "" }.to_owned(),
                changes: Vec::new(),
            });
        }
        Ok(plans)
    }

    async fn explain(&self, namespace: &str, request: &ExplainRequest) -> Result<PreviewStatus> {
        let (shared, token) = (&*self.0, &request.token);
        let implied = || self.profile_for(namespace, token).filter(|_| request.package.is_empty());
        let profile = request.provider_ref.clone().or_else(implied);
        let spec = json!({"type": token, "package": request.package, "providerRef": profile});
        let spec = serde_json::from_value(spec).map_err(|it| Reason::InvalidSpec.stop(it))?;
        let provider =
            Provider::new(shared, shared.binder.bind_resource(namespace, &spec).await?, token);
        provider.resource_schema().await?;
        let during = Reason::SchemaUnavailable;
        let explanation = match provider.query("schema", Operation::Explain, during).await? {
            Reply::Explained(explanation) => explanation.unwrap_or_default(),
            other => return Err(cause_of(other, during, &Echoes::of([])).into()),
        };
        let described = |Input { path, kind, required, secret, description }| InputDescription {
            path,
            kind,
            required,
            secret,
            description,
        };
        let inputs = explanation.inputs.into_iter().map(described).collect();
        Ok(PreviewStatus {
            inputs,
            omitted: count(explanation.omitted),
            ..PreviewStatus::default()
        })
    }

    /// The first profile that has fetched the schema of the token's package.
    fn profile_for(&self, namespace: &str, token: &str) -> Option<ProviderRef> {
        let package = token.split(':').next()?;
        let kinds =
            [(ProviderKind::DoProvider, None), (ProviderKind::DoProviderConfig, Some(namespace))];
        kinds.into_iter().find_map(|(kind, namespace)| {
            let serves = |it: &Object| {
                status_of::<ProfileStatus>(it).package.is_some_and(|it| it.name == package)
            };
            let profiles = self.0.caches.profiles(kind).list(namespace).filter(serves);
            Some(ProviderRef { name: profiles.map(|it| it.name().to_owned()).min()?, kind })
        })
    }
}

/// A child was judged by the present outputs of its siblings, which a replacement or create changes.
/// That may replace it in turn.
fn spread_replacements(plans: &mut [ResourcePlan], children: &[Child]) {
    let is_settled = |it: &ResourcePlan| matches!(it.action, Action::None | Action::Update);
    let renews = |it: &&ResourcePlan| !is_settled(it) && it.action != Action::Invalid;
    let mut open: Vec<_> = plans.iter().filter(renews).map(|it| it.name.clone()).collect();
    while let Some(source) = open.pop() {
        for (plan, child) in plans.iter_mut().zip(children) {
            if is_settled(plan) && child.view().sources().any(|it| it == source) {
                plan.action = Action::Unknown;
                plan.message =
                    format!("it refers to {source}, whose new outputs may update or replace it");
                open.push(plan.name.clone());
            }
        }
    }
}

/// The object with the spec and annotations that are `given`. All else is the server's word.
fn as_stored(cache: &Cache, namespace: &str, given: &Object) -> Object {
    let mut object = live_or_new(cache, namespace, given.name()).into_value();
    object["spec"] = given["spec"].clone();
    if let Some(name) = given.annotation(names::EXTERNAL_NAME) {
        object["metadata"]["annotations"][names::EXTERNAL_NAME] = name.into();
    }
    Object::new(object)
}

/// A child as its parent would leave it.
fn as_rendered(cache: &Cache, parent: &Object, child: &Child) -> Result<Object> {
    children::find(cache, parent, &child.name)?;
    let live = live_or_new(cache, parent.namespace().unwrap_or_default(), &child.name);
    Ok(Object::new(edited(&live, parent, child)))
}

fn live_or_new(cache: &Cache, namespace: &str, name: &str) -> Object {
    let (kind, metadata) = (cache.kind(), json!({"namespace": namespace, "name": name}));
    let new = Object::new(
        json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata}),
    );
    cache.get(&new.key()).unwrap_or(new)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replacement_puts_in_doubt_all_that_depends_on_it() {
        let chain = [("db", "group"), ("group", "subnet"), ("subnet", "vpc"), ("other", "vpc")];
        let children = chain.map(|(name, source)| {
            let from = json!({"name": source, "fieldPath": "status.id"});
            Child::new(name, [("references", json!([{"toPath": "a", "from": from}]))])
        });
        let mut plans =
            chain.map(|(name, _)| ResourcePlan { name: name.into(), ..ResourcePlan::default() });
        plans[2].action = Action::Replace;
        spread_replacements(&mut plans, &children);
        let expected = [Action::Unknown, Action::Unknown, Action::Replace, Action::None];
        assert_eq!(plans.map(|it| it.action), expected);
    }
}
