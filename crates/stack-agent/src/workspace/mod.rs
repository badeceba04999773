//! Carries out one run: source, dependencies, config, then the operation.

mod dependencies;
mod diff;
mod dotenv;
mod inputs;
mod location;
mod log;
mod overlay;
mod plans;
mod recovery;
mod settings;

use std::collections::BTreeMap;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use dependencies::Dependencies;
use log::{Log, Print};
use plans::{Basis, Plans};
use pulumi_driver::{Cli, Error, Project, Report, Stack, Stop, Version};
use secret_redactor::Redactor;
use settings::{Applied, Configured, Wanted};
use tempfile::NamedTempFile;
use tokio::sync::watch;
use tokio::task::block_in_place;

use crate::protocol::{
    DeadRun, Failure, Location, MAX_OUTPUT_BYTES, Operation, Outcome, Output, Phase, ProjectInfo,
    Reason, RunRequest, Secret, StackSettings, bounded,
};
use crate::source::Layout;

/// Older CLIs mishandle a resource that a failed run deleted to replace it.
const SAFE_REPLACEMENTS: Version = Version::new(3, 131, 0);

/// A request, and what the agent adds to it.
pub(crate) struct Job {
    pub request: RunRequest,
    /// Those that the request names, and the agent's own.
    pub dead_runs: Vec<DeadRun>,
    pub stop: watch::Receiver<Stop>,
    pub enter: Box<dyn Fn(Phase) + Send + Sync>,
    pub print: Print,
}

/// A workspace, and what has been done to it so far.
pub(crate) struct Workspace {
    layout: Layout,
    env_file: Option<PathBuf>,
    settings_dir: PathBuf,
    settings_backup: PathBuf,
    version: Option<Version>,
    /// The project's folder and source when its dependencies were installed.
    installed: Option<(PathBuf, Option<String>)>,
    dependencies: Dependencies,
    applied: BTreeMap<String, Applied>,
    /// The identity of the stack whose last write was an up that succeeded here. It has no pending
    /// creates, so the next up need not look for any.
    settled: Option<Secret>,
    plans: Plans,
}

/// The tools of one run.
struct Session<'a> {
    job: &'a Job,
    cli: Cli,
    /// The same, with no output.
    quiet: Cli,
    log: Arc<Log>,
}

impl Workspace {
    /// Starts cold: of what an earlier agent left in `state_dir`, only plans can be verified.
    pub fn open(layout: Layout, env_file: Option<PathBuf>, state_dir: &Path) -> io::Result<Self> {
        let settings_dir = state_dir.join("settings");
        let _ = fs::remove_dir_all(&settings_dir);
        fs::create_dir_all(&settings_dir)?;
        Ok(Self {
            layout,
            env_file,
            settings_dir,
            settings_backup: state_dir.join("checked-in.v1"),
            version: None,
            installed: None,
            dependencies: Dependencies::default(),
            applied: BTreeMap::new(),
            settled: None,
            plans: Plans::open(state_dir.join("plans.v1"))?,
        })
    }

    /// Does the job, noting in `outcome` what it learns on the way.
    pub async fn run(&mut self, job: &Job, outcome: &mut Outcome) -> Result<(), Failure> {
        let RunRequest { setup, stack, operation, .. } = &job.request;
        overlay::recover(&self.settings_backup).map_err(Failure::internal("restore settings"))?;
        let (dir, project) = self.fetch(job).await?;
        if self.layout.is_bare() && matches!(operation, Operation::Up { .. }) {
            let why = "the workspace holds no program, so an up would delete every resource";
            return Err(Failure::new(Reason::SourceInvalid, why));
        }
        outcome.project =
            Some(ProjectInfo { name: project.name.clone(), runtime: project.runtime.clone() });

        (job.enter)(Phase::Initializing);
        let mut redactor = Redactor::default();
        let variables = inputs::environment(setup, self.env_file.as_deref(), &mut redactor)?;
        let unlisted = StackSettings { name: stack.clone(), ..StackSettings::default() };
        let stacks = match operation {
            Operation::Prepare => setup.stacks.iter().collect(),
            _ => {
                vec![setup.stacks.iter().rfind(|listed| listed.name == *stack).unwrap_or(&unlisted)]
            }
        };
        let prepares = matches!(operation, Operation::Prepare);
        let may_defer = matches!(operation, Operation::Prepare | Operation::Up { plan: None });
        let backup = Some(self.settings_backup.clone()).filter(|_| !self.layout.is_local());
        let mut wanted = Vec::new();
        for stack in stacks {
            // Without a name, the CLI would use whichever stack was selected last.
            if stack.name.is_empty() {
                return Err(Failure::new(Reason::InitializationFailed, "a stack has no name"));
            }
            let read = |item| inputs::setting(item, &variables, &mut redactor);
            let mut config: Vec<_> = stack.config.iter().map(read).collect();
            // Without a program nothing uses it, and it was read only to be masked.
            if self.layout.is_bare() {
                config.clear();
            }
            let mut config = config.into_iter().collect::<Result<Vec<_>, _>>()?;
            // A whole value would overwrite what a path has set within it.
            config.sort_by_key(|setting| setting.path);
            let backup = backup.as_deref();
            wanted.push(Wanted { stack, config, variables: &variables, may_defer, backup });
        }
        let session = Session::new(job, &dir, &variables, redactor);

        (job.enter)(Phase::Installing);
        let version = self.install(&session, dir, &project).await;
        let version = version.map_err(session.blame(Reason::InstallationFailed))?;
        outcome.pulumi_version = Some(version.to_string());
        if version < SAFE_REPLACEMENTS {
            outcome.warnings.push(format!(
                "Pulumi {version} may not recover from a failed replacement; use {SAFE_REPLACEMENTS} or later"
            ));
        }

        (job.enter)(Phase::Initializing);
        self.applied
            .retain(|name, _| name == stack || setup.stacks.iter().any(|s| s.name == *name));
        for wanted in &wanted {
            let name = &wanted.stack.name;
            let (handle, last) = (session.cli.stack(name), self.applied.remove(name));
            let untouched = if prepares { last.clone() } else { None };
            let configured =
                settings::apply(handle, wanted, last, &project, &version, &self.settings_dir);
            let configured =
                configured.await.map_err(session.blame(Reason::InitializationFailed))?;
            let Configured { applied, inline, .. } = &configured;
            outcome.locations.insert(name.clone(), session.locate(&project, applied, &variables));
            // An up that fails may not have set its config, so the next run then starts afresh.
            let on_disk = if inline.is_empty() { Some(applied.clone()) } else { untouched };
            self.applied.extend(on_disk.map(|on_disk| (name.clone(), on_disk)));
            if !prepares {
                return self.operate(&session, &configured, outcome).await;
            }
        }
        Ok(())
    }

    async fn fetch(&mut self, job: &Job) -> Result<(PathBuf, Project), Failure> {
        let mut is_installed = false;
        if let Some(source) = job.request.setup.source.as_ref().filter(|it| !self.layout.holds(it))
        {
            let carry_over = |fetched: Option<(&Path, &Path)>| {
                self.installed = None;
                let Some((new, dir)) = fetched else {
                    self.dependencies = Dependencies::Unknown;
                    return;
                };
                let old = &self.layout.files;
                is_installed = block_in_place(|| self.dependencies.carry_over(old, new, dir));
            };
            let mut stop = job.stop.clone();
            tokio::select! {
                provided = self.layout.provide(source, carry_over) => provided?,
                _ = stop.wait_for(|stop| *stop != Stop::No) => {
                    return Err(Failure::new(Reason::Interrupted, "the fetch was stopped"));
                }
            }
        }
        let link = &self.layout.workspace;
        let dir = link.canonicalize().map_err(|error| {
            let dir = link.read_link().unwrap_or_else(|_| link.clone());
            Failure::new(
                Reason::SourceUnavailable,
                format!("cannot open {}: {error}", dir.display()),
            )
        })?;
        if is_installed {
            tracing::info!("kept the dependencies, since their manifests are unchanged");
            self.installed = Some((dir.clone(), self.layout.current()));
        }
        let project = Project::load(&dir);
        Ok((dir, project.map_err(|error| Failure::new(Reason::SourceInvalid, error.to_string()))?))
    }

    async fn install(
        &mut self,
        session: &Session<'_>,
        dir: PathBuf,
        project: &Project,
    ) -> Result<Version, Error> {
        let version = match &self.version {
            Some(version) => version.clone(),
            None => self.version.insert(session.cli.version().await?).clone(),
        };
        let current = Some((dir, self.layout.current()));
        if self.installed != current && project.needs_install() && !self.layout.is_bare() {
            session.cli.install().await?;
            block_in_place(|| self.dependencies.note_install(&self.layout.files));
        }
        self.installed = current;
        Ok(version)
    }

    async fn operate(
        &mut self,
        session: &Session<'_>,
        configured: &Configured,
        outcome: &mut Outcome,
    ) -> Result<(), Failure> {
        use pulumi_driver::Operation as Engine;

        let (request, settings) = (&session.job.request, &configured.applied);
        let events = NamedTempFile::with_prefix("pulumi-events-");
        let events = events.map_err(Failure::internal("make a file"))?;
        let stack =
            configured.bind(session.cli.stack(&request.stack)).with_event_log(events.path());
        let quiet = configured.bind(session.quiet.stack(&request.stack));
        let blame = session.blame(Reason::UpdateFailed);
        let basis = Basis { source: self.layout.current(), config: settings.config() };
        let plan = match &request.operation {
            Operation::Up { plan: Some(id) } => {
                block_in_place(|| self.plans.restore(id, request.plan_copy.as_ref(), &basis))?;
                Some(self.plans.draft())
            }
            Operation::Preview { save_plan: true } => Some(self.plans.draft()),
            _ => None,
        };
        let operation = match request.operation {
            Operation::Prepare => return Ok(()),
            Operation::ReadOutputs => {
                return read_outputs(stack, &Report::default(), outcome).await.map_err(blame);
            }
            Operation::Up { .. } => Engine::Up { plan: plan.as_deref() },
            Operation::Preview { .. } => Engine::Preview { save_plan: plan.as_deref() },
            Operation::Refresh => Engine::Refresh { clear_pending_creates: false },
            Operation::DetectDrift => Engine::PreviewRefresh,
            Operation::Destroy { .. } => {
                if request.recovery.deployed && stack.is_unused().await.map_err(&blame)? {
                    return Err(lost_state());
                }
                Engine::Destroy
            }
        };
        // A diff's plain property may hold what is a secret elsewhere, and a destroy empties the state.
        let learns_first = matches!(operation, Engine::Preview { .. } | Engine::Destroy);
        let learned = if learns_first { session.log.learn_secrets(quiet).await } else { Ok(()) };
        (session.job.enter)(Phase::Running);
        let identity = outcome.locations.get(&request.stack).map(|it| it.identity.clone());
        let settled = self.settled == identity && request.recovery.dead_runs.is_empty();
        if !matches!(operation, Engine::Preview { .. } | Engine::PreviewRefresh) {
            self.settled = None;
        }
        let verdict = async {
            let looks = matches!(operation, Engine::Up { .. }) && !settled;
            if looks && !recovery::settle_creates(session.job, stack, outcome).await? {
                return Ok(None);
            }
            recovery::operate(session.job, stack, operation, outcome).await.map(Some)
        };
        let verdict = session.guard_secrets(quiet, Box::pin(verdict)).await;
        session.scrub(outcome);
        if matches!(verdict, Err(Error::StackNotFound(_))) {
            self.applied.remove(&request.stack);
        }
        let report = verdict.map_err(&blame)?.ok_or_else(|| pending_creates(outcome))?;
        match &request.operation {
            Operation::Up { plan } => {
                self.settled = identity;
                self.plans.discard(plan.as_deref().unwrap_or_default());
                self.applied.insert(request.stack.clone(), settings.clone());
                read_outputs(stack, &report, outcome).await.map_err(blame)?;
            }
            Operation::Preview { save_plan } => {
                if outcome.changed() > 0 {
                    learned.map_err(blame)?;
                    session.write_diff(events.as_file(), outcome)?;
                }
                if *save_plan {
                    block_in_place(|| self.plans.keep_draft(&basis, outcome))
                        .map_err(Failure::internal("keep the plan"))?;
                }
            }
            Operation::Destroy { remove: true } => {
                self.applied.remove(&request.stack);
                stack.remove().await.map_err(blame)?;
            }
            _ => {}
        }
        Ok(())
    }
}

/// A workspace that starts again creates its stack if the backend has lost it.
fn lost_state() -> Failure {
    let message = "the stack is new and empty, so the state of what was deployed is lost and its \
        resources may still exist. Restore the state, or set destroyOnFinalize to false";
    Failure::new(Reason::UpdateFailed, message)
}

fn pending_creates(outcome: &Outcome) -> Failure {
    let message = format!(
        "the creation of {} was interrupted, so it may exist, and is not made again. If it exists, \
         run `pulumi refresh --import-pending-creates URN --import-pending-creates ID`. If not, set \
         clearPendingCreates",
        outcome.pending_creates.join(", ")
    );
    let resource = outcome.pending_creates.first().cloned();
    Failure { resource, ..Failure::new(Reason::PendingCreates, message) }
}

async fn read_outputs(stack: Stack<'_>, up: &Report, outcome: &mut Outcome) -> Result<(), Error> {
    match stack.outputs(MAX_OUTPUT_BYTES, up).await {
        Err(error @ (Error::OutputsTooLarge(_) | Error::TooDeep)) => {
            outcome.warnings.push(error.to_string());
        }
        outputs => {
            let outputs = outputs?
                .into_iter()
                .map(|(name, out)| (name, Output { value: out.value, secret: out.secret }));
            outcome.outputs = Some(outputs.collect());
        }
    }
    Ok(())
}

impl<'a> Session<'a> {
    fn new(
        job: &'a Job,
        dir: &Path,
        variables: &BTreeMap<String, String>,
        redactor: Redactor,
    ) -> Self {
        let log = Arc::new(Log::new(redactor, job.print.clone()));
        let (output, messages) = (log.clone(), log.clone());
        let quiet = || Cli::new(dir, variables.clone()).with_stop(job.stop.clone());
        let cli = quiet()
            .with_log_level(job.request.setup.log_level)
            .with_output(move |line| output.write(line))
            .with_message_notice(move || messages.expect_message());
        Self { job, cli, quiet: quiet(), log }
    }

    /// Awaits an operation on `stack`, and learns the secrets that its output or its error may quote.
    async fn guard_secrets<T>(
        &self,
        stack: Stack<'_>,
        operation: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let verdict = tokio::select! {
            verdict = operation => verdict,
            never = self.log.keep_flowing(stack) => match never {},
        };
        let has_failed = matches!(verdict, Err(Error::Failed { .. }));
        let is_unchecked =
            (has_failed || self.log.has_messages()) && self.log.learn_secrets(stack).await.is_err();
        // What cannot be read, an operation that failed could not read either.
        if is_unchecked && matches!(verdict, Ok(_) | Err(Error::Stopped | Error::Killed(_))) {
            self.log.withhold();
        }
        verdict
    }

    fn write_diff(&self, events: &fs::File, outcome: &mut Outcome) -> Result<(), Failure> {
        let (redact, print) = (|it: &str| self.log.redact(it), |it: &str| self.log.write(it));
        block_in_place(|| diff::record(BufReader::new(events), &redact, &print, outcome))
            .map_err(Failure::internal("read the preview's changes"))
    }

    fn locate(
        &self,
        project: &Project,
        applied: &Applied,
        variables: &BTreeMap<String, String>,
    ) -> Location {
        let variable = |name: &str| inputs::variable(variables, name);
        let is_secret = |text: &str| self.log.redact(text) != text;
        let found = location::locate(project, &applied.full_name, variable, is_secret);
        Location { environments: applied.environments(), ..found }
    }

    /// Redacts and bounds the texts that a program or a provider had a say in.
    fn scrub(&self, outcome: &mut Outcome) {
        let urns = outcome.changes.iter_mut().map(|change| &mut change.urn);
        let texts = urns.chain(&mut outcome.permalink).chain(&mut outcome.pending_creates);
        for text in texts.chain(&mut outcome.warnings) {
            *text = bounded(&self.log.redact(text));
        }
    }

    /// For `map_err`: the redacted failure, with `otherwise` as its reason if none fits better.
    fn blame(&self, otherwise: Reason) -> impl Fn(Error) -> Failure {
        move |error| {
            let (reason, resource) = match &error {
                Error::Spawn(_) => (Reason::InstallationFailed, None),
                Error::Stopped | Error::Killed(_) => (Reason::Interrupted, None),
                Error::StackNotFound(_) => (Reason::StackNotFound, None),
                Error::Locked { .. } => (Reason::UpdateConflict, None),
                Error::InvalidAccessToken(_) => (Reason::InvalidAccessToken, None),
                Error::VersionTooLow { .. } => (Reason::PulumiVersionTooLow, None),
                Error::Failed { resource, .. } => (otherwise, resource.as_deref()),
                _ => (otherwise, None),
            };
            let resource = resource.map(|urn| bounded(&self.log.redact(urn)));
            Failure { resource, ..Failure::new(reason, self.log.redact(&error.to_string())) }
        }
    }
}
