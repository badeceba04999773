//! A controller binary, run as a child process.

use std::ffi::{OsStr, OsString};
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::process::Command;

use crate::{Metrics, OrFail, Port, Process, User, eventually};

/// A running controller. It dereferences to its [`Process`], to kill, stop or restart it.
#[derive(Debug)]
pub struct Controller {
    process: Process,
    metrics: Port,
    health: Port,
}

impl Controller {
    /// Runs `program` with `args` as `user`, and waits until it is ready.
    pub async fn start(program: impl AsRef<OsStr>, user: &User, args: &[&str]) -> Self {
        let mut command = Command::new(program);
        command.args(args);
        let mut controller = Self::spawn(command, user);
        controller.wait_until_ready().await;
        controller
    }

    /// Runs `command` as `user`, without waiting.
    ///
    /// It sets `KUBECONFIG`, and gives `--metrics-bind-address` and `--health-probe-bind-address`
    /// free loopback ports. For a program without those flags, use [`Process::spawn`].
    pub fn spawn(mut command: Command, user: &User) -> Self {
        let (metrics, health) = (Port::reserve(), Port::reserve());
        prepare(&mut command, user.kubeconfig());
        command
            .arg(format!("--metrics-bind-address={}", metrics.address()))
            .arg(format!("--health-probe-bind-address={}", health.address()));
        Self { process: Process::spawn(command), metrics, health }
    }

    /// Waits until `/readyz` answers 200. Fails at once if the process ends.
    pub async fn wait_until_ready(&mut self) {
        let url = format!("http://{}/readyz", self.health.address());
        eventually("the controller to be ready", || {
            self.process.assert_running();
            get(&url)
        })
        .await;
    }

    /// The status code of a health endpoint such as `/readyz`, or `None` if nothing answers.
    pub async fn probe(&self, path: &str) -> Option<u16> {
        match get(&format!("http://{}{path}", self.health.address())).await {
            Ok(_) => Some(200),
            Err(error) => error.status().map(|status| status.as_u16()),
        }
    }

    /// Scrapes `/metrics` over plain HTTP.
    pub async fn metrics(&self) -> Metrics {
        let url = format!("http://{}/metrics", self.metrics.address());
        Metrics::parse(&eventually("a scrape", || get(&url)).await)
    }

    /// Where it serves metrics.
    pub fn metrics_port(&self) -> &Port {
        &self.metrics
    }

    /// Where it serves probes.
    pub fn health_port(&self) -> &Port {
        &self.health
    }
}

impl Deref for Controller {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Controller {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}

/// Points a controller at a cluster, and at nothing else.
pub(crate) fn prepare(command: &mut Command, kubeconfig: &Path) {
    withhold_collector(command, std::env::vars_os().map(|(name, _)| name));
    command.env("KUBECONFIG", kubeconfig);
}

/// Keeps the user's `OTEL_*` settings from sending a test's spans off this machine. The test's own stay.
fn withhold_collector(command: &mut Command, inherited: impl Iterator<Item = OsString>) {
    for name in inherited.filter(|name| name.as_encoded_bytes().starts_with(b"OTEL_")) {
        if !command.get_envs().any(|(own, _)| own == name) {
            command.env_remove(name);
        }
    }
}

async fn get(url: &str) -> reqwest::Result<String> {
    // No roots: loading the system's on every poll is slow, and this is plain HTTP.
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build();
    client.or_fail("build an HTTP client").get(url).send().await?.error_for_status()?.text().await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_inherited_tracing_settings_are_withheld() {
        let mut command = Command::new("controller");
        command.env("OTEL_SERVICE_NAME", "own");
        let inherited = ["PATH", "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_SERVICE_NAME"];
        withhold_collector(&mut command, inherited.into_iter().map(OsString::from));
        assert_eq!(
            command.get_envs().collect::<Vec<_>>(),
            [
                (OsStr::new("OTEL_EXPORTER_OTLP_ENDPOINT"), None),
                (OsStr::new("OTEL_SERVICE_NAME"), Some(OsStr::new("own"))),
            ]
        );
    }
}
