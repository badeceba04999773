//! A definition as a cluster has it.

use graph_compiler::{DefinitionSpec, Strategy};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Client, Resource};
use reconcile_core::object::{ApiError, Key, Kind, Object, Objects};
use serde_json::{Value, json};

use crate::{
    account::NamedAccount,
    api::{DefinitionStatus, GraphRevision, ResourceGraphDefinition, RevisionView},
    compiler::parse,
    names::{label, label_value},
    rollout::{Marks, Policy},
    sources::{declares, revision_number},
};

/// A definition, with its revisions and its CRD.
#[derive(Clone, Debug)]
pub struct Installed {
    /// The ResourceGraphDefinition.
    pub definition: Object,
    /// Its CRD, once it has one.
    pub crd: Option<Object>,
    /// Newest first.
    pub(super) revisions: Vec<Object>,
}

/// One GraphRevision.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Revision {
    /// Its number.
    pub number: i64,
    /// When it was issued.
    pub created: Option<jiff::Timestamp>,
    /// The definition's spec at that time.
    pub spec: DefinitionSpec,
}

impl Installed {
    /// The definition with this name, if there is one.
    ///
    /// # Errors
    /// If a read fails.
    pub async fn named(client: &Client, name: &str) -> Result<Option<Self>, ApiError> {
        let (definitions, key) =
            (Objects::of::<ResourceGraphDefinition>(client.clone()), Key::new(None, name));
        let found = if key.is_addressable() { definitions.get_live(&key).await? } else { None };
        match found {
            Some(definition) => Self::around(client, definition).await.map(Some),
            None => Ok(None),
        }
    }

    /// The definition that `kind` comes from, if any.
    ///
    /// # Errors
    /// If a read fails.
    pub async fn of_kind(client: &Client, kind: &Kind) -> Result<Option<Self>, ApiError> {
        let definitions = Objects::of::<ResourceGraphDefinition>(client.clone());
        let name = Key::new(None, &format!("{}.{}", kind.plural(), kind.group()));
        let crd = Objects::of::<CustomResourceDefinition>(client.clone()).get_live(&name).await?;
        let Some(owner) = crd.as_ref().and_then(|crd| crd.label(label::DEFINITION_NAME)) else {
            return Ok(None);
        };
        // The label may hold only the start of the name.
        match definitions
            .list_metadata(None, "")
            .await?
            .iter()
            .find(|it| label_value(it.name()) == owner)
        {
            Some(definition) => Self::named(client, definition.name()).await,
            None => Ok(None),
        }
    }

    /// `definition`, which need not exist, with the revisions and the CRD that carry its name.
    ///
    /// # Errors
    /// If a read fails.
    pub async fn around(client: &Client, definition: Object) -> Result<Self, ApiError> {
        let selector = format!("{}={}", label::DEFINITION_NAME, label_value(definition.name()));
        let crds = Objects::of::<CustomResourceDefinition>(client.clone())
            .list_live(None, &selector)
            .await?;
        let mut revisions =
            match Objects::of::<GraphRevision>(client.clone()).list_live(None, &selector).await {
                Err(error) if error.is_not_found() => Vec::new(),
                listed => listed?,
            };
        revisions.sort_by_cached_key(|revision| std::cmp::Reverse(revision_number(revision)));
        Ok(Self {
            crd: crds.into_iter().find(|crd| declares(&definition, crd)),
            definition,
            revisions,
        })
    }

    /// The kind of its instances.
    pub fn kind(&self) -> Option<Kind> {
        Kind::stored_by(self.crd.as_ref()?)
    }

    /// Its instances in all namespaces, less those that are being deleted.
    ///
    /// # Errors
    /// If they cannot be listed.
    pub async fn instances(&self, client: &Client) -> Result<Vec<Object>, ApiError> {
        let Some(kind) = self.kind() else { return Ok(Vec::new()) };
        let mut instances = Objects::new(client.clone(), kind).list_live(None, "").await?;
        instances.retain(|instance| !instance.is_terminating());
        Ok(instances)
    }

    /// The ServiceAccount that the children of `instance` are written as, if the definition names one.
    pub fn account_of(&self, instance: &Object) -> Option<Key> {
        Some(NamedAccount::of(&self.definition)?.for_instance(instance).key().clone())
    }

    /// The revisions that are kept, newest first.
    pub fn revisions(&self) -> Vec<Revision> {
        let read = |it: &Object| {
            Some(Revision {
                number: revision_number(it),
                created: it.created(),
                spec: parse(it).ok()?,
            })
        };
        self.revisions.iter().filter_map(read).collect()
    }

    /// The spec in a revision, exactly as it is stored.
    pub fn snapshot(&self, number: i64) -> Option<Value> {
        let revision = self.revisions.iter().find(|it| revision_number(it) == number)?;
        Some(RevisionView::of(revision).snapshot.spec)
    }

    /// The newest revision that every instance has been ready on.
    pub fn last_rolled_out(&self) -> Option<i64> {
        DefinitionStatus::stored(&self.definition).last_rolled_out_revision
    }

    /// The revision that `instance` is to run now.
    ///
    /// # Errors
    /// Why it has none.
    pub fn revision_of(&self, instance: &Object) -> Result<i64, String> {
        self.policy()?.choose(&Marks::of(instance))
    }

    /// The revision that `instance` is to run once any rollout has ended well.
    ///
    /// # Errors
    /// Why it has none.
    pub fn final_revision_of(&self, instance: &Object) -> Result<i64, String> {
        let (policy, marks) = (self.policy()?, Marks::of(instance));
        let is_coming = policy.strategy() == Strategy::Progressive && !policy.is_paused();
        policy.choose(&if is_coming { marks.admitted_by(&policy) } else { marks })
    }

    /// How things would stand once the controller has accepted `edited`. With no `self`, it is new.
    pub fn after(installed: Option<&Self>, edited: &Value) -> Self {
        let mut definition = edited.clone();
        definition["status"] =
            installed.map(|it| it.definition["status"].clone()).unwrap_or_default();
        let definition = Object::new(definition);
        let mut revisions = installed.map(|it| it.revisions.clone()).unwrap_or_default();
        let hash_of =
            |holder: &Object| parse::<DefinitionSpec>(holder).ok().map(|spec| spec.hash());
        let hash = hash_of(&definition);
        if revisions.first().is_none_or(|newest| hash_of(newest) != hash) {
            let last = DefinitionStatus::stored(&definition).last_issued_revision;
            let number = revisions.first().map(revision_number).max(last).unwrap_or_default() + 1;
            let spec = json!({"revision": number, "snapshot": {"spec": definition["spec"]}});
            let metadata = json!({"labels": {label::REVISION_HASH: hash}});
            revisions.insert(
                0,
                Object::new(
                    json!({"kind": GraphRevision::kind(&()), "metadata": metadata, "spec": spec}),
                ),
            );
        }
        Self { definition, crd: installed.and_then(|it| it.crd.clone()), revisions }
    }

    fn policy(&self) -> Result<Policy, String> {
        let missing =
            || format!("ResourceGraphDefinition {} has no usable revision", self.definition.name());
        Policy::of(&self.definition, &self.revisions).ok_or_else(missing)
    }
}
