//! The entry point of the test image of the Cloud SQL Auth Proxy.
//!
//! It runs the real proxy with the injected arguments and variables, next to a mock of the Admin API and of the
//! database, all on the pod's loopback. Its own settings keep the proxy from calling Google: a dummy token stops the
//! search for credentials, and the Admin API and metadata addresses are the mock's.

mod mock;

use std::process::ExitCode;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

const PROXY: &str = "/cloud-sql-proxy";
/// With either of these, the proxy would call Google whatever the token.
const CALLS_OUT: [&str; 2] =
    ["CSQL_PROXY_TELEMETRY_PROJECT", "CSQL_PROXY_IMPERSONATE_SERVICE_ACCOUNT"];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let mut terminate = signal(SignalKind::terminate())?;
    let instances: Vec<_> = std::env::args().skip(1).collect();
    // Anything else is a flag, or a name to look up in DNS.
    let served = mock::INSTANCES.into_iter().find(|(name, _)| {
        instances.iter().all(|instance| instance.starts_with(&format!("project:region:{name}?")))
    });
    let served = served.with_context(|| format!("the mock does not serve {instances:?}"))?;
    let api = mock::start(served).await?;
    forward_probes().await?;

    let mut proxy = Command::new(PROXY);
    let injected =
        |name: &String| name.starts_with("CSQL_PROXY_") && !CALLS_OUT.contains(&name.as_str());
    proxy.env_clear().envs(std::env::vars().filter(|(name, _)| injected(name)));
    proxy.env("GCE_METADATA_HOST", api.to_string()).args(&instances);
    proxy.args([
        "--token=dummy",
        "--http-address=127.0.0.1",
        &format!("--sqladmin-api-endpoint=http://{api}/"),
    ]);
    if instances.iter().any(|instance| instance.contains("auto-iam-authn=true")) {
        proxy.args(["--auto-iam-authn", "--login-token=dummy"]);
    }
    let mut proxy = proxy.spawn().context("cannot start the proxy")?;
    let pid = proxy
        .id()
        .and_then(|id| Pid::from_raw(id.try_into().ok()?))
        .context("the proxy has no id")?;
    loop {
        tokio::select! {
            status = proxy.wait() => return Ok(if status?.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
            _ = terminate.recv() => kill_process(pid, Signal::TERM)?,
        }
    }
}

/// The kubelet probes the pod's address, and the proxy now listens on loopback only.
async fn forward_probes() -> Result<()> {
    let port: u16 = std::env::var("CSQL_PROXY_HTTP_PORT")?.parse()?;
    let (hosts, name) = (std::fs::read_to_string("/etc/hosts")?, std::env::var("HOSTNAME")?);
    let own = hosts.lines().find(|line| line.split_whitespace().any(|word| word == name));
    let address = own
        .and_then(|line| line.split_whitespace().next())
        .context("the pod is not in /etc/hosts")?;
    let listener = TcpListener::bind((address, port)).await?;
    tokio::spawn(async move {
        while let Ok((mut kubelet, _)) = listener.accept().await {
            tokio::spawn(async move {
                let mut proxy = TcpStream::connect(("127.0.0.1", port)).await?;
                tokio::io::copy_bidirectional(&mut kubelet, &mut proxy).await
            });
        }
    });
    Ok(())
}
