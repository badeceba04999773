//! Inside the namespaces: starts the cluster, runs the suite, and watches over both.

use std::fs;
use std::io::{self, Read};
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reconcile_testkit::tools::Tool;
use reconcile_testkit::{Cluster, Options, Process, eventually};
use serde_json::json;

use super::super::run::{NodeAccess, Run};
use crate::command::Run as _;
use crate::image::{self, catalog};

/// The bridge that `inside.sh` creates: the address of the node, the API server and cluster DNS.
const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 1);
const PODS: &str = "10.244.0.0/24";
const NAME: &str = "node";
const REGISTRY: &str = "127.0.0.1:5000";
const FOLDER: &str = "/run/node";
const API_SERVER_SWITCH: &str = "/run/node/api-server";

#[derive(clap::Args)]
pub struct Args {
    run: String,
    tools: PathBuf,
    #[arg(long)]
    keep: bool,
}

struct Node {
    cluster: Cluster,
    daemons: Vec<(&'static str, Process)>,
}

pub fn run(args: &Args) -> Result<()> {
    ensure!(
        std::os::unix::process::parent_id() == 1 && std::env::var_os("HIERARCHIES").is_some(),
        "run `cargo xtask e2e --cluster local` instead"
    );
    std::thread::spawn(|| {
        let _ = io::stdin().read(&mut [0]);
        std::process::exit(130);
    });
    let run: Run = serde_json::from_str(&args.run)?;
    let runtime = tokio::runtime::Runtime::new()?;
    eprintln!("starting the node");
    let mut node = runtime.block_on(Node::start(&args.tools, &run))?;
    // The kubelet pulls what we push, which tests the push too.
    let result =
        run.push_images(REGISTRY, image::VERSION).and_then(|()| runtime.block_on(node.test(&run)));
    if result.is_err() {
        node.save_logs(&run.logs())?;
    }
    if args.keep {
        eprintln!(
            "The node runs until Ctrl-C. To use it:\n  \
             nsenter -a -t \"$(pgrep -nf '[e]2e-node.*{}')\" {}/kubectl --kubeconfig {} get pods -A",
            run.name,
            args.tools.display(),
            node.cluster.kubeconfig().display(),
        );
        runtime.block_on(std::future::pending::<()>());
    }
    result
}

impl Node {
    async fn start(tools: &Path, run: &Run) -> Result<Self> {
        fs::create_dir_all(Path::new(FOLDER).join("cni"))?;
        fs::write(API_SERVER_SWITCH, "")?;
        let mut options = Options::default();
        options.address = ADDRESS;
        options.api_server_args.push("--kubelet-preferred-address-types=InternalIP".into());
        let mut node = Self { cluster: Cluster::start_with(options).await, daemons: Vec::new() };

        node.start_runtime(run).await?;
        node.start_kubernetes(tools).await?;
        node.cluster.wait_for_condition("v1", "Node", NAME, "Ready", "True").await;
        eventually("the registry", || async { TcpStream::connect(REGISTRY) }).await;
        Ok(node)
    }

    async fn start_runtime(&mut self, run: &Run) -> Result<()> {
        let network = json!({
            "cniVersion": "0.4.0", "name": "pods",
            "plugins": [{
                "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
                "ipam": {"type": "host-local", "subnet": PODS, "gateway": ADDRESS},
            }],
        });
        write("cni/pods.conflist", &network)?;
        let sandbox =
            format!("{}:{}", image::repository(image::LOCAL, catalog::FIXTURE), image::VERSION);
        let containerd = include_str!("containerd.toml")
            .replace("@SANDBOX_IMAGE@", &sandbox)
            .replace("@CNI_PROGRAMS@", super::cni_folder().context("no CNI plugins")?);
        self.spawn("containerd", None, &["--config", &write("containerd.toml", &containerd)?]);
        let registry = json!({
            "version": "0.1", "http": {"addr": REGISTRY},
            "storage": {"filesystem": {"rootdirectory": "/var/lib/registry"}},
        });
        self.spawn("docker-registry", None, &["serve", &write("registry.yaml", &registry)?]);

        let ctr = || {
            let mut ctr = Command::new("ctr");
            ctr.env_remove("CONTAINERD_ADDRESS")
                .args(["--namespace", "k8s.io"])
                .stdout(Stdio::null());
            ctr
        };
        eventually("containerd", || {
            std::future::ready(ctr().arg("version").stderr(Stdio::null()).run())
        })
        .await;
        ctr().args(["images", "import"]).arg(run.archive(catalog::FIXTURE)).run()
    }

    async fn start_kubernetes(&mut self, tools: &Path) -> Result<()> {
        let cluster = self.cluster.clone();
        let kubeconfig = async |user: &str, group| {
            cluster.user_named(user, group).await.kubeconfig().display().to_string()
        };
        let kubelet = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
            "address": ADDRESS,
            "authentication": {"x509": {"clientCAFile": cluster.ca_file()}},
            "authorization": {"mode": "AlwaysAllow"},
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
            "cgroupDriver": "cgroupfs", "cgroupsPerQOS": false, "enforceNodeAllocatable": [],
            "clusterDNS": [ADDRESS], "clusterDomain": "cluster.local", "resolvConf": "",
            "failSwapOn": false, "oomScoreAdj": 0, "localStorageCapacityIsolation": false,
            "evictionHard": {"memory.available": "0%"}, "imageGCHighThresholdPercent": 100,
            "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        });
        let args = [
            &format!("--config={}", write("kubelet.json", &kubelet)?),
            &format!(
                "--kubeconfig={}",
                kubeconfig(&format!("system:node:{NAME}"), Some("system:nodes")).await
            ),
            &*format!("--node-ip={ADDRESS}"),
        ];
        self.spawn("kubelet", Some(tools), &args);

        let scheduler = kubeconfig("system:kube-scheduler", None).await;
        let args = ["--kubeconfig", &scheduler, "--secure-port=0", "--leader-elect=false"];
        self.spawn("kube-scheduler", Some(tools), &args);

        let args = [
            &*format!("--kubeconfig={}", kubeconfig("system:kube-proxy", None).await),
            &format!("--cluster-cidr={PODS}"),
            // Zero leaves alone what is not namespaced.
            "--conntrack-max-per-core=0",
            "--conntrack-tcp-timeout-established=0",
            "--conntrack-tcp-timeout-close-wait=0",
            "--oom-score-adj=0",
        ];
        self.spawn("kube-proxy", Some(tools), &args);

        let dns = kubeconfig("coredns", Some("system:masters")).await;
        let corefile = format!(
            ".:53 {{\n bind {ADDRESS}\n errors\n kubernetes cluster.local {{\n  kubeconfig {dns} testkit\n }}\n}}\n"
        );
        self.spawn("coredns", Some(tools), &["-conf", &write("Corefile", &corefile)?]);
        Ok(())
    }

    fn spawn(&mut self, name: &'static str, folder: Option<&Path>, args: &[&str]) {
        let mut command =
            Command::new(folder.map_or_else(|| name.into(), |folder| folder.join(name)));
        // Without the user's proxies, which cannot be reached from here.
        command.args(args).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        self.daemons.push((name, Process::spawn(command)));
    }

    async fn test(&mut self, run: &Run) -> Result<()> {
        let audit = self.cluster.audit();
        let access = NodeAccess {
            exec: &["env"],
            api_server_switch: API_SERVER_SWITCH,
            audit_log: audit.path(),
        };
        let mut suite =
            run.suite(self.cluster.kubeconfig(), REGISTRY, image::VERSION, Some(&access));
        let mut suite = suite.stdin(Stdio::null()).spawn().context("cannot run the suite")?;
        let mut api_server_runs = true;
        loop {
            if let Some(status) = suite.try_wait()? {
                ensure!(status.success(), "the suite ended with {status}");
                return Ok(());
            }
            for (name, daemon) in &mut self.daemons {
                if let Some(status) = daemon.exit_status() {
                    bail!("{name} ended with {status}");
                }
            }
            if Path::new(API_SERVER_SWITCH).exists() != api_server_runs {
                api_server_runs = !api_server_runs;
                if api_server_runs {
                    self.end_outage().await;
                } else {
                    self.cluster.stop_api_server();
                }
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    /// Kubernetes' own clients back off for up to two minutes after an outage. Restarting them
    /// saves that wait, and leaves containers running.
    async fn end_outage(&mut self) {
        self.cluster.start_api_server().await;
        self.cluster.restart_controller_manager();
        for (name, daemon) in &mut self.daemons {
            if Tool::ALL.iter().any(|tool| tool.name() == *name) {
                daemon.restart();
            }
        }
    }

    fn save_logs(&self, folder: &Path) -> Result<()> {
        let daemons = self.daemons.iter().map(|(name, daemon)| (*name, daemon.log()));
        for (name, log) in self.cluster.logs().into_iter().chain(daemons) {
            fs::write(folder.join(format!("{name}.log")), log)?;
        }
        fs::copy(self.cluster.audit().path(), folder.join("audit.log"))?;
        Ok(())
    }
}

fn write(name: &str, content: &impl ToString) -> Result<String> {
    let path = format!("{FOLDER}/{name}");
    fs::write(&path, content.to_string()).with_context(|| format!("cannot write {path}"))?;
    Ok(path)
}
