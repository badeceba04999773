//! One package with one set of credentials, ready for use.

use std::{
    env,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use pulumi_driver::{Cli, provider::Provider};
use tokio::{sync::OnceCell, time::Instant};
use tokio_util::task::TaskTracker;

use super::{Catalog, Environment, Settings, registry, resolve::resolve};
use crate::protocol::{Code, Credentials, Failure, Properties, Setup};

/// How long a call that worked vouches for its process.
const PROOF_LIFE: Duration = Duration::from_mins(1);

/// Dropping it stops its process.
pub struct Plugin {
    pub environment: Arc<Environment>,
    /// The folder or repository of a plugin that needs a language host.
    pub source: Option<String>,
    settings: Arc<Settings>,
    name: String,
    config: Properties,
    program: Option<PathBuf>,
    provider: Option<Provider>,
    catalog: OnceCell<Result<Catalog, Failure>>,
    configured: OnceCell<Result<(), Failure>>,
    retired: AtomicBool,
    suspect: AtomicBool,
    last_worked: Mutex<Option<Instant>>,
    stopping: TaskTracker,
}

impl Plugin {
    pub(super) async fn load(
        settings: Arc<Settings>,
        package: &str,
        credentials: &Credentials,
        setup: Setup,
        stopping: TaskTracker,
    ) -> Result<Self, Failure> {
        let environment = Arc::new(Environment::new(&settings, credentials, &setup)?);
        let resolved = resolve(&settings, package, credentials, &setup.origin).await?;
        let failed =
            |error| Failure::new(Code::PluginFailed, format!("{}: {error}", resolved.name));
        let mut provider = None;
        if let Some(program) = &resolved.program {
            let launched = Provider::launch(program, environment.folder(), &environment.variables);
            let launched = provider.insert(launched.await.map_err(failed)?);
            if let Some(parameter) = resolved.parameter {
                launched.parameterize(parameter).await.map_err(failed)?;
            }
            tracing::info!(plugin = resolved.name, "started");
        }
        Ok(Self {
            environment,
            source: resolved.source,
            settings,
            name: resolved.name,
            config: setup.config,
            program: resolved.program,
            provider,
            catalog: OnceCell::new_with(resolved.catalog.map(Ok)),
            configured: OnceCell::new(),
            retired: AtomicBool::new(false),
            suspect: AtomicBool::new(false),
            last_worked: Mutex::new(None),
            stopping,
        })
    }

    /// The program, unless the plugin needs a language host and so the CLI.
    pub fn program(&self) -> Option<&Path> {
        self.program.as_deref()
    }

    pub async fn catalog(&self) -> Result<&Catalog, Failure> {
        self.settled(self.catalog.get_or_init(|| self.fetch_catalog()).await)
    }

    /// The whole schema, which is too large to keep.
    pub async fn document(&self) -> Result<Bytes, Failure> {
        let known = self.catalog.get().and_then(|it| it.as_ref().ok());
        if let Some(url) = known.and_then(|catalog| catalog.schema_url.as_deref()) {
            return registry::schema(url).await.map(Into::into).map_err(|it| no_schema(&it));
        }
        if let Some(provider) = &self.provider {
            return provider.schema().await.map_err(|error| no_schema(&error));
        }
        let cli = self.environment.cli(&self.settings, self.environment.folder(), None);
        let schema = cli.package_schema(self.source.as_deref().unwrap_or_default()).await;
        schema.map(Into::into).map_err(|error| no_schema(&error))
    }

    async fn fetch_catalog(&self) -> Result<Catalog, Failure> {
        let mut catalog = Catalog::parse(self.document().await?).await?;
        let Some(provider) = &self.provider else { return Ok(catalog) };
        if catalog.version.is_empty() {
            catalog.version = provider.version().await.map_err(|error| no_schema(&error))?;
        }
        catalog.version = catalog.version.trim_start_matches('v').into();
        Ok(catalog)
    }

    /// The provider, configured. That is put off until now, as a schema needs no credentials.
    pub async fn provider(&self) -> Result<&Provider, Failure> {
        let provider = self.provider.as_ref().ok_or_else(|| {
            let message = "a source plugin needs the checkpoint of its resource, and there is none";
            Failure::new(Code::InvalidSpec, message)
        })?;
        let configure = || async {
            let refused =
                if self.config.0.is_empty() { Code::PluginFailed } else { Code::InvalidConfig };
            let (code, cause) = match provider.configure(&self.name, &self.config.0).await {
                Ok(complaints) if complaints.is_empty() => return Ok(()),
                Ok(complaints) => (refused, complaints.join("; ")),
                Err(error) => (Code::PluginFailed, error.to_string()),
            };
            Err(Failure::new(code, format!("cannot configure {}: {cause}", self.name)))
        };
        self.settled(self.configured.get_or_init(configure).await).map(|()| provider)
    }

    /// Start-up is tried once per process. After a failure, the next call gets a new one.
    fn settled<'a, T>(&self, outcome: &'a Result<T, Failure>) -> Result<&'a T, Failure> {
        outcome.as_ref().map_err(Clone::clone).inspect_err(|_| self.retire())
    }

    /// Notes that the provider has reached its service.
    pub fn worked(&self) {
        *self.last_worked.lock() = Some(Instant::now());
        self.suspect.store(false, Ordering::Relaxed);
    }

    /// Notes an error from the provider. Some remember for life that their service was unreachable
    /// at start-up, or that a token has expired, so a process that only fails is suspect.
    pub fn failed(&self) {
        if self.last_worked.lock().is_none_or(|when| when.elapsed() > PROOF_LIFE) {
            self.suspect.store(true, Ordering::Relaxed);
        }
    }

    pub(super) fn is_suspect(&self) -> bool {
        self.suspect.load(Ordering::Relaxed)
    }

    /// Gives it no new calls. Those under way finish.
    pub fn retire(&self) {
        self.retired.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_usable(&self) -> bool {
        !self.retired.load(Ordering::Relaxed)
            && self.provider.as_ref().is_none_or(Provider::is_alive)
    }
}

fn no_schema(cause: &dyn std::fmt::Display) -> Failure {
    Failure::new(Code::SchemaFetchFailed, format!("cannot get the schema: {cause}"))
}

impl Drop for Plugin {
    fn drop(&mut self) {
        let runtime = tokio::runtime::Handle::try_current();
        if let (Some(provider), Ok(runtime)) = (self.provider.take(), runtime) {
            let (environment, name) = (self.environment.clone(), std::mem::take(&mut self.name));
            let stop = async move {
                provider.stop().await;
                drop(environment);
                tracing::info!(plugin = name, "stopped");
            };
            self.stopping.spawn_on(stop, &runtime);
        }
    }
}

impl Environment {
    /// The CLI in `folder`, which is also its backend. It prefers `program` to any other version.
    pub fn cli(&self, settings: &Settings, folder: &Path, program: Option<&Path>) -> Cli {
        self.link_plugins(settings);
        let mut variables = self.variables.clone();
        let mut set = |name: &str, value: &str| variables.insert(name.into(), value.into());
        set("PULUMI_BACKEND_URL", "file://.");
        set("PULUMI_CONFIG_PASSPHRASE", "");
        set("PULUMI_CONFIG_PASSPHRASE_FILE", "");
        if let Some(first) = program.and_then(Path::parent) {
            set("PATH", &format!("{}:{}", first.display(), env::var("PATH").unwrap_or_default()));
            set("PULUMI_IGNORE_AMBIENT_PLUGINS", "false");
        }
        Cli::new(folder, variables).with_program(&settings.pulumi)
    }
}
