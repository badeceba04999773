//! How to run the Cloud SQL Auth Proxy Operator, which has no settings to tune.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use reconcile_testkit::{Cluster, Controller, User, eventually};
use tempfile::TempDir;

/// The operator's port is fixed. In a peer's own network it is free.
pub const WEBHOOK_URL: &str = "https://127.0.0.1:9443";

/// What cert-manager and the operator's installer would provide.
pub struct Installation {
    folder: TempDir,
}

impl Installation {
    /// Has authproxy register the webhooks, at the same paths, and issue the certificate.
    pub async fn new(cluster: &Cluster, authproxy: &Path) -> Result<Self> {
        let (user, flag) =
            (cluster.admin_user("installer").await, format!("--webhook-url={WEBHOOK_URL}"));
        Controller::start(authproxy, &user, &[&flag]).await.kill();
        let secret = cluster.get("v1", "Secret", "webhook-server-cert").await;
        let folder = tempfile::tempdir()?;
        let certificates = folder.path().join("k8s-webhook-server/serving-certs");
        fs::create_dir_all(&certificates)?;
        for file in ["tls.crt", "tls.key"] {
            let text = secret["data"][file].as_str().with_context(|| format!("no {file}"))?;
            fs::write(certificates.join(file), BASE64_STANDARD.decode(text)?)?;
        }
        Ok(Self { folder })
    }

    pub async fn start(&self, program: &Path, user: &User) -> Controller {
        let mut command = Command::new(program);
        command
            .env("TMPDIR", self.folder.path())
            .args(["--zap-devel=false", "--zap-log-level=error"]);
        let mut operator = Controller::spawn(command, user);
        operator.wait_until_ready().await;
        // It reports ready before it listens.
        eventually("its webhook", || tokio::net::TcpStream::connect("127.0.0.1:9443")).await;
        operator
    }
}
