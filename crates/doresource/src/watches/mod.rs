//! What is watched, and the indexes that answer "who cares about this?" without a scan.

mod wake;

use std::{sync::Arc, time::Duration};

use k8s_openapi::{
    api::{batch::v1::Job, core::v1::Secret},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use operator_shell::{Scope, Shell};
use reconcile_core::{
    object::{Key, Kind, Object},
    watch::{Cache, Change, Watch, drop_managed_fields},
};
use serde_json::Value;

pub use wake::{Queues, Waker};

use crate::{
    api::{
        DoComposite, DoCompositeDefinition, DoCompositeDefinitionRevision, DoProvider,
        DoProviderConfig, DoResource, DoUsage, names,
    },
    resource::graph,
    secrets,
};

/// How long a count waits for further changes before it is written.
pub const COUNTS_SETTLE: Duration = Duration::from_secs(1);
const DOPLANE_MUTATIONS: &str = "app.kubernetes.io/managed-by=doplane,!fixpoint.dev/runner,\
    do.pulumi.com/verb in (create,patch,delete,engine-up,engine-destroy)";

#[derive(Clone)]
pub struct Watches {
    pub resources: Cache,
    pub usages: Cache,
    pub providers: Cache,
    pub configs: Cache,
    pub definitions: Cache,
    pub revisions: Cache,
    pub composites: Cache,
    pub crds: Cache,
    /// Identities only.
    pub secrets: Cache,
    pub doplane_jobs: Cache,
}

impl Watches {
    /// `runners` are the namespaces in which runners may run; empty means all.
    pub fn start(
        shell: &Shell,
        waker: &Arc<Waker>,
        runner_namespace: &str,
        runners: &[String],
    ) -> Self {
        let tenants = shell.shard().namespaces();
        let watch_for = |scope, kind: Kind, handler: fn(&Waker, &Change<'_>)| {
            let waker = Arc::clone(waker);
            Watch::new(shell.client_for(scope), kind)
                .namespaces(tenants)
                .managed_by(names::FIELD_MANAGER)
                .trim(drop_managed_fields)
                .on_change(move |change| handler(&waker, change))
        };
        let own = |kind, handler| watch_for(Scope::Shard, kind, handler);
        let shared = |kind, handler| watch_for(Scope::Cluster, kind, handler);
        let field = |pointer: &'static str| {
            move |object: &Object| {
                Vec::from_iter(object.pointer(pointer).and_then(Value::as_str).map(Into::into))
            }
        };
        let with_runners = tenants
            .iter()
            .map(String::as_str)
            .chain((!tenants.is_empty()).then_some(runner_namespace));
        let not_ours =
            format!("type!={},type!={}", names::STATE_SECRET_TYPE, names::KEYS_SECRET_TYPE);
        let watches = Self {
            resources: own(Kind::of::<DoResource>(), Waker::resource).index(resource_terms).start(),
            usages: own(Kind::of::<DoUsage>(), Waker::usage)
                .index(|usage| vec![used(usage).to_string()])
                .start(),
            providers: shared(Kind::of::<DoProvider>(), Waker::profile)
                .index(profile_terms)
                .start(),
            configs: own(Kind::of::<DoProviderConfig>(), Waker::profile)
                .index(profile_terms)
                .start(),
            definitions: shared(Kind::of::<DoCompositeDefinition>(), Waker::definition).start(),
            revisions: own(Kind::of::<DoCompositeDefinitionRevision>(), Waker::revision)
                .index(field("/spec/definitionName"))
                .start(),
            composites: own(Kind::of::<DoComposite>(), Waker::composite)
                .index(field("/spec/definition"))
                .start(),
            crds: shared(Kind::of::<CustomResourceDefinition>(), Waker::crd)
                .labels(names::MANAGED_BY_DOPLANE)
                .start(),
            secrets: own(Kind::of::<Secret>(), Waker::secret)
                .namespaces(with_runners)
                .fields(not_ours)
                .page_size(50)
                .trim(secrets::keep_identity)
                .start(),
            doplane_jobs: own(Kind::of::<Job>(), Waker::doplane_job)
                .namespaces(runners)
                .labels(DOPLANE_MUTATIONS)
                .start(),
        };
        waker.connect(watches.clone());
        watches
    }

    pub async fn ready(&self) {
        let Self {
            resources,
            usages,
            providers,
            configs,
            definitions,
            revisions,
            composites,
            crds,
            secrets,
            doplane_jobs,
        } = self;
        for cache in [
            resources,
            usages,
            providers,
            configs,
            definitions,
            revisions,
            composites,
            crds,
            secrets,
            doplane_jobs,
        ] {
            cache.ready().await;
        }
    }

    /// The cache that holds a profile. A `DoProvider`'s key has no namespace.
    pub fn profiles(&self, profile: &Key) -> &Cache {
        if profile.namespace().is_some() { &self.configs } else { &self.providers }
    }

    pub fn referrers(&self, resource: &Key) -> impl Iterator<Item = Object> + use<> {
        self.resources.indexed(&format!("source {resource}"))
    }

    pub fn usages_of(&self, resource: &Key) -> impl Iterator<Item = Object> + use<> {
        self.usages.indexed(&resource.to_string())
    }

    /// The resources that name a profile.
    pub fn users_of(&self, profile: &Key) -> Vec<Key> {
        self.resources.indexed_keys(&format!("profile {profile}"))
    }

    pub fn controlled_by(&self, parent: &Object) -> impl Iterator<Item = Object> + use<> {
        let namespace = parent.namespace().unwrap_or_default();
        self.resources.indexed(&format!("owner {namespace}/{}", parent.uid()))
    }

    /// The resources that carry a composite's label, which proves nothing.
    pub fn labelled(&self, namespace: &str, label: &str) -> impl Iterator<Item = Object> + use<> {
        self.resources.indexed(&format!("composite {namespace}/{label}"))
    }

    /// The objects whose status shows a resource of this type and id.
    pub fn showing(&self, token: &str, id: &str) -> impl Iterator<Item = Object> + use<> {
        self.resources.indexed(&format!("id {token} {id}"))
    }

    pub fn providers_serving(&self, token: &str) -> Vec<Key> {
        self.providers.indexed_keys(&format!("type {token}"))
    }
}

fn used(usage: &Object) -> Key {
    usage.sibling(usage["spec"]["of"]["name"].as_str().unwrap_or_default())
}

fn profile_of(resource: &Object) -> Option<Key> {
    let named = &resource["spec"]["providerRef"];
    Some(Key::new(
        resource.namespace().filter(|_| named["kind"] == "DoProviderConfig"),
        named["name"].as_str()?,
    ))
}

fn typed_resources(profile: &Object) -> impl Iterator<Item = &str> {
    profile["spec"]["typedResources"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn resource_terms(resource: &Object) -> Vec<String> {
    let (spec, namespace) = (&resource["spec"], resource.namespace().unwrap_or_default());
    let inputs = spec["valuesFrom"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|source| &source["secretKeyRef"]["name"]);
    let secrets =
        inputs.chain([&spec["writeConnectionSecretToRef"]["name"]]).filter_map(Value::as_str);
    let mut terms: Vec<_> =
        graph::sources(resource).map(|name| format!("source {namespace}/{name}")).collect();
    terms.extend(secrets.map(|name| format!("secret {name}")));
    let shown = spec["type"].as_str().zip(resource["status"]["id"].as_str());
    terms.extend(shown.map(|(token, id)| format!("id {token} {id}")));
    terms.extend(resource.label(names::COMPOSITE).map(|it| format!("composite {namespace}/{it}")));
    terms.extend(profile_of(resource).map(|profile| format!("profile {profile}")));
    terms.extend(
        resource
            .controller()
            .and_then(|owner| owner["uid"].as_str())
            .map(|uid| format!("owner {namespace}/{uid}")),
    );
    terms
}

fn profile_terms(profile: &Object) -> Vec<String> {
    let secret = profile["spec"]["credentialsSecretRef"]["name"]
        .as_str()
        .map(|name| format!("secret {name}"));
    typed_resources(profile).map(|token| format!("type {token}")).chain(secret).collect()
}
