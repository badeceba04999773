//! The processes and files of a control plane. Everything here blocks and needs no runtime.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::pki::{Authority, new_key};
use crate::sandbox::Sandbox;
use crate::tools::{self, Tool};
use crate::{Audit, OrFail, Port, Process, unique};

pub(crate) const ADMINS: &str = "system:masters";
const START_DEADLINE: Duration = Duration::from_mins(5);

/// How to start a [`Cluster`](crate::Cluster). Begin with `Options::default()`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Where the API server listens. Anything but loopback belongs in a private network namespace.
    pub address: Ipv4Addr,
    /// More flags for kube-apiserver. They come last, so they win.
    pub api_server_args: Vec<String>,
    /// More flags for kube-controller-manager. They come last, so they win.
    pub controller_manager_args: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            address: Ipv4Addr::LOCALHOST,
            api_server_args: Vec::new(),
            controller_manager_args: Vec::new(),
        }
    }
}

/// Fields drop in order: the processes end before their folder and ports are released.
pub(crate) struct ControlPlane {
    controller_manager: Mutex<Process>,
    api_server: Mutex<Process>,
    etcd: Mutex<Process>,
    pub files: Files,
    /// The API server's, and etcd's for clients and for peers.
    ports: [Port; 3],
}

pub(crate) struct Files {
    sandbox: Sandbox,
    authority: Authority,
    server: SocketAddr,
}

impl ControlPlane {
    pub fn start(options: &Options) -> Self {
        let programs = tools::install(&[Tool::ETCD, Tool::API_SERVER, Tool::CONTROLLER_MANAGER])
            .or_fail("install the control plane");
        let ports = [Port::reserve(), Port::reserve(), Port::reserve()];
        let [api_port, etcd_port, peer_port] = &ports;
        let files = Files::create((options.address, api_port.number()).into());
        let run = |tool: Tool, args: &[String], extra: &[String]| {
            let mut command = Command::new(programs.join(tool.name()));
            // Without the user's proxies and `ETCD_*` settings.
            command.env_clear().current_dir(files.sandbox.folder()).args(args).args(extra);
            // Starting a server is mostly garbage collection, and memory is the cheaper of the two.
            command.env("GOGC", "400");
            Process::spawn(command).quiet()
        };

        let mut etcd = run(Tool::ETCD, &etcd_args(etcd_port, peer_port), &[]);
        let api_server_args = api_server_args(files.server, etcd_port);
        let mut api_server = run(Tool::API_SERVER, &api_server_args, &options.api_server_args);
        files.wait_until_served("/readyz", &mut [&mut etcd, &mut api_server]);

        let kubeconfig = files.kubeconfig("system:kube-controller-manager", Some(ADMINS));
        let args = controller_manager_args(&kubeconfig);
        let mut manager = run(Tool::CONTROLLER_MANAGER, &args, &options.controller_manager_args);
        let sign_of_life = "/api/v1/namespaces/default/serviceaccounts/default";
        files.wait_until_served(sign_of_life, &mut [&mut api_server, &mut manager]);

        Self {
            controller_manager: manager.into(),
            api_server: api_server.into(),
            etcd: etcd.into(),
            files,
            ports,
        }
    }

    pub fn stop_api_server(&self) {
        lock(&self.api_server).kill();
    }

    pub fn start_api_server(&self) {
        let mut api_server = lock(&self.api_server);
        api_server.restart();
        self.files.wait_until_served("/readyz", &mut [&mut lock(&self.etcd), &mut api_server]);
    }

    pub fn restart_controller_manager(&self) {
        lock(&self.controller_manager).restart();
    }

    pub fn snapshot(&self) -> PathBuf {
        let ([_, etcd, _], name) = (&self.ports, unique("snapshot"));
        self.etcdctl(&["snapshot", "save", &name, &format!("--endpoints={}", etcd.address())]);
        self.files.path(&name)
    }

    pub fn restore(&self, snapshot: &Path) {
        for server in [&self.controller_manager, &self.api_server, &self.etcd] {
            lock(server).kill();
        }
        fs::remove_dir_all(self.files.path("etcd")).or_fail("remove etcd's data");
        let [_, _, peer] = &self.ports;
        self.etcdctl(&[
            "snapshot",
            "restore",
            &snapshot.to_string_lossy(),
            "--data-dir=etcd",
            &format!("--initial-advertise-peer-urls=http://{}", peer.address()),
            &format!("--initial-cluster=default=http://{}", peer.address()),
        ]);
        lock(&self.etcd).restart();
        self.start_api_server();
        self.restart_controller_manager();
    }

    fn etcdctl(&self, args: &[&str]) {
        let mut command = Command::new(tools::path(Tool::ETCDCTL).or_fail("install etcdctl"));
        command.env_clear().current_dir(self.files.sandbox.folder()).args(args);
        let output = command.arg("--dial-timeout=60s").output().or_fail("run etcdctl");
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "etcdctl {args:?} ended with {}\n{log}", output.status);
    }

    /// Each server's name, and what `read` finds out about it.
    pub fn inspect<T>(&self, read: impl Fn(&Process) -> T) -> Vec<(&'static str, T)> {
        [
            (Tool::ETCD, &self.etcd),
            (Tool::API_SERVER, &self.api_server),
            (Tool::CONTROLLER_MANAGER, &self.controller_manager),
        ]
        .map(|(tool, process)| (tool.name(), read(&lock(process))))
        .into()
    }
}

impl Files {
    fn create(server: SocketAddr) -> Self {
        let sandbox = Sandbox::new().or_fail("create a temporary folder");
        let files = Self { sandbox, authority: Authority::new(), server };
        let serving = files.authority.server(&[
            &server.ip().to_string(),
            "10.96.0.1",
            "kubernetes.default.svc",
            "kubernetes.default.svc.cluster.local",
        ]);
        let signer = new_key();
        files.write("ca.crt", &files.authority.certificate());
        files.write("server.crt", &serving.certificate);
        files.write("server.key", &serving.key);
        files.write("tokens.key", &signer.serialize_pem());
        files.write("tokens.pub", &signer.public_key_pem());
        files.write("audit-policy.yaml", Audit::POLICY);
        files
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.sandbox.folder().join(name)
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.server)
    }

    /// Writes a new, self-contained kubeconfig for `user`.
    pub fn kubeconfig(&self, user: &str, group: Option<&str>) -> PathBuf {
        let identity = self.authority.client(user, group);
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "testkit",
            "contexts": [{"name": "testkit", "context": {"cluster": "testkit", "user": user}}],
            "clusters": [{"name": "testkit", "cluster": {
                "server": self.url(),
                "certificate-authority-data": BASE64_STANDARD.encode(self.authority.certificate()),
            }}],
            "users": [{"name": user, "user": {
                "client-certificate-data": BASE64_STANDARD.encode(identity.certificate),
                "client-key-data": BASE64_STANDARD.encode(identity.key),
            }}],
        });
        self.write(&unique("kubeconfig"), &format!("{config:#}"))
    }

    fn write(&self, name: &str, content: &str) -> PathBuf {
        let path = self.path(name);
        fs::write(&path, content).or_fail(format_args!("write {}", path.display()));
        path
    }

    /// Waits until the API server answers `path`. The last of `processes` is the one awaited.
    fn wait_until_served(&self, path: &str, processes: &mut [&mut Process]) {
        let admin = self.authority.client("testkit", Some(ADMINS));
        let identity = reqwest::Identity::from_pem((admin.certificate + &admin.key).as_bytes());
        let root = reqwest::Certificate::from_pem(self.authority.certificate().as_bytes());
        let client = reqwest::blocking::Client::builder()
            .no_proxy()
            .identity(identity.or_fail("load a client certificate"))
            .tls_certs_only([root.or_fail("load the authority")])
            .build()
            .or_fail("build an HTTP client");
        let (url, started) = (self.url() + path, Instant::now());
        while let Err(error) =
            client.get(&url).send().and_then(reqwest::blocking::Response::error_for_status)
        {
            for process in &mut *processes {
                process.assert_running();
            }
            assert!(
                started.elapsed() < START_DEADLINE,
                "the control plane did not start in {START_DEADLINE:?}: {error:?}\n{}",
                processes.last().map(|process| process.log_tail()).unwrap_or_default(),
            );
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

fn etcd_args(client: &Port, peer: &Port) -> Vec<String> {
    vec![
        "--data-dir=etcd".into(),
        "--unsafe-no-fsync".into(),
        format!("--listen-client-urls=http://{}", client.address()),
        format!("--advertise-client-urls=http://{}", client.address()),
        format!("--listen-peer-urls=http://{}", peer.address()),
        format!("--initial-advertise-peer-urls=http://{}", peer.address()),
        format!("--initial-cluster=default=http://{}", peer.address()),
    ]
}

fn api_server_args(server: SocketAddr, etcd: &Port) -> Vec<String> {
    // A loopback address is not valid in the `kubernetes` Service's endpoints.
    let endpoints = if server.ip().is_loopback() { "none" } else { "lease" };
    vec![
        format!("--etcd-servers=http://{}", etcd.address()),
        format!("--bind-address={}", server.ip()),
        format!("--advertise-address={}", server.ip()),
        format!("--secure-port={}", server.port()),
        format!("--endpoint-reconciler-type={endpoints}"),
        "--service-cluster-ip-range=10.96.0.0/16".into(),
        "--authorization-mode=Node,RBAC".into(),
        "--allow-privileged".into(),
        "--client-ca-file=ca.crt".into(),
        "--tls-cert-file=server.crt".into(),
        "--tls-private-key-file=server.key".into(),
        "--kubelet-client-certificate=server.crt".into(),
        "--kubelet-client-key=server.key".into(),
        "--service-account-issuer=https://kubernetes.default.svc".into(),
        "--service-account-key-file=tokens.pub".into(),
        "--service-account-signing-key-file=tokens.key".into(),
        "--audit-policy-file=audit-policy.yaml".into(),
        "--audit-log-path=audit.log".into(),
        "--audit-log-mode=blocking".into(),
        // In megabytes. Marks are offsets into the file, so it must never rotate.
        "--audit-log-maxsize=1000000".into(),
    ]
}

fn controller_manager_args(kubeconfig: &Path) -> Vec<String> {
    vec![
        format!("--kubeconfig={}", kubeconfig.display()),
        "--secure-port=0".into(),
        "--leader-elect=false".into(),
        "--kube-api-qps=1000".into(),
        "--kube-api-burst=2000".into(),
        "--root-ca-file=ca.crt".into(),
        "--service-account-private-key-file=tokens.key".into(),
        // The default is a system folder, which it would create.
        "--flex-volume-plugin-dir=flex-volumes".into(),
    ]
}

fn lock(process: &Mutex<Process>) -> MutexGuard<'_, Process> {
    process.lock().unwrap_or_else(PoisonError::into_inner)
}
