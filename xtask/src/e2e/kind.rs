//! A kind cluster, created for the run.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;
use reconcile_testkit::Audit;
use serde_json::{Value, json};

use super::run::{NodeAccess, Run, outlive_interrupts};
use crate::command::{Run as _, on_path};
use crate::{go, image};

/// From 1.36, kind configures kubeadm through an API in which `extraArgs` is a list.
const NODE_IMAGE: &str = "kindest/node:v1.34.3";
const AUDIT_FOLDER: &str = "/var/log/audit-e2e";
const API_SERVER_MANIFEST: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";

pub struct Kind {
    program: PathBuf,
    engine: &'static str,
}

/// The first container engine that answers.
pub fn engine() -> Option<&'static str> {
    ["docker", "podman", "nerdctl"].into_iter().find(|engine| {
        Command::new(engine).arg("info").stdout(Stdio::null()).stderr(Stdio::null()).run().is_ok()
    })
}

impl Kind {
    pub fn find(engine: &'static str) -> Result<Self> {
        Ok(Self { program: on_path("kind").map_or_else(|| go::tool("kind"), Ok)?, engine })
    }

    pub fn test(&self, run: &Run, keep: bool) -> Result<()> {
        outlive_interrupts()?;
        self.drive(run, keep, &mut |command| command.run())
    }

    fn drive(
        &self,
        run: &Run,
        keep: bool,
        execute: &mut dyn FnMut(&mut Command) -> Result<()>,
    ) -> Result<()> {
        let (config, kubeconfig) =
            (run.inputs().join("kind.yaml"), run.inputs().join("kubeconfig"));
        let audit = run.logs().join("audit");
        let audit_log = audit.join("audit.log");
        fs::create_dir_all(&audit)?;
        fs::write(audit.join("policy.yaml"), Audit::POLICY)?;
        // If the API server created the log, only root could read it.
        fs::write(&audit_log, "")?;
        fs::write(&config, format!("{:#}", cluster_config(&audit)))?;

        let kind = |args: [&str; 2]| {
            let mut kind = Command::new(&self.program);
            // Never the user's own kubeconfig, whose current context kind would switch.
            kind.env("KIND_EXPERIMENTAL_PROVIDER", self.engine).env("KUBECONFIG", &kubeconfig);
            kind.args(args).args(["--name", &run.name]);
            kind
        };
        let result = (|| {
            let options = ["--image", NODE_IMAGE, "--wait", "5m", "--retain", "--config"];
            execute(kind(["create", "cluster"]).args(options).arg(&config))?;
            for image in &run.images {
                execute(kind(["load", "image-archive"]).arg(run.archive(image)))?;
            }
            let node = NodeAccess {
                exec: &[self.engine, "exec", &format!("{}-control-plane", run.name)],
                api_server_switch: API_SERVER_MANIFEST,
                audit_log: &audit_log,
            };
            execute(&mut run.suite(&kubeconfig, image::LOCAL, image::VERSION, Some(&node)))
        })();
        if result.is_err()
            && let Err(error) = execute(kind(["export", "logs"]).arg(run.logs().join("kind")))
        {
            eprintln!("{error:#}");
        }
        if keep {
            eprintln!(
                "The cluster is still running: {} get kubeconfig --name {}",
                self.program.display(),
                run.name
            );
            return result;
        }
        result.and(execute(&mut kind(["delete", "cluster"])))
    }
}

fn cluster_config(audit_folder: &Path) -> Value {
    let kubeadm = json!({
        "kind": "ClusterConfiguration",
        "apiServer": {
            "extraArgs": {
                "audit-policy-file": format!("{AUDIT_FOLDER}/policy.yaml"),
                "audit-log-path": format!("{AUDIT_FOLDER}/audit.log"),
                "audit-log-mode": "blocking",
                "audit-log-maxsize": "1000000",
            },
            "extraVolumes": [{"name": "audit", "hostPath": AUDIT_FOLDER, "mountPath": AUDIT_FOLDER}],
        },
    });
    json!({
        "apiVersion": "kind.x-k8s.io/v1alpha4",
        "kind": "Cluster",
        "nodes": [{
            "role": "control-plane",
            "extraMounts": [{"hostPath": audit_folder, "containerPath": AUDIT_FOLDER}],
            "kubeadmConfigPatches": [kubeadm.to_string()],
        }],
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::line;

    /// The commands issued, and the outcome, when those that contain `failing` fail.
    fn issued(failing: &str, keep: bool) -> (Vec<String>, Result<()>) {
        let folder = tempfile::tempdir().unwrap();
        let run = Run {
            name: "run".into(),
            folder: folder.path().into(),
            images: vec!["a".into(), "b".into()],
            suites: vec!["a".into()],
            helm: "helm".into(),
            test_args: vec!["filter".into()],
            size: 0,
        };
        fs::create_dir(run.inputs()).unwrap();
        let mut lines = Vec::new();
        let result =
            Kind { program: "kind".into(), engine: "podman" }.drive(&run, keep, &mut |command| {
                if command.get_program() == "kind" {
                    let own = run.inputs().join("kubeconfig");
                    assert!(
                        command
                            .get_envs()
                            .any(|pair| pair == ("KUBECONFIG".as_ref(), Some(own.as_os_str())))
                    );
                }
                let line = line(command).replace(folder.path().to_str().unwrap(), "RUN");
                lines.push(line.replace(crate::workspace::root().to_str().unwrap(), "ROOT"));
                anyhow::ensure!(!line.contains(failing), "{failing} failed");
                Ok(())
            });
        (lines, result)
    }

    #[test]
    fn creates_loads_tests_and_deletes() {
        let (lines, result) = issued("nothing", false);
        result.unwrap();
        let suite = format!(
            "RUN/inputs/e2e-suite --kubeconfig RUN/inputs/kubeconfig --helm helm \
             --fixpoint RUN/inputs/fixpoint --charts ROOT/charts \
             --logs RUN/logs --registry localhost/fixpoint --tag {} --size=0 --suite=a \
             --node-exec=podman --node-exec=exec --node-exec=run-control-plane \
             --api-server-switch /etc/kubernetes/manifests/kube-apiserver.yaml \
             --audit-log RUN/logs/audit/audit.log -- filter",
            image::VERSION,
        );
        let expected = [
            "kind create cluster --name run --image kindest/node:v1.34.3 --wait 5m --retain --config RUN/inputs/kind.yaml",
            "kind load image-archive --name run RUN/inputs/a.tar",
            "kind load image-archive --name run RUN/inputs/b.tar",
            &suite,
            "kind delete cluster --name run",
        ];
        assert_eq!(lines, expected);
    }

    #[test]
    fn any_failure_collects_logs_and_still_deletes() {
        for (failing, steps_before) in [("create cluster", 1), ("a.tar", 2), ("e2e-suite", 4)] {
            let (lines, result) = issued(failing, false);
            assert_eq!(result.unwrap_err().to_string(), format!("{failing} failed"));
            let after =
                ["kind export logs --name run RUN/logs/kind", "kind delete cluster --name run"];
            assert_eq!(lines[steps_before..], after);
        }
    }

    #[test]
    fn keep_does_not_delete() {
        assert!(issued("nothing", true).0.last().unwrap().contains("e2e-suite"));
    }
}
