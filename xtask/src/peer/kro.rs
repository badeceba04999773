//! How to run kro.

use std::path::Path;

use reconcile_testkit::{Controller, User};

/// `graph-instance-tuning` checks this number against others.
pub const WORKERS: usize = 64;

/// No client rate limit to speak of, short waits and no debug log.
const TUNED: &[&str] = &[
    "--resource-graph-definition-concurrent-reconciles=4",
    "--graph-revision-concurrent-reconciles=4",
    "--client-qps=10000",
    "--client-burst=20000",
    "--dynamic-controller-rate-limiter-rate-limit=10000",
    "--dynamic-controller-rate-limiter-burst-limit=20000",
    "--dynamic-controller-rate-limiter-min-delay=20ms",
    "--rgd-progress-requeue-delay=100ms",
    "--zap-devel=false",
    "--zap-log-level=error",
];

pub async fn start_tuned(program: &Path, user: &User, workers: usize) -> Controller {
    let workers = format!("--dynamic-controller-concurrent-reconciles={workers}");
    Controller::start(program, user, &[TUNED, &[&workers]].concat()).await
}
