//! Replacing a running Pulumi operator by the steps on the migration page, and going back.

use reconcile_testkit::{Scope, condition};
use serde_json::{Value, json};

use super::{
    AUTO, CONTROLLER, LEASE, V1, folder_on_node, pinned_program, prepare_with_installed_plugin,
    serve_repository, spec_on_node, stack, synced,
};
use crate::harness::{Bed, Release, Scenario, eventually, name_of, scenario};

pub const SCENARIOS: &[Scenario] =
    &[scenario!(the_operator_is_replaced_and_brought_back, needs_node)];

/// Each makes the file of its name on the node.
const STACKS: [&str; 4] = ["base", "dependent", "from-git", "untouched"];

async fn the_operator_is_replaced_and_brought_back(bed: &Bed) {
    let ns = bed.namespace("stacks").await;
    prepare_with_installed_plugin(bed, &ns).await;
    let (trust, mount) = trust_in_git();
    let folder = json!({"name": "state", "hostPath": {"path": folder_on_node(&ns)}});
    let values = json!({
        "resources": null, "extraEnv": trust, "extraVolumes": [folder], "extraVolumeMounts": [mount],
    });
    let pem = certify_git(bed, &ns);
    let mut release = bed.install_peer(CONTROLLER, values.clone()).await;
    populate(bed, &ns, &pem).await;
    let (audit, user) = (bed.node().audit(), release.user().await);
    let by_upstream = at_rest(bed, &ns, &release).await;
    assert_calls(bed, &ns, &["create"; 4]);

    let start = audit.mark();
    release.apply_our_crds().await;
    let mut ours = values.clone();
    ours["nameOverride"] = "pulumi-kubernetes-operator".into();
    ours["crds"] = json!({"install": false});
    release.upgrade_to_current(ours).await;
    assert_eq!(release.user().await, user, "the upgrade keeps the service account");
    for name in STACKS {
        let is_taken_over = |it: &Value| it["status"]["lastUpdate"]["fingerprint"].is_string();
        ns.wait_for(V1, "Stack", name, is_taken_over).await;
    }
    assert_eq!(at_rest(bed, &ns, &release).await, by_upstream);
    release.assert_took_over(LEASE, start).await;
    audit.assert_stays_quiet(&user, std::time::Duration::from_secs(10)).await;

    edit(&ns, "base", "by ours").await;
    edit(&ns, "from-git", "by ours").await;
    // Ours has never run this one, and knows only what the operator recorded.
    delete(&ns, "untouched").await;
    let by_ours = at_rest(bed, &ns, &release).await;
    assert_calls(bed, &ns, &["create update", "create", "create update", "create delete"]);

    let start = audit.mark();
    release.upgrade_to_peer(values).await;
    let back = at_rest(bed, &ns, &release).await;
    assert_eq!(outputs(&back), outputs(&by_ours));
    edit(&ns, "base", "by upstream").await;
    edit(&ns, "from-git", "by upstream").await;
    release.assert_took_over(LEASE, start).await;
    for name in ["dependent", "base", "from-git"] {
        delete(&ns, name).await;
    }
    let edited = "create update update delete";
    assert_calls(bed, &ns, &[edited, "create delete", edited, "create delete"]);
}

/// Puts a certificate for the git server on the node, and returns it with its key.
fn certify_git(bed: &Bed, ns: &Scope) -> String {
    let made = rcgen::generate_simple_self_signed([format!("git.{}.svc", ns.name())]);
    let made = made.expect("a certificate");
    let (pem, path) = (made.cert.pem(), format!("{}/git.pem", folder_on_node(ns)));
    bed.node().output(&["sh", "-c", r#"printf %s "$1" >"$2""#, "sh", &pem, &path]);
    pem + &made.signing_key.serialize_pem()
}

/// The variables and the mount with which Go and git trust that certificate.
fn trust_in_git() -> (Value, Value) {
    let variable = |name| json!({"name": name, "value": "/state/git.pem"});
    let mount = json!({"name": "state", "mountPath": "/state"});
    (json!(["SSL_CERT_FILE", "GIT_SSL_CAINFO"].map(variable)), mount)
}

async fn populate(bed: &Bed, ns: &Scope, pem: &str) {
    let mut body =
        pinned_program(&json!({"path": "/state/${pulumi.stack}", "value": "${greeting}"}));
    body["program"]["configuration"]["password"] = json!({"type": "String"});
    body["program"]["outputs"]["password"] = "${password}".into();
    ns.apply(body.clone()).await;
    let mut project = body["program"].take();
    (project["name"], project["runtime"]) = ("app".into(), "yaml".into());
    let files = json!({"Pulumi.yaml": project.to_string()});
    let url = serve_repository(bed, ns, &files, Some(pem)).await;

    for name in STACKS {
        let mut spec = spec_on_node(bed, ns);
        spec["stack"] = name.into();
        spec["config"] = json!({"greeting": "hello"});
        let secret = json!({"name": "pulumi", "key": "PULUMI_CONFIG_PASSPHRASE"});
        spec["secretsRef"] = json!({"password": {"type": "Secret", "secret": secret}});
        spec["destroyOnFinalize"] = true.into();
        if name == "from-git" {
            spec["projectRepo"] = url.as_str().into();
            spec["branch"] = "main".into();
            let (trust, mount) = trust_in_git();
            spec["workspaceTemplate"]["spec"]["podTemplate"]["spec"]["initContainers"] =
                json!([{"name": "fetch", "env": trust, "volumeMounts": [mount]}]);
        } else {
            spec["programRef"] = json!({"name": "app"});
        }
        if name == "dependent" {
            spec["prerequisites"] = json!([{"name": "base"}]);
        }
        ns.apply(stack(name, &spec)).await;
    }
}

/// Once all is synced and the leader has stopped writing: each Stack's last run, and its outputs.
async fn at_rest(bed: &Bed, ns: &Scope, release: &Release<'_>) -> Vec<[Value; 2]> {
    release.leader(LEASE).await;
    let is_at_rest = || async {
        let (stacks, updates) = (ns.list(V1, "Stack").await, ns.list(AUTO, "Update").await);
        let running = updates.iter().filter(|it| condition(it, "Complete")["status"] != "True");
        let busy = stacks.iter().filter(|it| !synced(it)).chain(running).next();
        busy.map(|it| format!("{}: {}", name_of(it), it["status"])).map_or(Ok(stacks), Err)
    };
    eventually("every Stack to be synced", is_at_rest).await;
    bed.node().audit().settle(release.user().await).await;
    let stacks = eventually("every Stack to be synced", is_at_rest).await;
    let marks =
        |it: &Value| [it["status"]["lastUpdate"]["name"].clone(), it["status"]["outputs"].clone()];
    stacks.iter().map(marks).collect()
}

fn outputs(stacks: &[[Value; 2]]) -> Vec<&Value> {
    stacks.iter().map(|[_, outputs]| outputs).collect()
}

async fn edit(ns: &Scope, name: &str, greeting: &str) {
    ns.patch(V1, "Stack", name, json!({"spec": {"config": {"greeting": greeting}}})).await;
    let shows = |it: &Value| synced(it) && it["status"]["outputs"]["value"] == greeting;
    let edited = ns.wait_for(V1, "Stack", name, shows).await;
    assert_eq!(edited["status"]["outputs"]["password"], "[secret]");
}

async fn delete(ns: &Scope, name: &str) {
    ns.delete(V1, "Stack", name).await;
    ns.wait_until_gone(V1, "Stack", name).await;
}

/// What the provider was asked to change for each of [`STACKS`].
fn assert_calls(bed: &Bed, ns: &Scope, expected: &[&str; 4]) {
    let calls = STACKS.map(|name| {
        let calls = bed.node().output(&["cat", &format!("{}/{name}.calls", folder_on_node(ns))]);
        calls.lines().filter(|&call| call != "read").collect::<Vec<_>>().join(" ")
    });
    assert_eq!(&calls, expected);
}
