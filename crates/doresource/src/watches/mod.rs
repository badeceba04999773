//! What is watched, and the indexes that answer "who cares about this?" without a scan.

mod wake;

use std::{sync::Arc, time::Duration};

use k8s_openapi::{
    api::{batch::v1::Job, core::v1::Secret},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::Client;
use operator_shell::{Scope, Shell};
use reconcile_core::{
    object::{Key, Kind, Object, Objects},
    watch::{Cache, Change, Watch},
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

/// A cache, and requests that keep it current.
#[derive(Clone)]
pub struct Watched {
    pub cache: Cache,
    pub objects: Objects,
}

impl Watched {
    pub fn start(client: Client, watch: Watch) -> Self {
        let cache = watch.start();
        Self { objects: Objects::cached(client, &cache).managed_by(names::FIELD_MANAGER), cache }
    }
}

#[derive(Clone)]
pub struct Watches {
    pub resources: Watched,
    pub usages: Watched,
    pub providers: Watched,
    pub configs: Watched,
    pub definitions: Watched,
    pub revisions: Watched,
    pub composites: Watched,
    pub crds: Watched,
    /// Identities only.
    pub secrets: Watched,
    pub doplane_jobs: Watched,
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
        let watch = |kind: Kind, handler: fn(&Waker, &Change<'_>)| {
            let waker = Arc::clone(waker);
            Watch::new(shell.client(), kind)
                .namespaces(tenants)
                .trim(drop_managed_fields)
                .on_change(move |change| handler(&waker, change))
        };
        let own = |watch| Watched::start(shell.client(), watch);
        let shared = |watch| Watched::start(shell.client_for(Scope::Cluster), watch);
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
            resources: own(watch(Kind::of::<DoResource>(), Waker::resource).index(resource_terms)),
            usages: own(watch(Kind::of::<DoUsage>(), Waker::usage)
                .index(|usage| vec![used(usage).to_string()])),
            providers: shared(watch(Kind::of::<DoProvider>(), Waker::profile).index(profile_terms)),
            configs: own(watch(Kind::of::<DoProviderConfig>(), Waker::profile).index(profile_terms)),
            definitions: shared(watch(Kind::of::<DoCompositeDefinition>(), Waker::definition)),
            revisions: own(watch(Kind::of::<DoCompositeDefinitionRevision>(), Waker::revision)
                .index(field("/spec/definitionName"))),
            composites: own(
                watch(Kind::of::<DoComposite>(), Waker::composite).index(field("/spec/definition"))
            ),
            crds: shared(
                watch(Kind::of::<CustomResourceDefinition>(), Waker::crd)
                    .labels(names::MANAGED_BY_DOPLANE),
            ),
            secrets: own(watch(Kind::of::<Secret>(), Waker::secret)
                .namespaces(with_runners)
                .fields(not_ours)
                .page_size(50)
                .trim(secrets::keep_identity)),
            doplane_jobs: own(watch(Kind::of::<Job>(), Waker::doplane_job)
                .namespaces(runners)
                .labels(DOPLANE_MUTATIONS)),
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
        for watched in [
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
            watched.cache.ready().await;
        }
    }

    pub fn referrers(&self, resource: &Key) -> impl Iterator<Item = Object> + use<> {
        self.resources.cache.indexed(&format!("source {resource}"))
    }

    pub fn usages_of(&self, resource: &Key) -> impl Iterator<Item = Object> + use<> {
        self.usages.cache.indexed(&resource.to_string())
    }

    /// The resources that name a profile. A `DoProvider`'s key has no namespace.
    pub fn users_of(&self, profile: &Key) -> Vec<Key> {
        self.resources.cache.indexed_keys(&format!("profile {profile}"))
    }

    pub fn controlled_by(&self, parent: &Object) -> impl Iterator<Item = Object> + use<> {
        let namespace = parent.namespace().unwrap_or_default();
        self.resources.cache.indexed(&format!("owner {namespace}/{}", parent.uid()))
    }

    pub fn providers_serving(&self, token: &str) -> Vec<Key> {
        self.providers.cache.indexed_keys(&format!("type {token}"))
    }
}

pub fn drop_managed_fields(object: &mut Value) {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
    }
}

fn used(usage: &Object) -> Key {
    Key::new(usage.namespace(), usage["spec"]["of"]["name"].as_str().unwrap_or_default())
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
