//! The cluster-wide objects that every replica watches: definitions, revisions and generated CRDs.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Client;
use reconcile_core::{
    object::{GroupKind, Key, Kind, Object},
    pace::{Priority, Queue},
    watch::{Cache, Change, Feed, Notice, Watch},
};

use crate::{
    api::{GraphRevision, ResourceGraphDefinition},
    compiler::{Compiler, parse},
    names::{label, label_value},
};

/// Definitions and CRDs can each take a megabyte.
const PAGE_SIZE: u32 = 25;

/// The two loops that work on definitions. Both are keyed by the definition's name.
#[derive(Clone, Default)]
pub struct Wake {
    pub definitions: Queue<String>,
    pub serving: Queue<String>,
}

impl Wake {
    fn both(&self, name: &str, priority: Priority) {
        self.definitions.add(name.to_owned(), priority);
        self.serving.add(name.to_owned(), priority);
    }
}

pub struct Sources {
    pub definitions: Cache,
    pub revisions: Cache,
    pub crds: Cache,
    _crd_changes: Feed,
}

impl Sources {
    /// Starts the watches, and waits until all have synced.
    pub async fn start(client: &Client, compiler: &Arc<Compiler>, wake: &Wake) -> Self {
        let watch = |kind| Watch::new(client.clone(), kind).page_size(PAGE_SIZE);
        let definitions = watch(Kind::of::<ResourceGraphDefinition>())
            .index(|definition| vec![label_value(definition.name()), default_crd_name(definition)])
            .on_change(waking(wake, |definition| Some(definition.name().to_owned())))
            .start();
        definitions.ready().await;

        let snapshot_name =
            |revision: &Object| Some(revision["spec"]["snapshot"]["name"].as_str()?.to_owned());
        let revisions = watch(Kind::of::<GraphRevision>())
            .index(move |revision| snapshot_name(revision).into_iter().collect())
            .on_change(waking(wake, snapshot_name))
            .start();

        let known = definitions.clone();
        let crds = watch(Kind::of::<CustomResourceDefinition>())
            .labels(format!("{}=true,{}", label::OWNED, label::DEFINITION_NAME))
            .index(|crd| crd.label(label::DEFINITION_NAME).map(str::to_owned).into_iter().collect())
            .on_change(waking(wake, move |crd| definition_name(&known, crd)))
            .start();

        let handler = on_crd_change(Arc::clone(compiler), definitions.clone(), wake.clone());
        let crd_changes =
            Feed::start(client.clone(), Kind::of::<CustomResourceDefinition>(), handler);
        revisions.ready().await;
        crds.ready().await;
        // A failure is logged and retried, and its recovery invalidates everything.
        let _ = crd_changes.started().await;
        Self { definitions, revisions, crds, _crd_changes: crd_changes }
    }

    pub fn definition(&self, name: &str) -> Option<Object> {
        self.definitions.get(&Key::new(None, name))
    }

    /// The revisions of the definition with this name, newest first.
    pub fn revisions_of(&self, name: &str) -> Vec<Object> {
        let mut revisions: Vec<Object> = self.revisions.indexed(name).collect();
        revisions.sort_by_key(|revision| std::cmp::Reverse(revision_number(revision)));
        revisions
    }

    /// The names of the definitions whose CRD would be called `crd`.
    pub fn wanting(&self, crd: &str) -> Vec<String> {
        let keys = self.definitions.indexed_keys(&format!("crd/{crd}"));
        keys.iter().map(|key| key.name().to_owned()).collect()
    }

    /// The kinds that the kept revisions of a definition have templates for. `labelled` is its name
    /// as a label has it.
    pub fn templated_kinds(&self, labelled: &str) -> BTreeSet<GroupKind> {
        let mut kinds = BTreeSet::new();
        for revision in self.revisions.indexed(&whole_name(&self.definitions, labelled)) {
            let Ok(spec) = parse(&revision, &revision["spec"]["snapshot"]["spec"]) else {
                continue;
            };
            let templates = spec.resources.into_iter().filter_map(|resource| resource.template);
            kinds.extend(templates.map(|template| Object::new(template).group_kind()));
        }
        kinds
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
    revision["spec"]["revision"].as_i64().unwrap_or_default()
}

/// The revision that instances should run: the newest ever issued, with no fallback to an older
/// one, which would roll every instance back.
pub fn newest_revision<'a>(definition: &Object, newest_first: &'a [Object]) -> Option<&'a Object> {
    let last_issued = definition["status"]["lastIssuedRevision"].as_i64().unwrap_or_default();
    newest_first
        .first()
        .filter(|newest| !newest.is_terminating() && revision_number(newest) >= last_issued)
}

/// Whether `crd` is for the kind that `definition` declares.
pub fn declares(definition: &Object, crd: &Object) -> bool {
    let schema = &definition["spec"]["schema"];
    crd["spec"]["names"]["kind"] == schema["kind"] && crd["spec"]["group"] == group_of(definition)
}

fn group_of(definition: &Object) -> &str {
    let group = definition["spec"]["schema"]["group"].as_str();
    group.filter(|group| !group.is_empty()).unwrap_or("kro.run")
}

fn default_crd_name(definition: &Object) -> String {
    let kind = definition["spec"]["schema"]["kind"].as_str().unwrap_or_default();
    // The slash keeps these index terms apart from definitions' names.
    format!("crd/{}.{}", graph_compiler::plural(kind), group_of(definition))
}

/// The name in a CRD's label, which may have been cut short.
fn definition_name(definitions: &Cache, crd: &Object) -> Option<String> {
    Some(whole_name(definitions, crd.label(label::DEFINITION_NAME)?))
}

fn whole_name(definitions: &Cache, labelled: &str) -> String {
    let whole = definitions.indexed_keys(labelled).pop();
    whole.map_or_else(|| labelled.to_owned(), |key| key.name().to_owned())
}

fn waking<N>(wake: &Wake, name_of: N) -> impl Fn(&Change<'_>) + Send + Sync + use<N>
where
    N: Fn(&Object) -> Option<String> + Send + Sync,
{
    let wake = wake.clone();
    move |change| {
        for name in change.before().iter().chain([change.object()]).filter_map(&name_of) {
            wake.both(&name, change.priority());
        }
    }
}

fn on_crd_change(compiler: Arc<Compiler>, definitions: Cache, wake: Wake) -> impl Fn(Notice<'_>) {
    move |notice| {
        let mut group = None;
        if let Notice::Changed(crd) = notice {
            group = crd.name().split_once('.').map(|(_, group)| group);
            // Someone else's CRD may have been in a definition's way.
            for key in definitions.indexed_keys(&format!("crd/{}", crd.name())) {
                wake.definitions.add(key.name().to_owned(), Priority::Fresh);
            }
        }
        for name in compiler.invalidate(group) {
            wake.both(&name, Priority::Background);
        }
    }
}
