//! The chart under real helm. The end-to-end suite installs it.

use std::process::Command;

use reconcile_testkit::{
    parse_yaml,
    tools::{self, Tool},
};
use serde_json::Value;

use crate::rig::{PROGRAM, assert_mentions};

fn render(values: &str) -> Result<Vec<Value>, String> {
    let mut helm = Command::new(tools::path(Tool::HELM).unwrap());
    helm.env_clear().env("KUBECONFIG", "/dev/null").current_dir(env!("CARGO_MANIFEST_DIR"));
    helm.args(["template", "pulumi", "../../charts/stack", "--namespace=team", "--set", values]);
    let output = helm.output().unwrap();
    if !output.status.success() {
        return Err(String::from_utf8(output.stderr).unwrap());
    }
    Ok(parse_yaml(&String::from_utf8(output.stdout).unwrap()))
}

fn deployment(objects: &[Value]) -> &Value {
    objects.iter().find(|object| object["kind"] == "Deployment").unwrap()
}

#[test]
fn upstreams_values_give_upstreams_names_and_flags_that_the_controller_takes() {
    let values = "nameOverride=pulumi-kubernetes-operator,image.registry=example.com,image.tag=v2,\
        imagePullSecrets=,deploymentStrategy=Recreate,controller.advertisedAddress=x,\
        controller.logFormat=json,flux.maxUntarSizeBytes=-1,git.maxSizeBytes=5000000000,\
        serviceMonitor.enabled=true";
    let objects = render(values).unwrap();
    let deployment = deployment(&objects);
    assert_eq!(
        deployment["metadata"]["name"],
        "pulumi-pulumi-kubernetes-operator-controller-manager"
    );
    let manager = &deployment["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(manager["image"], "example.com/fixpoint/stack:v2");
    assert_mentions(
        &manager["env"],
        r#"{"name":"AGENT_IMAGE","value":"example.com/fixpoint/stack:v2"}"#,
    );
    assert_mentions(&manager["args"], "--flux-max-untar-size-bytes=-1");
    assert_mentions(&manager["args"], "--git-max-size-bytes=5000000000");

    let flags = manager["args"].as_array().unwrap().iter().map(|flag| flag.as_str().unwrap());
    let parsed = Command::new(PROGRAM)
        .args(flags)
        .args(["--program-fs-addr=:9090", "crds"])
        .output()
        .unwrap();
    assert!(parsed.status.success(), "{}", String::from_utf8_lossy(&parsed.stderr));
    assert!(render("controller.logLevl=debug").unwrap_err().contains("logLevl"));
}

#[test]
fn a_single_namespace_install_has_no_rights_elsewhere() {
    let objects =
        render("rbac.createClusterRole=false,rbac.createRole=true,controller.metricsSecure=false")
            .unwrap();
    assert!(objects.iter().all(|object| object["kind"] != "ClusterRoleBinding"));
    assert_mentions(deployment(&objects), "--watch-namespaces=team");
    let roles: Value = objects.iter().filter(|object| object["kind"] == "Role").cloned().collect();
    assert_mentions(&roles, "workspaces/rpc");
    // For logs and diffs.
    assert_mentions(&roles, r#"["configmaps"],"verbs":["get","list","watch","create","patch"]"#);
}
