//! Describes a controller's binary, and reads its command line.

use std::{ffi::OsString, io::Write, process::ExitCode};

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, parser::ValueSource};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use crate::{
    Error, Shell,
    error::{BoxError, Chain},
    flags::{CommonFlags, FeatureGates, go_spellings, normalize},
    process,
    telemetry::Telemetry,
};

const BAD_CONFIGURATION: u8 = 2;

/// A controller's binary: its name, its defaults, and the upstream flags that it only tolerates.
///
/// [`run`](Self::run) is the whole of `main`. See the [crate documentation](crate) for an example.
#[derive(Debug, Clone)]
#[must_use]
pub struct Operator {
    name: &'static str,
    version: &'static str,
    about: &'static str,
    defaults: Vec<(&'static str, String)>,
    gates: FeatureGates,
    ignored: Vec<(Arg, &'static str)>,
    crds: fn() -> Vec<CustomResourceDefinition>,
}

/// For a controller that has no flags of its own.
#[derive(Debug, Clone, Copy, Args)]
#[non_exhaustive]
pub struct NoFlags {}

impl Operator {
    /// Describes the binary `<name>-controller`. Probes and metrics are off, and the Lease is called `name`, until
    /// [`default_value`](Self::default_value) says otherwise.
    pub fn new(name: &'static str, version: &'static str) -> Self {
        let defaults = vec![("leader-election-id", name.to_owned())];
        Self {
            name,
            version,
            about: "",
            defaults,
            gates: FeatureGates::default(),
            ignored: Vec::new(),
            crds: Vec::new,
        }
        .ignored_flag("zap-stacktrace-level", "errors carry their causes, not stack traces")
    }

    /// Sets the first line of `--help`.
    pub fn about(mut self, about: &'static str) -> Self {
        self.about = about;
        self
    }

    /// Changes the default of a common flag, named without its dashes: `leader-election-id`, `metrics-bind-address`,
    /// `client-qps` and so on. The value is spelled as on the command line. An unknown flag fails every start.
    pub fn default_value(mut self, flag: &'static str, value: impl Into<String>) -> Self {
        self.defaults.push((flag, value.into()));
        self
    }

    /// Declares a gate for `--feature-gates`, to be read with [`Shell::feature_enabled`]. Undeclared gates are refused.
    pub fn feature_gate(mut self, name: &'static str, default: bool) -> Self {
        self.gates.declare(name, default);
        self
    }

    /// Accepts an upstream flag that takes a value and means nothing here. Passing it logs one line, with `why`.
    pub fn ignored_flag(mut self, flag: &'static str, why: &'static str) -> Self {
        self.ignored
            .push((Arg::new(flag).long(flag).action(ArgAction::Set).value_name("VALUE"), why));
        self
    }

    /// Like [`ignored_flag`](Self::ignored_flag), for a boolean flag.
    pub fn ignored_switch(mut self, flag: &'static str, why: &'static str) -> Self {
        self.ignored.push((Arg::new(flag).long(flag).action(ArgAction::SetTrue), why));
        self
    }

    /// Sets what the `crds` subcommand prints.
    pub fn crds(mut self, crds: fn() -> Vec<CustomResourceDefinition>) -> Self {
        self.crds = crds;
        self
    }

    /// Runs the process: reads the command line, sets up the runtime, logs, traces, client, probes and elections, and
    /// calls `body` with the controller's own flags `F`.
    ///
    /// # Shutdown
    /// SIGTERM or SIGINT resolves [`Shell::shutdown_requested`], after which `body` should return. The Leases are
    /// renewed until it has and every [`Worker`](crate::Worker) has drained, and are then released. The wait ends early
    /// after `--graceful-shutdown-timeout` or a second signal. A replica that has never been ready and runs no worker
    /// has nothing to finish, so its `body` is dropped at once. If `body` returns first, the same shutdown follows.
    ///
    /// # Exit codes
    /// 0 after a clean shutdown; 2 for bad configuration; 1 if `body` fails or panics, or the wait ended early.
    pub fn run<F, Body, E>(self, body: impl FnOnce(Shell, F) -> Body) -> ExitCode
    where
        F: Args,
        Body: Future<Output = Result<(), E>>,
        E: Into<BoxError>,
    {
        self.try_run(body).unwrap_or_else(|error| match error.downcast_ref() {
            Some(Error::Usage(usage)) => {
                let _ = usage.print();
                if usage.use_stderr() { BAD_CONFIGURATION.into() } else { ExitCode::SUCCESS }
            }
            ours => {
                let _ = writeln!(std::io::stderr(), "error: {}", Chain(&*error));
                if ours.is_some() { BAD_CONFIGURATION.into() } else { ExitCode::FAILURE }
            }
        })
    }

    /// Starts a shell inside the caller's runtime, as a test needs. `arguments` leaves out the program's name.
    /// Logs, traces and signals are left alone; end it with [`Shell::stop`].
    ///
    /// # Errors
    /// On bad configuration. The API server need not be reachable yet.
    pub async fn start<F: Args>(
        &self,
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Result<(Shell, F), Error> {
        let matches = self.parse::<F>(arguments.into_iter().map(Into::into))?;
        let own = F::from_arg_matches(&matches)?;
        Ok((self.start_shell(&matches, &CommonFlags::from_arg_matches(&matches)?).await?, own))
    }

    fn try_run<F, Body, E>(&self, body: impl FnOnce(Shell, F) -> Body) -> Result<ExitCode, BoxError>
    where
        F: Args,
        Body: Future<Output = Result<(), E>>,
        E: Into<BoxError>,
    {
        let matches = self.parse::<F>(std::env::args_os().skip(1))?;
        if matches.subcommand().is_some() {
            return self.print_crds().map(|()| ExitCode::SUCCESS);
        }
        let common = CommonFlags::from_arg_matches(&matches).map_err(Error::Usage)?;
        let own = F::from_arg_matches(&matches).map_err(Error::Usage)?;

        let runtime = process::runtime()?;
        let telemetry = runtime
            .block_on(async { Telemetry::install(&common.logs, self.name, self.version) })?;
        let code = runtime.block_on(async {
            let signals = process::Signals::listen()?;
            let shell = self.start_shell(&matches, &common).await?;
            let body = body(shell.clone(), own);
            Ok(process::supervise(&shell, signals, common.graceful_shutdown_timeout, body).await)
        });
        drop(telemetry);
        runtime.shutdown_background();
        code
    }

    async fn start_shell(&self, matches: &ArgMatches, flags: &CommonFlags) -> Result<Shell, Error> {
        for (flag, why) in &self.ignored {
            let flag = flag.get_id().as_str();
            if matches.value_source(flag).is_some_and(|source| source != ValueSource::DefaultValue)
            {
                tracing::info!("--{flag} is accepted but has no meaning here: {why}");
            }
        }
        Shell::start(self.name, self.version, flags, self.gates.with(&flags.feature_gates)?).await
    }

    fn parse<F: Args>(
        &self,
        arguments: impl Iterator<Item = OsString>,
    ) -> Result<ArgMatches, Error> {
        let command = self.command::<F>()?;
        let arguments = normalize(&command, arguments);
        Ok(command.no_binary_name(true).try_get_matches_from(arguments)?)
    }

    fn command<F: Args>(&self) -> Result<Command, Error> {
        let ignored = self.ignored.iter().map(|(flag, why)| {
            flag.clone()
                .help(format!("Ignored: {why}"))
                .help_heading("Accepted from upstream")
                .hide_short_help(true)
        });
        let gates = format!(
            "Optional features, as Name=true,Other=false [defaults: {}]",
            self.gates.describe()
        );
        let mut command = CommonFlags::augment_args(F::augment_args(Command::new(format!(
            "{}-controller",
            self.name
        ))))
        .version(self.version)
        .about(self.about)
        .long_about(None)
        .args_override_self(true)
        .args(ignored)
        .mut_arg("feature_gates", |flag| flag.help(gates))
        .disable_help_subcommand(true)
        .subcommand_negates_reqs(true)
        .subcommand(Command::new("crds").about("Print the CustomResourceDefinitions as YAML"));
        for (flag, value) in &self.defaults {
            let known = command
                .get_arguments()
                .find(|arg| arg.get_long() == Some(flag))
                .map(|arg| arg.get_id().clone());
            let id = known.ok_or_else(|| Error::Flag {
                flag,
                problem: "has a default, but is no flag".into(),
            })?;
            command = command.mut_arg(id, |arg| arg.default_value(value.clone()));
        }
        Ok(command.mut_args(go_spellings))
    }

    fn print_crds(&self) -> Result<(), BoxError> {
        let mut text = String::new();
        for crd in (self.crds)() {
            text.push_str("---\n");
            text.push_str(&serde_saphyr::to_string(&crd)?);
        }
        match std::io::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[derive(Debug, Args)]
    struct Own {
        #[arg(long)]
        allow_deletion: bool,
        #[arg(long, default_value_t = true)]
        tidy: bool,
        #[arg(long)]
        note: Option<String>,
    }

    fn parse(line: &str) -> Result<(CommonFlags, Own), Error> {
        let operator = Operator::new("sample", "1")
            .default_value("metrics-bind-address", ":8078")
            .default_value("metrics-secure", "true")
            .ignored_flag("pprof-bind-address", "no profiler")
            .ignored_switch("enable-http2", "HTTP/1.1 only");
        let matches = operator.parse::<Own>(line.split_whitespace().map(Into::into))?;
        Ok((CommonFlags::from_arg_matches(&matches)?, Own::from_arg_matches(&matches)?))
    }

    #[test]
    fn a_controller_sets_its_own_defaults() {
        let (common, own) = parse("").unwrap();
        assert_eq!(common.serving.metrics_bind_address.to_string(), ":8078");
        assert_eq!(common.election.leader_election_id, "sample");
        assert!(
            common.serving.metrics_secure
                && own.tidy
                && !own.allow_deletion
                && !common.election.leader_elect
        );
        let misspelt = Operator::new("sample", "1").default_value("metric-bind-address", "0");
        assert!(matches!(
            misspelt.command::<NoFlags>(),
            Err(Error::Flag { flag: "metric-bind-address", .. })
        ));
    }

    #[test]
    fn go_spellings_work_for_common_and_own_flags() {
        let (common, own) = parse(
            "-leader-elect -allow-deletion=T --tidy=false --metrics-secure=0 -metrics-bind-address 0 --client-qps -1 \
             --note -tidy --kube-api-timeout=1s -kube-api-timeout 1m30s --zap-devel=false --zap-log-level 2 \
             --feature-gates A=true --feature-gates=B=false --enable-http2 -pprof-bind-address :6060",
        )
        .unwrap();
        assert!(
            common.election.leader_elect
                && own.allow_deletion
                && !own.tidy
                && !common.serving.metrics_secure
        );
        assert_eq!(common.serving.metrics_bind_address.to_string(), "0");
        assert!(common.client.client_qps < 0.0);
        assert_eq!(own.note.as_deref(), Some("-tidy"));
        assert_eq!(common.client.kube_api_timeout, Duration::from_secs(90));
        assert_eq!(common.feature_gates, ["A=true", "B=false"]);
    }

    #[test]
    fn printing_crds_needs_none_of_the_required_flags() {
        #[derive(clap::Args)]
        struct Demanding {
            #[arg(long)]
            _folder: String,
        }
        let parse = |args: &[&str]| {
            Operator::new("sample", "1").parse::<Demanding>(args.iter().map(Into::into)).is_ok()
        };
        assert!(parse(&["crds"]) && !parse(&[]));
    }

    #[test]
    fn a_bad_value_or_flag_is_named() {
        for (line, named) in [
            ("--leader-elect=maybe", "--leader-elect"),
            ("--kube-api-timeout 30", "such as 200ms"),
            ("--watch-label-selector a=b=c", "\"a=b=c\""),
            ("--leader-elekt", "--leader-elekt"),
        ] {
            assert!(parse(line).unwrap_err().to_string().contains(named), "{line}");
        }
    }
}
