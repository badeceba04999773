//! How to run kro.

/// Its best settings: more workers, no client rate limit to speak of, short waits and no debug log.
pub const TUNED: &[&str] = &[
    "--dynamic-controller-concurrent-reconciles=16",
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
