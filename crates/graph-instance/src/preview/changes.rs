//! What the controller would do to one instance's children, if each got ready in its turn.

use std::{collections::HashSet, sync::Arc};

use graph_compiler::{Graph, Node};
use kube::Client;
use reconcile_core::{
    apply::{self, Applier},
    driver::Error,
    fingerprint,
    object::{ApiError, GroupKind, Key, Kind, Object, Objects},
    prune::{ApplySet, Member, Verdict},
};
use serde::Serialize;
use serde_json::Value;

use super::fields::{FieldChange, differences};
use crate::{
    children::{
        crds, demand,
        plan::{State, Task, Walk},
        prune::{became_reference, select_unwanted},
        recreate::{self, Remedy},
        run_once::Job,
        stamp,
    },
    compiler::Program,
    names::{annotation, label, manager},
};

/// The fields that a write changes, at once or through the object's controller.
const AFTER_A_WRITE: [&str; 4] = ["status", "resourceVersion", "generation", "managedFields"];
/// The fields that the server makes up for a new object.
const AFTER_A_CREATE: [&str; 8] = [
    "uid",
    "creationTimestamp",
    "clusterIP",
    "clusterIPs",
    "nodePort",
    "healthCheckNodePort",
    "volumeName",
    "nodeName",
];

/// What would happen to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// The controller, or the server, would refuse to go on with it.
    Fail,
    /// It would be deleted.
    Delete,
    /// It would be deleted and made again.
    Recreate,
    /// It would stay, and no longer be a child.
    Release,
    /// It would be created.
    Create,
    /// Some of its fields would change.
    Update,
    /// That depends on something which has yet to happen.
    Unknown,
}

/// One object's fate.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// What would happen.
    pub action: Action,
    /// The id of the resource. Empty for a failure of the whole instance.
    pub resource: String,
    /// The object's kind, as `Kind.group`.
    pub kind: String,
    /// Its namespace, if it has one that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Its name, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// For an update or a recreation.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<FieldChange>,
    /// For a failure, a recreation, or what is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Change {
    fn new(action: Action, resource: &str, kind: &GroupKind, key: Option<&Key>) -> Self {
        let (namespace, name) =
            (key.and_then(Key::namespace).map(Into::into), key.map(|it| it.name().into()));
        Self {
            action,
            resource: resource.into(),
            kind: kind.to_string(),
            namespace,
            name,
            fields: Vec::new(),
            reason: None,
        }
    }

    /// A failure of the whole instance.
    pub fn failure(reason: String) -> Self {
        Self::new(Action::Fail, "", &GroupKind::new("", ""), None).because(reason)
    }

    fn because(self, reason: String) -> Self {
        Self { reason: Some(reason), ..self }
    }
}

/// An instance after an edit.
pub struct Subject<'a> {
    /// As the server would return it. Without a UID, it is yet to be created.
    pub instance: &'a Object,
    /// Its kind.
    pub kind: &'a Kind,
    /// What it would run.
    pub graph: &'a Arc<Graph>,
    /// What it may have run before, which tells where values from Secrets can still be.
    pub earlier: &'a [Arc<Graph>],
    /// A client that acts as the definition's account, if it names one.
    pub account: Option<&'a Client>,
}

/// Rehearses a pass. It needs the rights to read and to apply the children, but changes none.
///
/// # Errors
/// If a request fails, other than by being refused as the controller's would be.
pub async fn changes(client: &Client, subject: Subject<'_>) -> Result<Vec<Change>, Error> {
    let program = Arc::new(Program::of(Arc::clone(subject.graph)));
    let actor = subject.account.unwrap_or(client);
    let mut rehearsal = Rehearsal {
        client,
        applier: Applier::new(
            manager::CHILDREN,
            fingerprint::Key::generate().map_err(Error::other)?,
        ),
        set: stamp::set_of(subject.instance, [subject.graph]),
        earlier: subject.earlier.iter().cloned().map(Program::of).collect(),
        walk: Walk::new(&program, subject.instance),
        subject,
        changes: Vec::new(),
    };
    if rehearsal.subject.instance.uid().is_empty() {
        rehearsal.doubt_readers(None, true);
    }
    let mut referred = HashSet::new();
    loop {
        let wave = rehearsal.walk.next_wave();
        if wave.is_empty() {
            break;
        }
        for (index, task) in wave {
            let node = &program.graph.nodes()[index];
            match task {
                Task::Apply(manifests) => rehearsal.apply_node(node, manifests).await?,
                Task::Read(wanted) => {
                    let found = super::read(actor, node, &wanted, &mut rehearsal.walk).await;
                    referred.extend(
                        found
                            .iter()
                            .filter(|_| !node.is_collection())
                            .map(|it| it.uid().to_owned()),
                    );
                }
                Task::Patch(_) => {}
            }
        }
    }
    if let Some(fatal) = rehearsal.walk.fatal.clone() {
        rehearsal.changes.push(Change::failure(fatal));
    } else {
        rehearsal.note_unreached();
        rehearsal.prune(&referred).await?;
    }
    Ok(rehearsal.changes)
}

struct Rehearsal<'a> {
    client: &'a Client,
    subject: Subject<'a>,
    applier: Applier,
    set: ApplySet,
    earlier: Vec<Program>,
    walk: Walk,
    changes: Vec<Change>,
}

impl Rehearsal<'_> {
    async fn apply_node(&mut self, node: &Node, mut manifests: Vec<Value>) -> Result<(), Error> {
        stamp::stamp(&mut manifests, node, self.subject.instance, self.subject.kind);
        let (mut objects, first) = (Vec::new(), self.changes.len());
        for manifest in manifests {
            objects.extend(self.apply(node, manifest).await?);
        }
        let has = |actions: &[Action]| {
            self.changes[first..].iter().any(|it| actions.contains(&it.action))
        };
        let (is_new, is_written) =
            (has(&[Action::Create, Action::Recreate]), first < self.changes.len());
        let state =
            if has(&[Action::Fail, Action::Unknown]) { State::Slowed } else { State::Observed };
        if is_written {
            self.doubt_readers(Some(node), is_new);
        }
        let waits_for_news =
            node.ready_when().any(|source| volatile_field(source, is_new).is_some());
        let is_crd = node.kind().gvk.is_crd();
        let is_taken_as_ready =
            is_written && state == State::Observed && (waits_for_news || is_crd);
        self.walk.planner.observe(
            node.index(),
            &objects,
            if is_taken_as_ready { State::Ready } else { state },
        );
        if is_taken_as_ready {
            self.walk.planner.evaluation.assume_ready(node);
        }
        Ok(())
    }

    /// Gives up on the nodes that read what only the real write will settle. `None` is the instance.
    fn doubt_readers(&mut self, written: Option<&Node>, is_new: bool) {
        let program = Arc::clone(&self.walk.planner.program);
        for reader in program.graph.nodes() {
            let sources = reader.expressions_reading(written.map(Node::index));
            let field = sources.into_iter().find_map(|source| volatile_field(source, is_new));
            let planner = &mut self.walk.planner;
            if let Some(field) = field.filter(|_| planner.evaluation.included(reader) != Ok(false))
            {
                let whose = written
                    .map_or_else(|| "the instance".to_owned(), |it| format!("{:?}", it.id()));
                planner.states[reader.index()] =
                    State::Pending(format!("it reads the {field} that {whose} is yet to get"));
            }
        }
    }

    /// Returns the object as it would then be.
    async fn apply(&mut self, node: &Node, mut manifest: Value) -> Result<Option<Object>, Error> {
        let facts = &self.walk.planner.program.nodes[node.index()];
        let objects = Objects::new(self.client.clone(), facts.kind.clone()).dry_run();
        let (key, instructions) = (Key::of(&manifest), node.instructions(&manifest));
        let (live, confidential) = (objects.get_live(&key).await?, facts.confidential);
        let objects = self.subject.account.cloned().into_iter().fold(objects, Objects::with_client);
        let change =
            |action| Change::new(action, node.id(), &objects.kind().group_kind(), Some(&key));
        // Only the controller has the key to the digest of a secret.
        let job = instructions.runs_once.then(|| {
            if confidential {
                Job::by_name(&manifest, &self.walk.ledger)
            } else {
                Job::new(&manifest, &self.set, None, &self.walk.ledger)
            }
        });
        if let Some(job) =
            job.as_ref().filter(|_| !live.as_ref().is_some_and(|it| it.is_true("Complete")))
        {
            job.hold(&mut manifest);
        }
        if let Some(gone) = job.and_then(|job| job.stand_in(&manifest)).filter(|_| live.is_none()) {
            let why = "it has run, and runs again if its spec changes, which holds a secret";
            self.changes
                .extend(confidential.then(|| change(Action::Unknown).because(why.to_owned())));
            self.walk.stand_ins.push(gone.clone());
            return Ok(Some(gone));
        }

        let adapt = |manifest: &mut Value, live: &Object| {
            stamp::keep_version(manifest, live);
            self.walk.planner.evaluation.keep_live_order(node, manifest, live);
            if let Some(nesting) = live.annotation(annotation::NESTING) {
                manifest["metadata"]["annotations"][annotation::NESTING] = nesting.into();
            }
        };
        let initial = stamp::initial_fields(&instructions, objects.kind());
        let request = self.applier.apply(&objects, manifest.clone()).member_of(&self.set);
        let applied =
            request.adapting(&adapt).initially(&initial).confidential(confidential).send().await;
        apply::prepare(&mut manifest, objects.kind(), Some(&self.set)).ok();
        let hidden = confidential || live.as_ref().is_some_and(|live| self.was_confidential(live));
        let (change, result) = match (applied, &live) {
            (Ok(_), Some(live)) if live.is_terminating() => (change(Action::Create), None),
            (Ok(applied), None) => (change(Action::Create), applied.object),
            (Ok(applied), Some(live)) => {
                let after = applied.object.unwrap_or_else(|| live.clone());
                (
                    Change {
                        fields: differences(live, &after, false, hidden),
                        ..change(Action::Update)
                    },
                    Some(after),
                )
            }
            (Err(apply::Error::Api(error)), live) if self.awaits_sibling(node, &key, &error) => {
                match live {
                    None => (change(Action::Create), None),
                    Some(_) => {
                        (change(Action::Unknown).because("its CRD changes first".to_owned()), None)
                    }
                }
            }
            (Err(apply::Error::Api(error)), _)
                if !error.is_refusal()
                    || (self.subject.account.is_none() && is_users_limit(&error)) =>
            {
                return Err(error.into());
            }
            (Err(apply::Error::Api(error)), Some(live)) if !error.immutable_fields().is_empty() => {
                let obstacle = match recreate::remedy(&instructions, &self.set, live) {
                    Remedy::Refuse(remedy) => Some(remedy),
                    _ => {
                        recreate::obstacle(&objects, manifest.clone(), &self.set, confidential)
                            .await?
                    }
                };
                let cause = recreate::cause(&error).unwrap_or_default();
                let change = match obstacle {
                    Some(obstacle) => change(Action::Fail).because(format!("{cause}. {obstacle}")),
                    None => change(Action::Recreate).because(cause),
                };
                (Change { fields: differences(live, &manifest, true, hidden), ..change }, None)
            }
            (Err(error), _) => (change(Action::Fail).because(error.to_string()), None),
        };
        let is_made = matches!(change.action, Action::Create | Action::Recreate);
        let result = result.or_else(|| is_made.then(|| Object::new(manifest)));
        self.walk.stand_ins.extend(result.clone());
        self.walk.children.extend(live);
        self.changes
            .extend(Some(change).filter(|it| it.action != Action::Update || !it.fields.is_empty()));
        Ok(result)
    }

    /// Whether a dry run failed only because the Namespace or the CRD that it needs was a dry run too.
    fn awaits_sibling(&self, node: &Node, key: &Key, error: &ApiError) -> bool {
        let nodes = self.walk.planner.program.graph.nodes();
        let makes_namespace = |other: &Node| {
            let expected = self.walk.planner.evaluation.expected(other);
            other.kind().gvk.kind == "Namespace"
                && expected.is_some_and(|it| {
                    it.objects.iter().any(|(_, name)| Some(&**name) == key.namespace())
                })
        };
        let is_its_crd =
            |change: &Change| node.after().iter().any(|&crd| nodes[crd].id() == change.resource);
        (error.is_not_found() && nodes.iter().any(makes_namespace))
            || self.changes.iter().any(is_its_crd)
    }

    fn was_confidential(&self, live: &Object) -> bool {
        let id = live.label(label::NODE_ID).unwrap_or_default();
        let verdict = |it: &Program| Some(it.nodes[it.graph.node(id)?.index()].confidential);
        self.earlier.iter().filter_map(verdict).max().unwrap_or(true)
    }

    fn note_unreached(&mut self) {
        let program = Arc::clone(&self.walk.planner.program);
        for (node, facts) in program.graph.nodes().iter().zip(&program.nodes) {
            let planner = &mut self.walk.planner;
            let (action, why) = match planner.states[node.index()].clone() {
                State::Failed(why) => (Action::Fail, why),
                State::Pending(why) if node.makes_objects() => (Action::Unknown, why),
                State::Blocked if node.makes_objects() => {
                    let ids: Vec<&str> = planner
                        .blockers(node)
                        .iter()
                        .map(|&it| program.graph.nodes()[it].id())
                        .collect();
                    (Action::Unknown, format!("it waits for {}", ids.join(", ")))
                }
                _ => continue,
            };
            let expected = planner
                .evaluation
                .expected(node)
                .filter(|it| it.is_certain && action == Action::Unknown);
            let keys = expected.map_or_else(
                || vec![None],
                |it| {
                    it.objects
                        .iter()
                        .map(|(namespace, name)| Some(Key::new(namespace.as_deref(), name)))
                        .collect()
                },
            );
            let change = |key: &Option<Key>| {
                Change::new(action, node.id(), &facts.kind.group_kind(), key.as_ref())
            };
            self.changes.extend(keys.iter().map(|key| change(key).because(why.clone())));
        }
    }

    /// `referred` are the UIDs of the objects that references name.
    async fn prune(&mut self, referred: &HashSet<String>) -> Result<(), ApiError> {
        let mut members =
            super::members(self.client, &self.set, self.subject.instance, &self.walk).await?;
        let applied: HashSet<&str> = self.walk.children.iter().map(Object::uid).collect();
        members.retain(|it| !applied.contains(it.object.uid()) && !it.object.is_terminating());
        let demands = demand::demands(&self.walk.planner);
        let (unwanted, _) = select_unwanted(&self.set, members.clone(), &demands, &self.walk);
        let is_kept = |object: &Object| {
            self.set.judge(object) == Verdict::Release
                || referred.contains(object.uid())
                || became_reference(&self.walk.planner.program, object)
        };
        for Member { object, .. } in &members {
            let shelters =
                |it: &Member| it.object.namespace() == Some(object.name()) && is_kept(&it.object);
            let change = |action| {
                let resource = object.label(label::NODE_ID).unwrap_or_default();
                Change::new(action, resource, &object.group_kind(), Some(&object.key()))
            };
            let unknown = change(Action::Unknown);
            let is_noted = |it: &Change| {
                (&it.kind, &it.namespace, &it.name)
                    == (&unknown.kind, &unknown.namespace, &unknown.name)
            };
            if unwanted.iter().any(|it| it.object.uid() == object.uid()) {
                let stays = is_kept(object)
                    || (object.is_namespace() && unwanted.iter().any(shelters))
                    || crds::is_in_use(self.client, &self.set, object).await?;
                self.changes.push(change(if stays { Action::Release } else { Action::Delete }));
            } else if !self.changes.iter().any(is_noted) {
                self.changes
                    .push(unknown.because("it goes if nothing turns out to want it".to_owned()));
            }
        }
        Ok(())
    }
}

/// A field that `source` may read, and that a dry run cannot tell. It goes by words alone, and so
/// errs towards unknown.
fn volatile_field(source: &str, is_new: bool) -> Option<&'static str> {
    let fields = AFTER_A_WRITE.iter().chain(AFTER_A_CREATE.iter().filter(|_| is_new));
    fields
        .copied()
        .find(|field| source.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| word == *field))
}

/// The controller has other rights than whoever asks.
fn is_users_limit(error: &ApiError) -> bool {
    error.code() == Some(403) && error.to_string().contains("is forbidden: User ")
}
