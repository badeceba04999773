//! The cluster-wide objects that every replica watches: definitions, revisions and generated CRDs.

use std::{collections::BTreeSet, sync::Arc};

use graph_compiler::DefinitionSpec;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Client;
use reconcile_core::{
    driver::Handle,
    object::{GroupKind, Key, Kind, Object},
    pace::{Priority, Queue},
    watch::{Cache, Change, Feed, Listener, Notice, Watch},
};

use crate::{
    api::{DefinitionStatus, GraphRevision, ResourceGraphDefinition, RevisionView, declared_kind},
    compiler::{Compiler, Owner, parse},
    names::{label, label_value, manager},
};

/// Definitions and CRDs can each take a megabyte.
const PAGE_SIZE: u32 = 25;

/// The two loops that work on definitions.
#[derive(Clone)]
pub struct Wake {
    pub handle: Handle,
    /// By the definition's name.
    pub serving: Queue<String>,
}

impl Wake {
    fn both(&self, name: &str, priority: Priority) {
        self.handle.wake(Key::new(None, name), priority);
        self.serving.add(name.to_owned(), priority);
    }
}

pub struct Sources {
    pub definitions: Cache,
    pub revisions: Cache,
    pub crds: Cache,
    pub wake: Wake,
    pub revision_handle: Handle,
    _definition_changes: Listener,
}

impl Sources {
    /// The caches stay idle until they are [started](Self::start).
    pub fn new(client: &Client) -> Self {
        let watch =
            |kind| Watch::new(client.clone(), kind).page_size(PAGE_SIZE).managed_by(manager::OTHER);
        let definitions = watch(Kind::of::<ResourceGraphDefinition>())
            .index(|definition| vec![label_value(definition.name()), default_crd_name(definition)])
            .build();
        let wake = Wake { handle: Handle::new(&definitions), serving: Queue::default() };
        let changes = definitions.listen(waking(wake.clone(), |it| Some(it.name().to_owned())));

        let snapshot_name = |it: &Object| {
            Some(<RevisionView>::of(it).snapshot.name.to_owned()).filter(|name| !name.is_empty())
        };
        let revisions = watch(Kind::of::<GraphRevision>())
            .index(move |revision| snapshot_name(revision).into_iter().collect())
            .on_change(waking(wake.clone(), snapshot_name))
            .build();

        let known = definitions.clone();
        let crds = watch(Kind::of::<CustomResourceDefinition>())
            .labels(format!("{}=true,{}", label::OWNED, label::DEFINITION_NAME))
            .index(|crd| crd.label(label::DEFINITION_NAME).map(str::to_owned).into_iter().collect())
            .on_change(waking(wake.clone(), move |crd| definition_name(&known, crd)))
            .build();
        let revision_handle = Handle::new(&revisions);
        Self { definitions, revisions, crds, wake, revision_handle, _definition_changes: changes }
    }

    /// Starts the watches, and waits until all have synced. Until the result is dropped, a change to
    /// any CRD has the definitions and `graphs` that it concerns compiled again.
    pub async fn start(
        &self,
        client: Client,
        compiler: &Arc<Compiler>,
        graphs: Option<Handle>,
    ) -> Feed {
        // First, since a CRD's label is looked up among them.
        self.definitions.ready().await;
        let handler = on_crd_change(
            Arc::clone(compiler),
            self.definitions.clone(),
            self.wake.clone(),
            graphs,
        );
        let crd_changes = Feed::start(client, Kind::of::<CustomResourceDefinition>(), handler);
        tokio::join!(self.revisions.ready(), self.crds.ready());
        // A failure is logged and retried, and its recovery invalidates everything.
        let _ = crd_changes.started().await;
        crd_changes
    }

    pub fn definition(&self, name: &str) -> Option<Object> {
        self.definitions.get(&Key::new(None, name))
    }

    /// The revisions of the definition with this name, newest first.
    pub fn revisions_of(&self, name: &str) -> Vec<Object> {
        let mut revisions: Vec<Object> = self.revisions.indexed(name).collect();
        revisions.sort_by_cached_key(|revision| std::cmp::Reverse(revision_number(revision)));
        revisions
    }

    /// The definitions whose CRD would be called `crd`.
    pub fn wanting(&self, crd: &str) -> Vec<Key> {
        self.definitions.indexed_keys(&format!("crd/{crd}"))
    }

    /// The kinds that the kept revisions of a definition have templates for. `labelled` is its name
    /// as a label has it.
    pub fn templated_kinds(&self, labelled: &str) -> BTreeSet<GroupKind> {
        let revisions = self.revisions.indexed(&whole_name(&self.definitions, labelled));
        let resources = revisions
            .filter_map(|it| parse::<DefinitionSpec>(&it).ok())
            .flat_map(|spec| spec.resources);
        resources
            .filter_map(|resource| Some(Object::new(resource.template?).group_kind()))
            .collect()
    }

    /// The CRDs made for any definition that had this name.
    pub fn crds_of(&self, name: &str) -> Vec<Object> {
        self.crds.indexed(&label_value(name)).collect()
    }

    /// The names of the definitions that have CRDs, whether or not they still exist.
    pub fn names_with_crds(&self) -> BTreeSet<String> {
        self.crds.list(None).filter_map(|crd| definition_name(&self.definitions, &crd)).collect()
    }
}

pub fn revision_number(revision: &Object) -> i64 {
    <RevisionView>::of(revision).revision
}

/// The revision that instances should reach: the newest ever issued, with no fallback to an older
/// one, which would roll every instance back.
pub fn newest_revision<'a>(definition: &Object, newest_first: &'a [Object]) -> Option<&'a Object> {
    let last_issued = DefinitionStatus::stored(definition).last_issued_revision.unwrap_or_default();
    newest_first
        .first()
        .filter(|newest| !newest.is_terminating() && revision_number(newest) >= last_issued)
}

/// Whether `crd` is for the kind that `definition` declares.
pub fn declares(definition: &Object, crd: &Object) -> bool {
    Kind::stored_by(crd).is_some_and(|kind| kind.group_kind() == declared_kind(definition))
}

fn default_crd_name(definition: &Object) -> String {
    let kind = declared_kind(definition);
    // The slash keeps these index terms apart from definitions' names.
    format!("crd/{}.{}", graph_compiler::plural(kind.kind()), kind.group())
}

/// The name in a CRD's label, which may have been cut short.
fn definition_name(definitions: &Cache, crd: &Object) -> Option<String> {
    Some(whole_name(definitions, crd.label(label::DEFINITION_NAME)?))
}

fn whole_name(definitions: &Cache, labelled: &str) -> String {
    let whole = definitions.indexed_keys(labelled).pop();
    whole.map_or_else(|| labelled.to_owned(), |key| key.name().to_owned())
}

fn waking(wake: Wake, name_of: impl Fn(&Object) -> Option<String>) -> impl Fn(&Change<'_>) {
    move |change| {
        for name in change.before().iter().chain([change.object()]).filter_map(&name_of) {
            wake.both(&name, change.priority());
        }
    }
}

fn on_crd_change(
    compiler: Arc<Compiler>,
    definitions: Cache,
    wake: Wake,
    graphs: Option<Handle>,
) -> impl Fn(Notice<'_>) {
    move |notice| {
        let mut group = None;
        if let Notice::Changed(crd) = notice {
            group = crd.name().split_once('.').map(|(_, group)| group);
            // Someone else's CRD may have been in a definition's way.
            for key in definitions.indexed_keys(&format!("crd/{}", crd.name())) {
                wake.handle.wake(key, Priority::Fresh);
            }
        }
        for owner in compiler.invalidate(group) {
            match (owner, &graphs) {
                (Owner::Definition(name), _) => wake.both(&name, Priority::Background),
                (Owner::Graph(key), Some(graphs)) => graphs.wake(key, Priority::Background),
                (Owner::Graph(_), None) => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn instances_never_fall_back_to_an_older_revision() {
        let definition = Object::new(json!({"status": {"lastIssuedRevision": 3}}));
        let newest = |number: i64, deleted: Option<&str>| {
            let first =
                json!({"metadata": {"deletionTimestamp": deleted}, "spec": {"revision": number}});
            let all = [first, json!({"spec": {"revision": 1}})].map(Object::new);
            newest_revision(&definition, &all).map(revision_number)
        };
        assert_eq!([newest(4, None), newest(3, None)], [Some(4), Some(3)]);
        assert_eq!([newest(2, None), newest(3, Some("now"))], [None, None]);
    }
}
