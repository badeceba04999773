//! What is watched, and the indexes that answer "who cares about this?" without a scan.

use k8s_openapi::{
    api::{batch::v1::Job, core::v1::Secret},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use operator_shell::{Scope, Shell};
use reconcile_core::{
    object::{Key, Kind, Object},
    watch::{Cache, Watch, drop_managed_fields},
};

use crate::{
    api::{
        CompositeView, DoComposite, DoCompositeDefinition, DoCompositeDefinitionRevision,
        DoPreview, DoProvider, DoProviderConfig, DoResource, DoUsage, DoUsageSpec, Profile,
        ProviderKind, ResourceView, RevisionView, StatusView, names, view,
    },
    secrets,
};

const DOPLANE_MUTATIONS: &str = "app.kubernetes.io/managed-by=doplane,!fixpoint.dev/runner,\
    do.pulumi.com/verb in (create,patch,delete,engine-up,engine-destroy)";

#[derive(Clone)]
pub struct Caches {
    pub resources: Cache,
    pub usages: Cache,
    pub providers: Cache,
    pub configs: Cache,
    pub definitions: Cache,
    pub revisions: Cache,
    pub composites: Cache,
    pub crds: Cache,
    /// Nothing else waits for it, so that the rest works before its CRD is installed.
    pub previews: Cache,
    /// Identities only.
    pub secrets: Cache,
    pub doplane_jobs: Cache,
}

impl Caches {
    /// They are idle until [`ready`](Self::ready). `runners` are the namespaces in which runners may
    /// run; empty means all.
    pub fn new(shell: &Shell, runner_namespace: &str, runners: &[String]) -> Self {
        let tenants = shell.shard().namespaces();
        // They hold other shards' objects too, because references and profiles cross shards.
        let watch = |scope, kind| {
            let watch = Watch::new(shell.client_for(scope), kind).namespaces(tenants);
            watch.managed_by(names::FIELD_MANAGER).trim(drop_managed_fields)
        };
        let (own, shared) = (|kind| watch(Scope::Shard, kind), |kind| watch(Scope::Cluster, kind));
        let beyond_tenants = (!tenants.is_empty()).then_some(runner_namespace);
        let not_ours =
            format!("type!={},type!={}", names::STATE_SECRET_TYPE, names::KEYS_SECRET_TYPE);
        Self {
            resources: own(Kind::of::<DoResource>()).index(resource_terms).build(),
            usages: own(Kind::of::<DoUsage>())
                .index(|usage| used_by(usage).iter().map(Key::to_string).collect())
                .build(),
            providers: shared(Kind::of::<DoProvider>()).index(profile_terms).build(),
            configs: own(Kind::of::<DoProviderConfig>()).index(profile_terms).build(),
            definitions: shared(Kind::of::<DoCompositeDefinition>()).build(),
            revisions: own(Kind::of::<DoCompositeDefinitionRevision>())
                .index(|it| vec![view::<RevisionView<'_>>(it).definition_name.to_owned()])
                .build(),
            composites: own(Kind::of::<DoComposite>()).index(composite_terms).build(),
            previews: own(Kind::of::<DoPreview>()).build(),
            crds: shared(Kind::of::<CustomResourceDefinition>())
                .labels(names::MANAGED_BY_DOPLANE)
                .build(),
            secrets: own(Kind::of::<Secret>())
                .namespaces(tenants.iter().map(String::as_str).chain(beyond_tenants))
                .fields(not_ours)
                .page_size(50)
                .trim(secrets::keep_identity)
                .build(),
            doplane_jobs: own(Kind::of::<Job>())
                .namespaces(runners)
                .labels(DOPLANE_MUTATIONS)
                .build(),
        }
    }

    /// Starts them all, and waits for their first lists.
    pub async fn ready(&self) {
        let all = [
            &self.resources,
            &self.usages,
            &self.providers,
            &self.configs,
            &self.definitions,
            &self.revisions,
            &self.composites,
            &self.crds,
            &self.secrets,
            &self.doplane_jobs,
        ];
        all.into_iter().for_each(Cache::start);
        for cache in all {
            cache.ready().await;
        }
    }

    pub fn profiles(&self, kind: ProviderKind) -> &Cache {
        if kind == ProviderKind::DoProvider { &self.providers } else { &self.configs }
    }

    pub fn referrer_keys(&self, resource: &Key) -> Vec<Key> {
        self.resources.indexed_keys(&format!("source {resource}"))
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

/// The resources, composites or profiles in `cache` that name a Secret of this name, in whatever namespace.
pub fn naming_secret(cache: &Cache, secret: &Object) -> Vec<Key> {
    cache.indexed_keys(&format!("secret {}", secret.name()))
}

pub fn used_by(usage: &Object) -> Option<Key> {
    Some(usage.sibling(&usage.spec::<DoUsageSpec>().ok()?.of.name))
}

/// A `DoProvider`'s key has no namespace.
pub fn profile_of(resource: &Object) -> Option<Key> {
    let named = view::<ResourceView<'_>>(resource).provider_ref?;
    let is_namespaced = named.kind == ProviderKind::DoProviderConfig;
    Some(Key::new(resource.namespace().filter(|_| is_namespaced), &named.name))
}

fn resource_terms(resource: &Object) -> Vec<String> {
    let spec: ResourceView<'_> = view(resource);
    let namespace = resource.namespace().unwrap_or_default();
    let inputs = spec.values_from.iter().map(|source| &source.secret_key_ref.name);
    let secrets = inputs.chain(spec.write_connection_secret_to_ref.iter().map(|it| &it.name));
    (spec.sources().map(|name| format!("source {namespace}/{name}")))
        .chain(secrets.map(|name| format!("secret {name}")))
        .chain(StatusView::of(resource).id.map(|id| format!("id {} {id}", spec.token)))
        .chain(resource.label(names::COMPOSITE).map(|it| format!("composite {namespace}/{it}")))
        .chain(profile_of(resource).map(|profile| format!("profile {profile}")))
        .chain(resource.controller_owner().map(|it| format!("owner {namespace}/{}", it.uid)))
        .collect()
}

fn composite_terms(composite: &Object) -> Vec<String> {
    let secret = StatusView::of(composite).connection_secret.map(|name| format!("secret {name}"));
    secret.into_iter().chain([view::<CompositeView<'_>>(composite).definition.to_owned()]).collect()
}

fn profile_terms(profile: &Object) -> Vec<String> {
    let Profile { credentials_secret_ref, config_from, typed_resources, .. } = view(profile);
    let settings = config_from.into_iter().map(|it| it.secret_key_ref.name);
    let names = credentials_secret_ref.map(|it| it.name).into_iter().chain(settings);
    let secret = names.map(|name| format!("secret {name}"));
    typed_resources.iter().map(|token| format!("type {token}")).chain(secret).collect()
}
