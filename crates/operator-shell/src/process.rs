//! The life of the process: its runtime, its signals, and the order in which it stops.

use std::{io, num::NonZero, panic::AssertUnwindSafe, process::ExitCode, time::Duration};

use futures::{FutureExt, future::maybe_done};
use tokio::{
    runtime::{Builder, Runtime},
    signal::unix::{Signal, SignalKind, signal},
    time::sleep,
};

use crate::{
    Shell,
    error::{BoxError, Chain},
};

/// A controller waits on the API server, so on a large node more threads would only cost memory.
const MAX_THREADS: usize = 8;
/// Reconciles recurse over users' documents. Untouched stack costs nothing.
const STACK_BYTES: usize = 16 << 20;

pub(crate) fn runtime() -> io::Result<Runtime> {
    let mut builder = Builder::new_multi_thread();
    if std::env::var_os("TOKIO_WORKER_THREADS").is_none() {
        // At least two, so that one long computation cannot starve the Lease and the probes.
        builder.worker_threads(
            std::thread::available_parallelism().map_or(1, NonZero::get).clamp(2, MAX_THREADS),
        );
    }
    builder.thread_stack_size(STACK_BYTES).enable_all().build()
}

pub(crate) struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

/// Runs `body` until it ends or a signal arrives, then drains and resigns.
pub(crate) async fn supervise<E: Into<BoxError>>(
    shell: &Shell,
    mut signals: Signals,
    grace: Duration,
    body: impl Future<Output = Result<(), E>>,
) -> ExitCode {
    let mut succeeded = Box::pin(maybe_done(async {
        match AssertUnwindSafe(body).catch_unwind().await {
            Ok(Ok(())) => return true,
            Ok(Err(error)) => {
                tracing::error!(error = %Chain(&*error.into()), "the controller failed");
            }
            Err(_) => tracing::error!("the controller panicked"),
        }
        false
    }));
    tokio::select! {
        () = &mut succeeded => {}
        () = signals.next() => {}
        () = shell.shutdown_requested() => {}
    }

    tracing::info!("shutting down");
    shell.request_shutdown();
    // A body that is still waiting for its caches or the API server would sit out the whole grace period.
    if shell.is_starting() && succeeded.as_mut().output_mut().is_none() {
        drop(succeeded);
        shell.stop().await;
        return ExitCode::SUCCESS;
    }
    let drained = tokio::select! {
        biased;
        () = async { (&mut succeeded).await; shell.drained().await } => true,
        () = sleep(grace) => false,
        () = signals.next() => false,
    };
    if !drained {
        tracing::error!("abandoning the work that is still running");
    }
    let clean = drained && succeeded.as_mut().take_output() == Some(true);
    drop(succeeded);
    shell.stop().await;
    if clean { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
