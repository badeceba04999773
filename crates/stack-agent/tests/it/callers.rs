//! Who may call, as a real API server decides it.

use std::fs;
use std::process::Command;

use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::api::{Api, PostParams};
use pulumi_testkit::Pulumi;
use reconcile_testkit::{Cluster, Port, Process, Scope, eventually};
use serde_json::json;
use stack_agent::protocol::{Reason, Source};
use stack_agent::{Client, ClientError, Identity};

use crate::rig::{AGENT, Rig, assert_contains, fetch, request};

async fn token(ns: &Scope, account: &str, audience: &str) -> String {
    let accounts: Api<ServiceAccount> = Api::namespaced(ns.client(), ns.name());
    let request: TokenRequest =
        serde_json::from_value(json!({"spec": {"audiences": [audience]}})).unwrap();
    let granted = accounts.create_token_request(account, &PostParams::default(), &request).await;
    granted.unwrap().status.unwrap().token
}

#[tokio::test]
async fn only_accounts_that_may_use_this_workspace_get_in() {
    let pulumi = Pulumi::install();
    let cluster = Cluster::start().await;
    let ns = cluster.namespace("callers").await;
    for (account, workspace) in [("controller", "mine"), ("neighbour", "theirs")] {
        ns.apply(
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account}}),
        )
        .await;
        let user = cluster
            .user_named(&format!("system:serviceaccount:{}:{account}", ns.name()), None)
            .await;
        let rule = json!({
            "apiGroups": ["auto.pulumi.com"], "resources": ["workspaces/rpc"],
            "resourceNames": [workspace], "verbs": ["use"],
        });
        ns.grant(&user, json!([rule])).await;
    }
    let (pod, port, dir) = (cluster.user("pod").await, Port::reserve(), pulumi.scratch());
    let identity = Identity::generate().unwrap();
    fs::write(dir.join("tls.crt"), &identity.certificate).unwrap();
    fs::write(dir.join("tls.key"), identity.key.expose()).unwrap();
    let mut command = Command::new(AGENT);
    command.args([
        "serve",
        "--auth-mode=kube",
        "--kube-audience=mine.ns",
        "--kube-workspace-name=mine",
    ]);
    command.args([
        "--kube-workspace-namespace",
        ns.name(),
        "--listen",
        &port.address().to_string(),
    ]);
    command.arg("--workspace").arg(dir.join("workspace")).arg("--env-file").arg(dir.join(".env"));
    command.arg("--tls-dir").arg(dir).arg("--kubeconfig").arg(pod.kubeconfig()).envs(pulumi.env());
    let mut agent = Process::spawn(command);
    agent.wait_for_log("listening").await;

    let client =
        |token: &str| Client::new(&port.address().to_string(), &identity.certificate, token.into());
    let good = token(&ns, "controller", "mine.ns").await;
    let controller = client(&good).unwrap();
    let unreviewed = controller.info().await.unwrap_err();
    assert_contains(&unreviewed.to_string(), "system:auth-delegator");
    let reviews = json!({
        "apiGroups": ["authentication.k8s.io", "authorization.k8s.io"],
        "resources": ["tokenreviews", "subjectaccessreviews"], "verbs": ["create"],
    });
    cluster.grant(&pod, json!([reviews])).await;
    eventually("the controller to get in", || controller.info()).await;

    let mut prepare = request(stack_agent::protocol::Operation::Prepare, json!({}));
    let neighbour = token(&ns, "neighbour", "mine.ns").await;
    for token in [&neighbour, &token(&ns, "controller", "theirs.ns").await, "made-up", ""] {
        let caller = client(token).unwrap();
        for refusal in [
            caller.info().await.unwrap_err(),
            caller.start("run", &prepare).await.unwrap_err(),
            caller.get("run").await.unwrap_err(),
            caller.wait("run").await.unwrap_err(),
            caller.cancel("run").await.unwrap_err(),
        ] {
            match refusal {
                ClientError::PermissionDenied(why) if token == neighbour => {
                    assert_contains(&why, "neighbour");
                }
                ClientError::Unauthenticated(_) if token != neighbour => {}
                other => panic!("{other}"),
            }
        }
    }
    assert_eq!(controller.get("run").await.unwrap(), None);
    assert!(!agent.log().contains(&good) && !agent.log().contains(&neighbour));

    // The file that init containers write overrides even the request's variables.
    let backend = format!("file://{}", dir.join("nowhere").display());
    fs::write(
        dir.join(".env"),
        format!("\u{feff}# Note\r\nexport PULUMI_BACKEND_URL=\"{backend}\"\r\n"),
    )
    .unwrap();
    prepare.setup.env = pulumi.env();
    controller.start("run", &prepare).await.unwrap();
    let failure = controller.wait("run").await.unwrap().unwrap().outcome.unwrap().failure.unwrap();
    assert_eq!(failure.reason, Reason::InitializationFailed);
    assert_contains(&failure.message, "nowhere");
    assert!(agent.stop().await.success());
}

#[tokio::test]
async fn a_local_agent_wants_its_token_and_a_client_wants_its_certificate() {
    let rig = Rig::start().await;
    let endpoint: serde_json::Value =
        serde_json::from_str(&rig.read("agent/.agent/endpoint.v1.json")).unwrap();
    let field = |name: &str| endpoint[name].as_str().unwrap();
    assert!(rig.agent.address().starts_with("127.0.0.1:"));

    let guesser = Client::new(rig.agent.address(), field("certificate"), "guess".into()).unwrap();
    let refusal = guesser.start("run", &fetch(Source::Program("x".repeat(1 << 20)))).await;
    assert!(matches!(refusal, Err(ClientError::Unauthenticated(_))), "{refusal:?}");

    let other = Identity::generate().unwrap().certificate;
    let misled = Client::new(rig.agent.address(), &other, field("token").into()).unwrap();
    assert_contains(&misled.info().await.unwrap_err().to_string(), "certificate");
}
