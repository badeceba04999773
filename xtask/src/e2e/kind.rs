//! A kind cluster, created for the run.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use reconcile_testkit::Audit;
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

use super::run::{NodeAccess, Run};
use crate::command::{Run as _, on_path};
use crate::{go, image};

/// The Kubernetes version that the other tests use.
pub const NODE_IMAGE: &str = "kindest/node:v1.34.3";
const AUDIT_FOLDER: &str = "/var/log/audit-e2e";

pub struct Kind {
    program: PathBuf,
    engine: &'static str,
    node_image: String,
}

/// The first container engine that answers.
fn engine() -> Option<&'static str> {
    ["docker", "podman", "nerdctl"].into_iter().find(|engine| {
        Command::new(engine).arg("info").stdout(Stdio::null()).stderr(Stdio::null()).run().is_ok()
    })
}

impl Kind {
    pub fn find(node_image: &str) -> Result<Self> {
        ensure!(!node_image.is_empty(), "--node-image is empty");
        let engine = engine().context(
            "kind needs a container engine, and none of docker, podman and nerdctl answers; \
             start one, or see .ci/kind --help, which brings its own",
        )?;
        let program = on_path("kind").map_or_else(|| go::tool("kind"), Ok)?;
        Ok(Self { program, engine, node_image: node_image.to_owned() })
    }

    pub fn test(&self, run: Run, keep: bool) -> Result<()> {
        // From now on Ctrl-C ends only the child in the foreground, and this process goes on to clean up.
        let runtime = tokio::runtime::Runtime::new()?;
        let mut interrupts = runtime.block_on(async { signal(SignalKind::interrupt()) })?;
        let mut seen = false;
        let mut interrupted = || {
            seen |= interrupts.recv().now_or_never().is_some();
            seen
        };
        let mut drive =
            |run: &Run| self.drive(run, keep, &mut |command| command.run(), &mut interrupted);
        if !keep {
            return run.conclude(drive);
        }
        // The folder stays, as the API server reads its audit policy there.
        let result = drive(&run);
        for image in &run.images {
            let _ = fs::remove_file(run.archive(image));
        }
        eprintln!(
            "The cluster is kept, with its files in {}\n  \
             To use it:    export KUBECONFIG={}\n  \
             To delete it: {} delete cluster --name {}",
            run.folder.display(),
            kubeconfig(&run).display(),
            self.program.display(),
            run.name,
        );
        result
    }

    fn drive(
        &self,
        run: &Run,
        keep: bool,
        execute: &mut dyn FnMut(&mut Command) -> Result<()>,
        interrupted: &mut dyn FnMut() -> bool,
    ) -> Result<()> {
        let (config, kubeconfig) = (run.inputs().join("kind.yaml"), kubeconfig(run));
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
        // No `--wait`: the node gets ready while the images load.
        let mut create = kind(["create", "cluster"]);
        create.args(["--image", &self.node_image, "--retain", "--config"]).arg(&config);
        let ours = run.images.iter().map(|image| run.archive(image));
        let loads = ours.chain(run.peer.iter().map(|peer| peer.archive.clone())).map(|archive| {
            let mut load = kind(["load", "image-archive"]);
            load.arg(archive);
            load
        });
        let node = NodeAccess {
            exec: &[self.engine, "exec", &format!("{}-control-plane", run.name)],
            audit_log: &audit_log,
        };
        let suite = run.suite(&kubeconfig, image::LOCAL, image::VERSION, Some(&node));

        let result = [create].into_iter().chain(loads).chain([suite]).try_for_each(|mut step| {
            let result = execute(&mut step);
            ensure!(!interrupted(), "interrupted");
            result
        });
        if result.is_err()
            && !interrupted()
            && let Err(error) = execute(kind(["export", "logs"]).arg(run.logs().join("kind")))
        {
            eprintln!("{error:#}");
        }
        if keep { result } else { result.and(execute(&mut kind(["delete", "cluster"]))) }
    }
}

fn kubeconfig(run: &Run) -> PathBuf {
    run.inputs().join("kubeconfig")
}

fn cluster_config(audit_folder: &Path) -> Value {
    let kubeadm = json!({
        "kind": "ClusterConfiguration",
        // The cluster is thrown away, so it need not wait for a busy disk.
        "etcd": {"local": {"extraArgs": {"unsafe-no-fsync": "true"}}},
        // There is one of each, which would exit whenever the API server is slow or stopped.
        "controllerManager": {"extraArgs": {"leader-elect": "false"}},
        "scheduler": {"extraArgs": {"leader-elect": "false"}},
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
        issued_until(false, failing, keep)
    }

    fn issued_until(interrupted: bool, failing: &str, keep: bool) -> (Vec<String>, Result<()>) {
        let folder = tempfile::tempdir().unwrap();
        let run = Run {
            name: "run".into(),
            folder: folder.path().into(),
            images: vec!["a".into(), "b".into()],
            suites: vec!["a".into()],
            helm: "helm".into(),
            test_args: vec!["filter".into()],
            size: 0,
            peer: None,
        };
        fs::create_dir(run.inputs()).unwrap();
        let mut lines = Vec::new();
        let kind = Kind { program: "kind".into(), engine: "podman", node_image: "own/node".into() };
        let mut execute = |command: &mut Command| {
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
        };
        let result = kind.drive(&run, keep, &mut execute, &mut || interrupted);
        (lines, result)
    }

    #[test]
    fn creates_loads_tests_and_deletes() {
        let (lines, result) = issued("nothing", false);
        result.unwrap();
        let suite = format!(
            "RUN/inputs/e2e-suite --kubeconfig RUN/inputs/kubeconfig --helm helm \
             --fixpoint RUN/inputs/fixpoint --charts ROOT/charts \
             --logs RUN/logs --previous RUN/inputs/previous \
             --registry localhost/fixpoint --tag {} --size=0 --suite=a \
             --node-exec=podman --node-exec=exec --node-exec=run-control-plane \
             --audit-log RUN/logs/audit/audit.log -- filter",
            image::VERSION,
        );
        let expected = [
            "kind create cluster --name run --image own/node --retain --config RUN/inputs/kind.yaml",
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
    fn ctrl_c_deletes_at_once_even_if_the_step_succeeded() {
        let (lines, result) = issued_until(true, "nothing", false);
        assert_eq!(result.unwrap_err().to_string(), "interrupted");
        assert_eq!(lines[1..], ["kind delete cluster --name run"]);
    }

    #[test]
    fn keep_does_not_delete() {
        assert!(issued("nothing", true).0.last().unwrap().contains("e2e-suite"));
    }
}
