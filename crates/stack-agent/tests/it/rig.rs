//! An agent with a backend of its own, and ways to steer the fixture provider.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use pulumi_testkit::Pulumi;
use reconcile_testkit::{DEADLINE, eventually, unique};
use serde_json::{Value, json};
use stack_agent::protocol::{
    ConfigItem, ConfigValue, Failure, Operation, Outcome, Reason, RunRequest, Setup, Source,
    StackSettings,
};
use stack_agent::{Client, LocalAgent};
use tokio::process::Command;

pub const AGENT: &str = env!("CARGO_BIN_EXE_stack-agent");
pub const UP: Operation = Operation::Up { plan: None };
/// Notes each command line, then becomes the real CLI.
const SPY: &str =
    "#!/bin/sh\nprintf '%s\\n' \"$*\" >> \"$0.calls\"\nPATH=${PATH#*:} exec pulumi \"$@\"\n";

pub struct Rig {
    pub agent: LocalAgent,
    pub pulumi: Pulumi,
}

impl Rig {
    pub async fn start() -> Self {
        Self::with(Pulumi::install()).await
    }

    pub async fn with(pulumi: Pulumi) -> Self {
        script(&pulumi.scratch().join("bin/pulumi"), SPY);
        Self { agent: launch(&pulumi, "agent").await, pulumi }
    }

    /// Starts the agent in folder `name`. A new name is like a new pod.
    pub async fn relaunch(&mut self, name: &str) {
        self.agent = launch(&self.pulumi, name).await;
    }

    pub fn client(&self) -> &Client {
        self.agent.client()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.pulumi.scratch().join(name)
    }

    /// A file's text, or none if it is missing.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn write(&self, name: &str, content: &str) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    /// The command lines of the CLI since the last call of this.
    pub fn take_commands(&self) -> Vec<String> {
        let commands = self.read("bin/pulumi.calls");
        self.write("bin/pulumi.calls", "");
        commands.lines().map(|line| line.replace("--non-interactive --color=never ", "")).collect()
    }

    /// Like [`Self::take_commands`], without flags.
    pub fn take_verbs(&self) -> Vec<String> {
        self.take_commands().iter().map(|line| line.split(" -").next().unwrap().into()).collect()
    }

    /// A request for a program with one resource, whose real object is the file `thing`.
    pub fn thing(&self, operation: Operation, mut properties: Value) -> RunRequest {
        properties["path"] = json!(self.path("thing"));
        let thing = json!({"type": "fixture:index:Thing", "properties": properties});
        request(operation, json!({"resources": {"thing": thing}}))
    }

    pub async fn run(&self, request: &RunRequest) -> Outcome {
        let id = unique("run");
        self.client().start(&id, request).await.unwrap();
        self.outcome(&id).await
    }

    pub async fn outcome(&self, id: &str) -> Outcome {
        let run = tokio::time::timeout(DEADLINE * 2, self.client().wait(id)).await;
        run.expect("the run should end").unwrap().unwrap().outcome.unwrap()
    }

    pub async fn succeed(&self, request: &RunRequest) -> Outcome {
        let outcome = self.run(request).await;
        assert_eq!(outcome.failure, None, "{}", self.read("agent/agent.log"));
        outcome
    }

    pub async fn fail(&self, request: &RunRequest, reason: Reason) -> Failure {
        let failure = self.run(request).await.failure.expect("the run should fail");
        assert_eq!(failure.reason, reason, "{failure}");
        failure
    }

    /// Starts run `id`, and returns once the provider is held within `call`.
    pub async fn start_held(&self, id: &str, request: &RunRequest, call: &str) {
        self.write("thing.calls", "");
        self.write(&format!("thing.hold-{call}"), "");
        self.client().start(id, request).await.unwrap();
        self.wait_for_call(call).await;
    }

    pub async fn wait_for_call(&self, call: &str) {
        eventually("the provider to be called", || async {
            let called = self.read("thing.calls").contains(call);
            called.then_some(()).ok_or_else(|| self.read("agent/agent.log"))
        })
        .await;
    }

    /// The content of the stack's lock files.
    pub fn locks(&self) -> Vec<Value> {
        let files =
            fs::read_dir(self.locks_dir()).into_iter().flatten().map(|file| file.unwrap().path());
        let locks =
            files.filter(|path| path.extension().is_some_and(|extension| extension == "json"));
        locks.map(|path| serde_json::from_slice(&fs::read(path).unwrap()).unwrap()).collect()
    }

    pub fn locks_dir(&self) -> PathBuf {
        self.pulumi.backend().join(".pulumi/locks/organization/demo/dev")
    }

    pub fn state(&self) -> String {
        self.read("backend/.pulumi/stacks/demo/dev.json")
    }
}

async fn launch(pulumi: &Pulumi, name: &str) -> LocalAgent {
    let mut env: BTreeMap<_, _> = pulumi.env();
    env.insert("PATH".into(), format!("{}/bin:{}", pulumi.scratch().display(), env["PATH"]));
    let mut command = Command::new(AGENT);
    command.env_clear().envs(env).env("HOME", pulumi.scratch());
    LocalAgent::start(command, &pulumi.scratch().join(name)).await.unwrap()
}

/// A request on stack `dev` of project `demo`, which has this YAML program.
pub fn request(operation: Operation, mut program: Value) -> RunRequest {
    program["name"] = json!("demo");
    program["runtime"] = json!("yaml");
    from_source(operation, Source::Program(program.to_string()))
}

pub fn from_source(operation: Operation, source: Source) -> RunRequest {
    let dev = StackSettings { name: "dev".into(), create: true, ..StackSettings::default() };
    let setup = Setup { source: Some(source), stacks: vec![dev], ..Setup::default() };
    RunRequest { setup, stack: "dev".into(), operation, ..RunRequest::default() }
}

/// A request that only fetches.
pub fn fetch(source: Source) -> RunRequest {
    RunRequest {
        setup: Setup { source: Some(source), ..Setup::default() },
        ..RunRequest::default()
    }
}

pub fn plain(key: &str, value: impl Into<Value>) -> ConfigItem {
    let value = ConfigValue::Literal(value.into());
    ConfigItem { key: key.into(), path: false, secret: false, value }
}

pub fn secret(key: &str, value: &str) -> ConfigItem {
    ConfigItem { secret: true, ..plain(key, value) }
}

pub fn outputs(outcome: Outcome) -> Value {
    outcome.outputs.unwrap().into_iter().map(|(name, output)| (name, output.value)).collect()
}

/// Writes an executable through a child, since one that this process has open cannot be run.
pub fn script(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut write = std::process::Command::new("sh");
    write.args(["-c", r#"printf %s "$1" > "$2""#, "sh", text]).arg(path);
    assert!(write.status().unwrap().success());
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// Serves `router` on loopback until the test ends, and returns its URL.
pub async fn serve(router: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
