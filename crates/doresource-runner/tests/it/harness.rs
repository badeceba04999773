//! A runner on a cloud of the fixture provider's. `fixture/cloud.go` says how that is steered.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    net::SocketAddr,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    sync::Arc,
};

use doresource_runner::{
    Client, Keys,
    protocol::{Credentials, Failure, Operation, Properties, Reply, Request, State},
};
use pulumi_testkit::Pulumi;
use reconcile_testkit::{DEADLINE, eventually};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    task::JoinHandle,
    time::timeout,
};

pub const CANARY: &str = "canary-7f3a9c51e2";

/// What outlives a runner: its work folder, the plugin cache and the cloud.
#[derive(Clone)]
pub struct World {
    pulumi: Arc<Pulumi>,
    pub env: BTreeMap<String, String>,
}

impl World {
    pub fn new() -> Self {
        Self::with(Pulumi::install())
    }

    pub fn with(pulumi: Pulumi) -> Self {
        let mut env = pulumi.env();
        let cloud = pulumi.scratch().join("cloud");
        fs::create_dir_all(cloud.join("objects")).unwrap();
        env.insert("FIXTURE_DIR".into(), cloud.display().to_string());
        env.insert("HOME".into(), pulumi.scratch().display().to_string());
        Self { pulumi: pulumi.into(), env }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.pulumi.scratch().join(name)
    }

    pub fn fixture_program(&self) -> PathBuf {
        Path::new(self.env["PATH"].split(':').next().unwrap()).join("pulumi-resource-fixture")
    }

    pub async fn start(&self, flags: &[&str]) -> Runner {
        let keys = Keys::generate().unwrap();
        let keys_file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&keys_file, keys.to_pem()).unwrap();
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_doresource-runner"));
        command.env_clear().envs(&self.env).arg("--exit-with-stdin").args(flags);
        command.arg("--keys").arg(keys_file.path()).arg("--work-dir").arg(self.path("work"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log);
        let mut child = command.kill_on_drop(true).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let line = timeout(DEADLINE, lines.next_line()).await.unwrap().unwrap();
        let address = line.unwrap_or_else(|| panic!("no address: {}", self.log())).parse().unwrap();
        Runner { client: Client::new(address, &keys).unwrap(), address, keys, child }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap()
    }

    pub fn steer(&self, file: &str, content: &str) {
        fs::write(self.path("cloud").join(file), content).unwrap();
    }

    pub fn release(&self, file: &str) {
        fs::remove_file(self.path("cloud").join(file)).unwrap();
    }

    pub fn object(&self, id: &str) -> PathBuf {
        self.path(&format!("cloud/objects/{id}.json"))
    }

    pub fn read_object(&self, id: &str) -> Value {
        serde_json::from_slice(&fs::read(self.object(id)).unwrap()).unwrap()
    }

    pub fn objects(&self) -> usize {
        fs::read_dir(self.path("cloud/objects")).unwrap().count()
    }

    pub fn all_calls(&self) -> Vec<Value> {
        let text = fs::read_to_string(self.path("cloud/calls.jsonl")).unwrap_or_default();
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    pub fn calls(&self, verb: &str) -> Vec<Value> {
        self.all_calls().into_iter().filter(|call| call["call"] == verb).collect()
    }

    /// Waits for a call on the object `name`, and returns the id of its plugin's process.
    pub async fn entered(&self, verb: &str, name: &str) -> u64 {
        eventually(&format!("{verb} of {name}"), || async {
            let call = self.calls(verb).into_iter().find(|call| call["name"] == name);
            call.and_then(|call| call["pid"].as_u64()).ok_or_else(|| self.log())
        })
        .await
    }
}

pub struct Runner {
    pub client: Client,
    pub address: SocketAddr,
    pub keys: Keys,
    pub child: Child,
}

impl Runner {
    pub async fn call(&self, request: &Request) -> Reply {
        self.client.call(request).await.unwrap()
    }

    pub fn spawn(
        &self,
        request: Request,
    ) -> JoinHandle<Result<Reply, doresource_runner::CallError>> {
        let client = self.client.clone();
        tokio::spawn(async move { client.call(&request).await })
    }

    pub async fn applied(&self, request: &Request) -> State {
        match self.call(request).await {
            Reply::Applied(state) => state,
            other => panic!("not applied: {other:?}"),
        }
    }

    pub async fn present(&self, request: &Request) -> (State, Vec<String>) {
        match self.call(request).await {
            Reply::Present { state, drifted } => (state, drifted),
            other => panic!("not present: {other:?}"),
        }
    }

    pub async fn failed(&self, request: &Request) -> Failure {
        match self.call(request).await {
            Reply::Failed(failure) => failure,
            other => panic!("not failed: {other:?}"),
        }
    }

    pub fn signal(&self, signal: Signal) {
        let pid = Pid::from_raw(self.child.id().unwrap().try_into().unwrap()).unwrap();
        kill_process(pid, signal).unwrap();
    }

    /// Leaves standard input open, so that it is not the cause.
    pub async fn exit(&mut self) -> ExitStatus {
        let _stdin = self.child.stdin.take();
        timeout(DEADLINE, self.child.wait()).await.unwrap().unwrap()
    }
}

pub fn is_running(pid: u64) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

pub async fn ended(pid: u64) {
    eventually("a process to end", || async {
        if is_running(pid) { Err("it runs") } else { Ok(()) }
    })
    .await;
}

pub fn properties(value: Value) -> Properties {
    serde_json::from_value(value).unwrap()
}

pub fn credentials(pairs: &[(&str, &str)]) -> Credentials {
    Credentials(pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect())
}

/// An operation on a type of the fixture's.
pub fn request(kind: &str, operation: Operation) -> Request {
    Request {
        key: None,
        package: "fixture@1.0.0".into(),
        credentials: Credentials::default(),
        setup: doresource_runner::protocol::Setup::default(),
        token: format!("fixture:index:{kind}"),
        name: "demo".into(),
        timeout_seconds: DEADLINE.as_secs(),
        change_seconds: 0,
        operation,
    }
}

pub fn create(kind: &str, inputs: Value) -> Request {
    request(kind, Operation::Create { inputs: properties(inputs), seed: "seed".into() })
}

pub fn update(kind: &str, state: &State, inputs: Value) -> Request {
    let (state, inputs) = (state.clone(), properties(inputs));
    request(
        kind,
        Operation::Update { state, inputs, seed: "another seed".into(), replace_parts: false },
    )
}

pub fn read(kind: &str, state: &State) -> Request {
    request(kind, Operation::Read { state: state.clone() })
}

pub fn import(kind: &str, id: &str) -> Request {
    request(kind, Operation::Import { id: id.into() })
}

pub fn delete(kind: &str, state: &State) -> Request {
    request(kind, Operation::Delete { state: state.clone() })
}

pub fn schema(package: &str) -> Request {
    Request { package: package.into(), ..request("Item", Operation::Schema) }
}

pub fn keyed(key: &str, request: Request) -> Request {
    Request { key: Some(key.into()), ..request }
}
