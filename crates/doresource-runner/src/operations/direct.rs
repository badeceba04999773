//! Operations as calls to a warm provider.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use pulumi_driver::provider::{self, Change, Error, ErrorLog, Provider, Refusal, Snapshot, Urn};
use sha2::{Digest, Sha256};

use super::{
    PROJECT, STACK, Task,
    secrets::{Secrets, mark_like},
};
use crate::{
    plugins::{Catalog, Plugin},
    protocol::{Code, Failure, Operation, Preview, Properties, Reply, State},
};

/// How Terraform's two SDKs say that a type has no importer. They have no code for it.
const NO_IMPORTER: [&str; 2] = ["Resource Import Not Implemented", "doesn't support import"];
/// The bridge adds this to checked inputs only on its path to Terraform's older SDK. Its other
/// path, to the Plugin Framework, drops the state of a create that fails.
const OLDER_SDK_MARK: &str = "__defaults";

pub struct Direct<'a> {
    task: &'a Task<'a>,
    plugin: &'a Plugin,
    provider: &'a Provider,
    urn: Urn,
    log: ErrorLog,
    /// Whether a call that changes something has been sent.
    pub mutating: AtomicBool,
}

impl<'a> Direct<'a> {
    pub fn new(task: &'a Task<'a>, plugin: &'a Plugin, provider: &'a Provider) -> Self {
        let urn = Urn::new(STACK, PROJECT, &task.request.token, &task.request.name);
        let log = provider.error_log(&urn);
        Self { task, plugin, provider, urn, log, mutating: AtomicBool::new(false) }
    }

    pub async fn run(&self) -> Result<Reply, Failure> {
        match &self.task.request.operation {
            Operation::Delete { state } => {
                let deleted =
                    self.provider.delete(&self.urn, &recorded(state), self.mutate()).await;
                deleted.map(|()| Reply::Deleted).map_err(|error| self.failure(&error))
            }
            Operation::Create { inputs, seed } => self.apply(None, inputs, seed).await,
            Operation::Update { state, inputs, seed, .. } => {
                self.apply(Some(state), inputs, seed).await
            }
            Operation::Read { state } => self.read(state).await,
            Operation::Import { id } => self.import(id).await,
            Operation::Preview { state, inputs, seed } => {
                self.preview(state.as_ref(), inputs, seed).await.map(Reply::Previewed)
            }
            Operation::Schema | Operation::Explain => {
                Err(Failure::new(Code::InvalidSpec, "a schema is no resource"))
            }
        }
    }

    /// The inputs as the provider completes them, with secrets marked.
    async fn checked(
        &self,
        old: &Snapshot,
        inputs: &Properties,
        seed: &str,
    ) -> Result<provider::Properties, Failure> {
        let marks = self.marks().await?;
        let desired = marks.inputs(inputs.0.clone(), &inputs.0);
        let checked = self
            .provider
            .check(&self.urn, &old.inputs, &desired, &Sha256::digest(seed).into())
            .await;
        let checked = checked.map_err(|error| self.failure(&error))?;
        let checked =
            checked.map_err(|faults| Failure::new(Code::ValidationFailed, faults.join("; ")))?;
        Ok(marks.inputs(checked, &desired))
    }

    async fn preview(
        &self,
        state: Option<&State>,
        inputs: &Properties,
        seed: &str,
    ) -> Result<Preview, Failure> {
        let old = state.map(recorded).unwrap_or_default();
        let inputs = Properties(self.checked(&old, inputs, seed).await?);
        let Some(state) = state else {
            return Ok(Preview { inputs, differs: true, ..Preview::default() });
        };
        let diff = self.provider.diff(&self.urn, &old, &inputs.0).await;
        let diff = diff.map_err(|error| self.failure(&error))?;
        Ok(Preview {
            inputs,
            differs: diff.change != Change::None || state.incomplete,
            changed: Vec::from_iter(diff.changed),
            replaces: Vec::from_iter(diff.replaces),
            delete_first: diff.change == Change::DeleteThenCreate,
        })
    }

    async fn apply(
        &self,
        state: Option<&State>,
        inputs: &Properties,
        seed: &str,
    ) -> Result<Reply, Failure> {
        let marks = self.marks().await?;
        let old = state.map(recorded).unwrap_or_default();
        let news = self.checked(&old, inputs, seed).await?;
        let reports_partial_state = news.contains_key(OLDER_SDK_MARK);

        let outcome = if let Some(state) = state {
            let diff =
                self.provider.diff(&self.urn, &old, &news).await.map_err(|e| self.failure(&e))?;
            match diff.change {
                Change::CreateThenDelete | Change::DeleteThenCreate => {
                    let delete_first = diff.change == Change::DeleteThenCreate;
                    return Ok(Reply::NeedsReplacement {
                        paths: Vec::from_iter(diff.replaces),
                        delete_first,
                    });
                }
                Change::None if !state.incomplete => {
                    return Ok(Reply::Unchanged(self.warned(marks.state(
                        old.id,
                        news,
                        old.outputs,
                    ))));
                }
                Change::None | Change::Update => {}
            }
            let updated = self.provider.update(&self.urn, &old, &news, self.mutate()).await;
            updated.map(|outputs| Snapshot { id: old.id.clone(), outputs, ..Snapshot::default() })
        } else {
            self.provider.create(&self.urn, &news, self.mutate()).await
        };
        match outcome {
            Ok(made) => Ok(Reply::Applied(self.warned(marks.state(made.id, news, made.outputs)))),
            Err(mut error) => {
                let partial = take_partial(&mut error, &old.id).map(|mut half| {
                    // After a failed update, the old secrets may still be the live ones.
                    mark_like(&old.outputs, &mut half.outputs);
                    Box::new(State { incomplete: true, ..marks.state(half.id, news, half.outputs) })
                });
                let is_silent = state.is_none()
                    && partial.is_none()
                    && marks.catalog.is_bridged()
                    && !reports_partial_state;
                let failure = self.failure(&error);
                let may_have_leaked = is_silent && failure.code == Code::OperationFailed;
                Err(Failure { partial, may_have_leaked, ..failure })
            }
        }
    }

    fn warned(&self, state: State) -> State {
        let secrets = Secrets::of(self.task.request, Some(&state));
        let warnings = self.log.take_warnings().iter().map(|it| secrets.redact(it)).collect();
        State { warnings, ..state }
    }

    async fn read(&self, state: &State) -> Result<Reply, Failure> {
        let marks = self.marks().await?;
        let mut found = match self.look(&recorded(state)).await? {
            Ok(found) if found.outputs.is_empty() && !state.outputs.0.is_empty() => {
                return Ok(Reply::Unreadable);
            }
            Ok(found) => found,
            Err(reply) => return Ok(reply),
        };
        mark_like(&state.outputs.0, &mut found.outputs);
        let mut fresh = marks.state(found.id, state.inputs.0.clone(), found.outputs);
        let observed = marks.inputs(found.inputs, &fresh.inputs.0);
        fresh.observed_inputs =
            (!observed.is_empty() && observed != fresh.inputs.0).then_some(Properties(observed));
        fresh.incomplete = state.incomplete;
        let diff = self.provider.diff(&self.urn, &recorded(&fresh), &fresh.inputs.0).await;
        let drifted = diff.map(|diff| Vec::from_iter(diff.changed)).unwrap_or_default();
        Ok(Reply::Present { state: fresh, drifted })
    }

    async fn import(&self, id: &str) -> Result<Reply, Failure> {
        let marks = self.marks().await?;
        let found = match self.look(&Snapshot { id: id.into(), ..Snapshot::default() }).await {
            Ok(Ok(found)) => Some(found),
            Ok(Err(Reply::Absent)) => self.refresh_id(id, &marks).await,
            Ok(Err(reply)) => return Ok(reply),
            Err(failure) if NO_IMPORTER.iter().any(|it| failure.message.contains(it)) => {
                return Ok(Reply::Unreadable);
            }
            Err(failure) => return Err(failure),
        };
        let Some(found) = found.filter(|found| !is_echo(found)) else { return Ok(Reply::Absent) };
        let inputs = marks.inputs(found.inputs, &found.outputs);
        Ok(Reply::Present {
            state: marks.state(found.id, inputs, found.outputs),
            drifted: Vec::new(),
        })
    }

    /// A second opinion on an import that found nothing, which is also how the bridge to Terraform's
    /// older SDK answers for a type with no importer. A refresh needs none. Many types cannot be
    /// refreshed from an id alone, so after an error the import's answer stands.
    async fn refresh_id(&self, id: &str, marks: &Marks<'_>) -> Option<Snapshot> {
        let outputs = provider::Properties::from_iter([("id".to_owned(), id.into())]);
        let bare = Snapshot { id: id.into(), outputs, ..Snapshot::default() };
        let mut found = self.look(&bare).await.ok()?.ok()?;
        // A refresh reports only the inputs that it was given, and a generated name must be kept.
        let declared = &marks.catalog.resources.get(marks.token)?.input_properties;
        let set =
            found.outputs.iter().filter(|(name, it)| declared.contains_key(*name) && !it.is_null());
        found.inputs.extend(set.map(|(name, value)| (name.clone(), value.clone())));
        Some(found)
    }

    /// The resource, or the reply that says why there is none to show.
    async fn look(&self, known: &Snapshot) -> Result<Result<Snapshot, Reply>, Failure> {
        if known.id.is_empty() {
            // An echo of it would pass for absence.
            return Err(Failure::new(Code::InvalidSpec, "a resource cannot be read without an id"));
        }
        match self.provider.read(&self.urn, known).await {
            Ok(found) => Ok(found.ok_or(Reply::Absent)),
            Err(Error::Refused { kind: Refusal::Unimplemented, .. }) => Ok(Err(Reply::Unreadable)),
            // It exists, though it is not healthy.
            Err(mut error) => {
                take_partial(&mut error, &known.id).map(Ok).ok_or_else(|| self.failure(&error))
            }
        }
    }

    /// Notes that a change is about to be sent, and says how long the provider may take over it.
    /// Zero leaves it its own limit. Any other is less than we wait, so that it can still report a
    /// half-made resource.
    fn mutate(&self) -> Duration {
        self.mutating.store(true, Ordering::Relaxed);
        Duration::from_secs(self.task.request.change_seconds)
    }

    fn failure(&self, error: &Error) -> Failure {
        let (code, unanswered) = match error {
            Error::Refused { kind: Refusal::AlreadyExists, .. } => (Code::AlreadyExists, false),
            Error::Refused { kind, .. } => (Code::OperationFailed, *kind == Refusal::Inconclusive),
            Error::Malformed(_) => (Code::OutputParseFailed, true),
            Error::NotSent(_) => (Code::PluginFailed, false),
            _ => (Code::PluginFailed, true),
        };
        let logged = self.log.take_warnings().into_iter().chain(self.log.take());
        let message: Vec<_> = std::iter::once(error.to_string()).chain(logged).collect();
        let indeterminate = unanswered && self.mutating.load(Ordering::Relaxed);
        Failure { indeterminate, ..Failure::new(code, message.join("; ")) }
    }

    async fn marks(&self) -> Result<Marks<'a>, Failure> {
        Ok(Marks { catalog: self.plugin.catalog().await?, token: &self.task.request.token })
    }
}

/// Marks secrets by the schema of one type, and by their namesakes.
struct Marks<'a> {
    catalog: &'a Catalog,
    token: &'a str,
}

impl Marks<'_> {
    fn inputs(
        &self,
        mut inputs: provider::Properties,
        like: &provider::Properties,
    ) -> provider::Properties {
        mark_like(like, &mut inputs);
        if let Some(resource) = self.catalog.resources.get(self.token) {
            self.catalog.mark_secrets(&resource.input_properties, &mut inputs);
        }
        inputs
    }

    fn state(
        &self,
        id: String,
        inputs: provider::Properties,
        mut outputs: provider::Properties,
    ) -> State {
        mark_like(&inputs, &mut outputs);
        if let Some(resource) = self.catalog.resources.get(self.token) {
            self.catalog.mark_secrets(&resource.properties, &mut outputs);
        }
        State { id, inputs: Properties(inputs), outputs: Properties(outputs), ..State::default() }
    }
}

/// Whether a provider has only handed back the id that it was asked about.
fn is_echo(found: &Snapshot) -> bool {
    found.outputs.iter().all(|(key, value)| key == "id" || key.starts_with("__") || value.is_null())
}

fn recorded(state: &State) -> Snapshot {
    let inputs = state.observed_inputs.as_ref().unwrap_or(&state.inputs);
    Snapshot { id: state.id.clone(), inputs: inputs.0.clone(), outputs: state.outputs.0.clone() }
}

/// The resource that an error reports, if it has an id or `known_id` gives it one.
fn take_partial(error: &mut Error, known_id: &str) -> Option<Snapshot> {
    let Error::Refused { partial, .. } = error else { return None };
    let mut partial = *partial.take()?;
    if partial.id.is_empty() {
        partial.id = known_id.into();
    }
    (!partial.id.is_empty()).then_some(partial)
}
