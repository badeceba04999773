//! `fixpoint stack`, run against a rig's namespace.

use std::{path::Path, process::Stdio};

use reconcile_testkit::User;
use serde_json::json;
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
};

use crate::rig::{PROGRAM, Rig};

#[derive(Debug)]
pub struct Said {
    pub code: i32,
    pub out: String,
    pub err: String,
}

/// Runs the command as someone who may approve plans, and may read no Secret.
pub struct Approver {
    user: User,
    namespace: String,
}

impl Approver {
    pub async fn of(rig: &Rig) -> Self {
        let user = rig.cluster.user("approver").await;
        let rules = json!([
            {"apiGroups": ["pulumi.com"], "resources": ["stacks"], "verbs": ["get", "patch"]},
            {"apiGroups": ["auto.pulumi.com", ""], "resources": ["updates", "configmaps"], "verbs": ["get"]},
        ]);
        rig.grant(&user, rules).await;
        Self { user, namespace: rig.name().to_owned() }
    }

    pub fn spawn(&self, arguments: &str) -> Child {
        let program = Path::new(PROGRAM).with_file_name("fixpoint");
        assert!(program.exists(), "`fixpoint` is missing: run `cargo build -p fixpoint-cli`");
        let mut command = Command::new(program);
        command.arg("stack").args(arguments.split(' ')).args(["-n", &self.namespace]);
        command.env("KUBECONFIG", self.user.kubeconfig()).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// Fails unless it exits with `code`.
    pub async fn run(&self, arguments: &str, code: i32) -> Said {
        let said = answer(self.spawn(arguments), "").await;
        assert_eq!(said.code, code, "{said:?}");
        said
    }
}

/// Types `input`, and waits for the command to end.
pub async fn answer(mut command: Child, input: &str) -> Said {
    // It may have no use for its input.
    _ = command.stdin.take().unwrap().write_all(input.as_bytes()).await;
    let ended = tokio::time::timeout(3 * reconcile_testkit::DEADLINE, command.wait_with_output());
    let output = ended.await.unwrap().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Said { code: output.status.code().unwrap(), out, err }
}
