//! The runner's command line.

use std::{
    io::{self, Write},
    net::SocketAddr,
    path::PathBuf,
    process::ExitCode,
};

/// The port that runners in pods listen on.
pub const PORT: u16 = 9443;

/// Runs Pulumi providers for the doresource controller.
///
/// Once it listens, it prints its address as the first line of standard output. Logs go to standard
/// error and never hold a secret value. On SIGTERM it refuses new operations, finishes and journals
/// those in flight, stops its plugins and exits with 0.
#[derive(Clone, Debug, clap::Parser)]
#[command(name = "doresource-runner", version)]
pub struct Serve {
    /// Where to listen. Port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0")]
    pub listen: SocketAddr,
    /// File with the keys that callers must hold. It is read once, before the address is printed
    #[arg(long, value_name = "FILE")]
    pub keys: PathBuf,
    /// Private folder for the journal and scratch files, created if missing. A runner that is
    /// started on a used folder takes over its journal, even while the last one is still finishing
    #[arg(long, value_name = "FOLDER")]
    pub work_dir: PathBuf,
    /// Writable Pulumi home that plugins are installed into, which runners may share [default:
    /// `PULUMI_HOME`, else a folder in the work folder]
    #[arg(long, value_name = "FOLDER", env = "DOPLANE_PLUGIN_CACHE")]
    pub plugin_cache: Option<PathBuf>,
    /// Read-only folder of plugins that is searched before the cache. It need not exist, and
    /// the flag may be repeated
    #[arg(long, value_name = "FOLDER", env = "DOPLANE_BAKED_PLUGINS")]
    pub baked_plugins: Vec<PathBuf>,
    /// The Pulumi CLI, for components and source plugins
    #[arg(long, value_name = "PROGRAM", default_value = "pulumi")]
    pub pulumi_bin: PathBuf,
    /// Exit with 0 after this many seconds without a call. While the journal holds a reply that
    /// has not been forgotten, wait a day instead
    #[arg(long, value_name = "SECONDS")]
    pub idle_timeout: Option<u64>,
    /// For Jobs: exit with 0 once one operation's reply has been delivered and, if it had a key,
    /// forgotten. Repeats of that key are answered; other operations are refused
    #[arg(long)]
    pub one_shot: bool,
    /// Act as on SIGTERM when standard input closes, so that a local runner ends with its parent
    #[arg(long)]
    pub exit_with_stdin: bool,
    /// Stop a plugin after this many seconds without an operation
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    pub plugin_idle_timeout: u64,
    #[arg(long, hide = true)]
    pub(crate) supervisor: Option<i32>,
}

impl Serve {
    /// Runs the process, on a runtime of its own. It is the whole of `main`, here and in
    /// `doresource-controller runner`, which is how the controller starts local runners.
    pub fn run(self) -> ExitCode {
        crate::server::run(&self).unwrap_or_else(|error| {
            let _ = writeln!(io::stderr(), "error: {error}");
            ExitCode::FAILURE
        })
    }
}
