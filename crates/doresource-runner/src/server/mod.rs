//! The runner's process: start-up, connections, and the ways in which it ends.

mod routes;

use std::{
    env, fs,
    io::{self, Write},
    path::{Path, absolute},
    process::{self, ExitCode},
    sync::Arc,
    thread,
    time::Duration,
};

use hyper::{server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use pulumi_driver::processes::{kill_descendants, supervise};
use rustix::process::{Pid, Signal, getppid, set_parent_process_death_signal};
use server_kit::accept::{Server, Stream};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use self::routes::Runner;
use crate::{
    AnyError, Keys,
    cli::Serve,
    client::PING_INTERVAL,
    journal::Journal,
    plugins::{Pool, Settings},
    scratch::Scratch,
};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the last replies get to reach their callers.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
const UNCLAIMED_PATIENCE: Duration = Duration::from_hours(24);
const TIDY_INTERVAL: Duration = Duration::from_hours(1);

/// The first process only reaps orphans, as a container's first process must. It runs this program
/// again as the server, and whichever of the two outlives the other kills the plugins.
pub fn run(flags: &Serve) -> Result<ExitCode, AnyError> {
    let Some(supervisor) = flags.supervisor else {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        return Ok(runtime.block_on(supervise())?);
    };
    // Only our own lines, since libraries log what they send.
    let ours = [env!("CARGO_CRATE_NAME"), "server_kit"].map(|name| (name, tracing::Level::INFO));
    let ours = Targets::new().with_targets(ours);
    let lines = tracing_subscriber::fmt::layer().json().with_writer(io::stderr);
    // The controller that read them may be gone, which must not stop an operation.
    let _ =
        tracing_subscriber::registry().with(lines.log_internal_errors(false)).with(ours).try_init();

    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let outcome = runtime.block_on(async {
        let mut orphaned = signal(SignalKind::hangup())?;
        set_parent_process_death_signal(Some(Signal::HUP))?;
        if Pid::as_raw(getppid()) == supervisor {
            tokio::select! {
                outcome = serve(flags) => return outcome,
                _ = orphaned.recv() => {}
            }
        }
        Err("the supervising process has died".into())
    });
    runtime.shutdown_timeout(Duration::from_secs(1));
    kill_descendants(process::id());
    outcome.map(|()| ExitCode::SUCCESS)
}

async fn serve(flags: &Serve) -> Result<(), AnyError> {
    let mut terminate = signal(SignalKind::terminate())?;
    let keys = fs::read_to_string(&flags.keys).map_err(about(&flags.keys))?;
    let tls = Keys::from_pem(&keys)?.server;
    let work_dir = absolute(&flags.work_dir)?;
    let journal = Journal::open(&work_dir).map_err(about(&work_dir))?;
    let scratch = Scratch::claim(&work_dir).map_err(about(&work_dir))?;
    let pool = Pool::new(settings(flags, &work_dir, &scratch)?);
    let runner = Arc::new(Runner::new(journal, pool, flags.one_shot));
    let listener = TcpListener::bind(flags.listen).await;
    let listener =
        listener.map_err(|error| format!("cannot listen on {}: {error}", flags.listen))?;
    writeln!(io::stdout(), "{}", listener.local_addr()?)?;
    if flags.exit_with_stdin {
        cancel_with_stdin(runner.closing.clone());
    }

    let idle_timeout = flags.idle_timeout.map(Duration::from_secs);
    let stop = async {
        tokio::select! {
            () = idle(runner.calls.subscribe(), &runner.journal, idle_timeout) => {}
            () = runner.pool.retire_unused() => {}
            () = tidy(&runner.journal) => {}
            () = runner.closing.cancelled() => {}
            _ = terminate.recv() => {}
        }
    };
    let server = Server::new(listener).tls(HANDSHAKE_TIMEOUT, move || tls.clone());
    let answering = runner.clone();
    let connections = server.run_until(stop, |stream| converse(stream, answering)).await;
    runner.drain().await;
    let _ = tokio::join!(timeout(DRAIN_TIMEOUT, connections.ended()), runner.pool.close());
    Ok(())
}

fn settings(flags: &Serve, work_dir: &Path, scratch: &Scratch) -> io::Result<Settings> {
    let home = env::var_os("PULUMI_HOME").filter(|home| !home.is_empty()).map(Into::into);
    let cache = flags.plugin_cache.clone().or(home).unwrap_or_else(|| work_dir.join("pulumi"));
    // A bare name is looked up on PATH. Any other path must survive a change of folder.
    let is_bare = flags.pulumi_bin.components().count() == 1;
    Ok(Settings {
        cache: absolute(cache)?,
        baked: flags.baked_plugins.iter().map(absolute).collect::<Result<_, _>>()?,
        scratch: scratch.path().to_owned(),
        pulumi: if is_bare { flags.pulumi_bin.clone() } else { absolute(&flags.pulumi_bin)? },
        idle: Duration::from_secs(flags.plugin_idle_timeout),
    })
}

fn about(path: &Path) -> impl Fn(io::Error) -> String {
    move |error| format!("cannot use {}: {error}", path.display())
}

fn cancel_with_stdin(closing: CancellationToken) {
    thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        closing.cancel();
    });
}

async fn converse(stream: Stream, runner: Arc<Runner>) {
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder.timer(TokioTimer::new()).keep_alive_interval(PING_INTERVAL);
    let service = service_fn(move |request| runner.clone().answer(request));
    let _ = builder.serve_connection(TokioIo::new(stream), service).await;
}

/// Returns when no call has been under way for long enough.
async fn idle(mut calls: watch::Receiver<usize>, journal: &Journal, patience: Option<Duration>) {
    let Some(patience) = patience else { return std::future::pending().await };
    while calls.wait_for(|&count| count == 0).await.is_ok() {
        let quiet = async {
            sleep(patience).await;
            if journal.tidy().await.unwrap_or(true) {
                sleep(UNCLAIMED_PATIENCE.saturating_sub(patience)).await;
            }
        };
        tokio::select! {
            biased;
            _ = calls.changed() => {}
            () = quiet => return,
        }
    }
}

async fn tidy(journal: &Journal) {
    loop {
        if let Err(error) = journal.tidy().await {
            tracing::warn!(%error, "cannot tidy the journal");
        }
        sleep(TIDY_INTERVAL).await;
    }
}
