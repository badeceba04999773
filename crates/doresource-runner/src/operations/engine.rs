//! Components and source plugins, which need the engine: a throwaway project for each operation.

use std::{
    collections::BTreeSet, convert::Infallible, fs, io, path::Path, sync::Arc, time::Duration,
};

use pulumi_driver::{Cli, Error, Options, Report, Stack, Stop};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{
    PROJECT, STACK, Task, late, program,
    secrets::{Secrets, mark_like},
};
use crate::{
    plugins::{Environment, Plugin},
    protocol::{Code, Failure, Operation, Preview, Properties, Reply, State},
};

/// How long an interrupted CLI gets to record the steps that it has begun.
const INTERRUPT_GRACE: Duration = Duration::from_secs(15);
const EXPORT_TIMEOUT: Duration = Duration::from_secs(40);
const DESTRUCTIVE: [&str; 2] = ["replace", "delete"];

/// Runs `up`, or `destroy` if the request has no inputs. Only `destroy` works without the plugin.
pub async fn run(task: &Task<'_>, plugin: Option<&Plugin>) -> Result<Reply, Failure> {
    let (request, settings) = (task.request, &task.pool.settings);
    let render =
        |inputs: &Properties| program::render(&request.token, &inputs.0, &request.setup.config.0);
    let text = request.operation.inputs().map(render).transpose()?;
    let _turn = task
        .in_time("other runs of the CLI", async { Ok(task.pool.cli_runs.acquire().await) })
        .await?;
    let environment = match plugin {
        Some(plugin) => plugin.environment.clone(),
        None => Arc::new(Environment::new(settings, &request.credentials, &request.setup)?),
    };
    let project =
        project(environment.folder(), text.as_deref()).map_err(|error| failed(&error.into()))?;
    let cli = || environment.cli(settings, project.path(), plugin.and_then(Plugin::program));

    let (stop, stopped) = watch::channel(Stop::No);
    let run = Run { task, plugin, folder: project.path(), cli: cli().with_stop(stopped) };
    let (report, verdict) = tokio::select! {
        outcome = run.execute() => match outcome? {
            Ran::Engine(report, verdict) => (report, verdict),
            Ran::Refused(reply) => return Ok(reply),
        },
        never = stop_at(task.change_deadline, &stop) => match never {},
    };
    if text.is_none() && verdict.is_ok() {
        return Ok(Reply::Deleted);
    }
    let state =
        timeout(EXPORT_TIMEOUT, run.state(cli().stack(STACK))).await.unwrap_or(Err(Error::Stopped));
    match (verdict, state) {
        (Ok(()), Ok(state)) if !run.is_recorded(&state) => {
            let missing = io::Error::other("it succeeded without making the resource");
            Err(run.stopped_short(&missing.into(), state))
        }
        (Ok(()), Ok(state)) if request.operation.state().is_some() && is_quiet(&report) => {
            Ok(Reply::Unchanged(state))
        }
        (Ok(()), Ok(state)) => {
            let secrets = Secrets::of(request, Some(&state));
            let warnings = report.warnings.iter().map(|it| secrets.redact(it)).collect();
            Ok(Reply::Applied(State { warnings, ..state }))
        }
        (Err(error), Ok(state)) => Err(run.stopped_short(&error, state)),
        (Err(error), Err(_)) | (Ok(()), Err(error)) => {
            Err(Failure { indeterminate: true, ..run.failure(&error) })
        }
    }
}

struct Run<'a> {
    task: &'a Task<'a>,
    plugin: Option<&'a Plugin>,
    folder: &'a Path,
    cli: Cli,
}

enum Ran {
    Engine(Report, Result<(), Error>),
    Refused(Reply),
}

impl Run<'_> {
    /// An error here means that nothing was changed.
    async fn execute(&self) -> Result<Ran, Failure> {
        let (stack, operation) = (self.cli.stack(STACK), &self.task.request.operation);
        let deploys = operation.inputs().is_some();
        // A source that is gone must not keep the component's parts from being deleted.
        self.name_plugin(deploys)
            .await
            .or_else(|failure| if deploys { Err(failure) } else { Ok(()) })?;
        stack.create(Some("passphrase")).await.map_err(|error| self.failure(&error))?;
        if let Some(state) = operation.state() {
            let checkpoint = state.checkpoint.as_ref().ok_or_else(|| {
                Failure::new(
                    Code::InvalidSpec,
                    "the resource has no checkpoint, so an update would double it",
                )
            })?;
            let renewed = program::with_secrets(checkpoint, &self.task.request.setup.config.0);
            stack
                .import(if deploys { checkpoint } else { &renewed })
                .await
                .map_err(|error| self.failure(&error))?;
            if matches!(operation, Operation::Update { replace_parts: false, .. })
                && let Some(reply) = self.loss(stack, checkpoint).await?
            {
                return Ok(Ran::Refused(reply));
            }
        }
        if matches!(operation, Operation::Preview { .. }) {
            return Ok(Ran::Refused(Reply::Previewed(self.preview(stack).await?)));
        }
        let verb = if deploys {
            pulumi_driver::Operation::Up { plan: None }
        } else {
            pulumi_driver::Operation::Destroy
        };
        let (report, verdict) = stack.run(verb, &Options::default()).await;
        if !deploys && verdict.is_err() && Instant::now() < self.task.change_deadline {
            // Deleting a part that is already gone fails in no standard way. A refresh forgets it.
            let refresh = pulumi_driver::Operation::Refresh { clear_pending_creates: false };
            let _ = stack.run(refresh, &Options::default()).await;
        }
        Ok(Ran::Engine(report, verdict))
    }

    /// Tells the project where its plugin is, unless that is simply the program on `PATH`.
    async fn name_plugin(&self, deploys: bool) -> Result<(), Failure> {
        let Some(plugin) = self.plugin else { return Ok(()) };
        let folder = plugin.source.as_ref().filter(|source| Path::new(source).is_absolute());
        // Any other plugin is named in the checkpoint.
        if !deploys && folder.is_none() {
            return Ok(());
        }
        let catalog = self.task.in_time("the schema", plugin.catalog()).await?;
        let written = if let Some(path) = folder {
            describe(self.folder, &json!({"providers": [{"name": catalog.name, "path": path}]}))
        } else if plugin.program().is_none() || catalog.parameterization.is_some() {
            fs::write(self.folder.join("package.yaml"), catalog.declaration().to_string())
        } else {
            Ok(())
        };
        written.map_err(|error| failed(&error.into()))
    }

    async fn preview(&self, stack: Stack<'_>) -> Result<Preview, Failure> {
        let preview = pulumi_driver::Operation::Preview { save_plan: None };
        let (report, verdict) = stack.run(preview, &Options::default()).await;
        verdict.map_err(|error| self.failure(&error))?;
        let parts = |only_lost: bool| {
            let steps = report.changes.iter().filter(|step| !step.urn.contains("::pulumi:"));
            let steps = steps.filter(|step| !only_lost || DESTRUCTIVE.contains(&step.op.as_str()));
            let names = steps.filter_map(|step| step.urn.rsplit("::").next());
            names.map(String::from).collect::<BTreeSet<_>>().into_iter().collect()
        };
        let (changed, replaces) = (parts(false), parts(true));
        Ok(Preview {
            differs: !is_quiet(&report),
            changed,
            replaces,
            delete_first: true,
            ..Preview::default()
        })
    }

    /// Previews an update, and says what it would destroy.
    async fn loss(&self, stack: Stack<'_>, checkpoint: &Value) -> Result<Option<Reply>, Failure> {
        let preview = pulumi_driver::Operation::Preview { save_plan: None };
        let (report, verdict) = stack.run(preview, &Options::default()).await;
        verdict.map_err(|error| self.failure(&error))?;
        if !DESTRUCTIVE.iter().any(|op| report.counts.get(*op).is_some_and(|&count| count > 0)) {
            return Ok(None);
        }
        // A source plugin's plain resource is replaced like any other.
        if program::find(checkpoint, &self.task.request.token)
            .is_some_and(|it| it["custom"] == true)
        {
            return Ok(Some(Reply::NeedsReplacement { paths: Vec::new(), delete_first: false }));
        }
        let lost = report.changes.iter().filter(|step| DESTRUCTIVE.contains(&step.op.as_str()));
        let names = lost.filter_map(|step| step.urn.rsplit("::").next());
        Ok(Some(Reply::WouldLoseParts(names.map(Into::into).collect())))
    }

    async fn state(&self, stack: Stack<'_>) -> Result<State, Error> {
        let (token, operation) = (&self.task.request.token, &self.task.request.operation);
        let checkpoint = stack.export(false).await?;
        let mut resource = program::find(&checkpoint, token).cloned().unwrap_or_default();
        // Decrypting is slow.
        if program::may_hold_secrets(&resource["outputs"]) {
            resource =
                program::find(&stack.export(true).await?, token).cloned().unwrap_or_default();
        }
        let inputs = operation
            .inputs()
            .or(operation.state().map(|it| &it.inputs))
            .cloned()
            .unwrap_or_default();
        let mut outputs =
            program::decrypted(&resource["outputs"]).as_object().cloned().unwrap_or_default();
        mark_like(&inputs.0, &mut outputs);
        // Teardown must not wait for a schema, and its outputs were marked when they were made.
        if let Some(plugin) = self.plugin.filter(|_| operation.inputs().is_some())
            && let Ok(catalog) = plugin.catalog().await
            && let Some(schema) = catalog.resources.get(token)
        {
            catalog.mark_secrets(&schema.properties, &mut outputs);
        }
        let id = resource["id"].as_str().map_or_else(|| program::urn(token), str::to_owned);
        Ok(State {
            id,
            inputs,
            outputs: Properties(outputs),
            checkpoint: Some(checkpoint),
            ..State::default()
        })
    }

    fn is_recorded(&self, state: &State) -> bool {
        let token = &self.task.request.token;
        state.checkpoint.as_ref().and_then(|it| program::find(it, token)).is_some()
    }

    fn stopped_short(&self, error: &Error, mut state: State) -> Failure {
        let checkpoint = state.checkpoint.as_ref().unwrap_or(&Value::Null);
        let indeterminate = program::has_pending(checkpoint) || matches!(error, Error::Killed(_));
        let is_ours = |resource: &Value| {
            !resource["type"].as_str().unwrap_or_default().starts_with("pulumi:")
        };
        let exists = program::resources(checkpoint).iter().any(is_ours);
        let operation = &self.task.request.operation;
        if let (None, Some(recorded)) = (operation.inputs(), operation.state()) {
            state.outputs = recorded.outputs.clone();
        }
        let partial = (exists || operation.state().is_some())
            .then(|| State { incomplete: true, ..state }.into());
        Failure { partial, indeterminate, ..self.failure(error) }
    }

    fn failure(&self, error: &Error) -> Failure {
        match error {
            Error::Stopped => Failure {
                code: Code::EngineFailed,
                ..late("the CLI", self.task.request.change_timeout())
            },
            error => failed(error),
        }
    }
}

fn failed(error: &Error) -> Failure {
    Failure::new(Code::EngineFailed, error.to_string())
}

fn is_quiet(report: &Report) -> bool {
    report.counts.iter().all(|(op, &count)| op == "same" || count == 0)
}

fn project(parent: &Path, program: Option<&str>) -> io::Result<TempDir> {
    let folder = TempDir::with_prefix_in("project-", parent)?;
    describe(folder.path(), &json!({}))?;
    // The program has a file of its own, since the CLI rewrites the project's.
    fs::write(folder.path().join("Main.yaml"), program.unwrap_or("resources: {}"))?;
    Ok(folder)
}

fn describe(folder: &Path, plugins: &Value) -> io::Result<()> {
    let project = json!({"name": PROJECT, "runtime": "yaml", "plugins": plugins});
    fs::write(folder.join("Pulumi.yaml"), project.to_string())
}

async fn stop_at(deadline: Instant, stop: &watch::Sender<Stop>) -> Infallible {
    sleep_until(deadline).await;
    stop.send_replace(Stop::Interrupt);
    sleep(INTERRUPT_GRACE).await;
    stop.send_replace(Stop::Kill);
    std::future::pending().await
}
