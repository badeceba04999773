//! Credentials from an exec plugin.

use std::{fs, path::PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use operator_shell::Shell;
use rcgen::{CertificateParams, KeyPair};
use reconcile_testkit::eventually;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Setting, write};

/// A plugin that prints one file, and notes each run in another.
struct Plugin {
    folder: TempDir,
    setting: Setting,
    kubeconfig: Value,
}

impl Plugin {
    async fn new() -> Self {
        let setting = Setting::new().await;
        let kubeconfig = serde_json::from_slice(&fs::read(setting.user.kubeconfig()).unwrap());
        Self { folder: TempDir::new().unwrap(), setting, kubeconfig: kubeconfig.unwrap() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn print(&self, certificate: &str, key: &str) {
        let credential = json!({
            "apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
            "status": {"clientCertificateData": certificate, "clientKeyData": key},
        });
        fs::write(self.path("credential"), credential.to_string()).unwrap();
    }

    /// A certificate that the server refuses.
    fn print_one_that_ends_in(&self, year: i32) {
        let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
        params.not_after = rcgen::date_time_ymd(year, 1, 1);
        self.print(&params.self_signed(&key).unwrap().pem(), &key.serialize_pem());
    }

    fn print_a_good_one(&self) {
        let [certificate, key] = ["client-certificate-data", "client-key-data"].map(|field| {
            let encoded = self.kubeconfig["users"][0]["user"][field].as_str().unwrap();
            String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap()
        });
        self.print(&certificate, &key);
    }

    fn runs(&self) -> usize {
        fs::read(self.path("runs")).unwrap().len()
    }

    async fn shell(&self) -> Shell {
        let mut kubeconfig = self.kubeconfig.clone();
        kubeconfig["users"][0]["user"] = json!({"exec": {
            "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never",
            "command": "sh",
            "args": ["-c", r#"cd "$0" && echo >> runs && cat credential"#, self.folder.path()],
        }});
        fs::write(self.path("kubeconfig"), kubeconfig.to_string()).unwrap();
        self.setting.shell_with(&self.path("kubeconfig"), "").await
    }
}

#[tokio::test]
async fn an_expired_certificate_is_renewed_before_it_is_sent_and_a_good_one_is_kept() {
    let plugin = Plugin::new().await;
    plugin.print_one_that_ends_in(2001);
    let shell = plugin.shell().await;
    plugin.print_a_good_one();
    write(shell.client()).await.unwrap();
    let runs = plugin.runs();
    // Longer than the pause between two renewals.
    tokio::time::sleep(std::time::Duration::from_secs(6)).await;
    write(shell.unfenced_client()).await.unwrap();
    assert_eq!(plugin.runs(), runs);
}

#[tokio::test]
async fn a_refused_certificate_is_renewed_even_if_the_plugin_fails_at_first() {
    let plugin = Plugin::new().await;
    plugin.print_one_that_ends_in(2999);
    let shell = plugin.shell().await;
    let runs = plugin.runs();
    fs::remove_file(plugin.path("credential")).unwrap();
    for _ in 0..2 {
        let error = write(shell.client()).await.unwrap_err();
        assert!(matches!(&error, kube::Error::Api(status) if status.code == 401), "{error}");
    }
    assert!(plugin.runs() > runs);
    plugin.print_a_good_one();
    eventually("a write with the new certificate", || write(shell.client())).await;
}
