//! The chart's values, as real helm renders them. The end-to-end tests install it.

use std::process::Command;

use reconcile_testkit::{
    parse_yaml,
    tools::{self, Tool},
};
use serde_json::{Value, json};

fn render(values: &Value) -> Result<Vec<Value>, String> {
    let home = tempfile::tempdir().unwrap();
    let file = home.path().join("values.json");
    std::fs::write(&file, values.to_string()).unwrap();
    let mut helm = Command::new(tools::path(Tool::HELM).unwrap());
    helm.env_clear().env("HOME", home.path()).args(["template", "doplane", "--namespace=ops"]);
    let output = helm
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/doresource"))
        .arg("--values")
        .arg(file)
        .output()
        .unwrap();
    let [printed, errors] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(parse_yaml(&printed)) } else { Err(errors) }
}

#[test]
fn doplanes_values_keep_its_names_and_give_flags_that_the_controller_accepts() {
    let digest = format!("sha256:{}", "a".repeat(64));
    let objects = render(&json!({
        "nameOverride": "doplane",
        "image": {"fullName": "localhost:5000/manager:1", "digest": digest},
        "runnerImage": {"repository": "localhost/runner", "tag": "2", "digest": digest, "pullPolicy": "Never"},
        "imagePullSecrets": [{"name": "pull"}],
        "manager": {"command": ["/manager"], "args": ["--leader-elect", "--enable-http2", "--runner-mode=job"]},
        "metrics": {"service": {"targetPort": 8443}, "serviceMonitor": {"scheme": "https"}},
        "pluginCache": {"enabled": true},
        "runner": {"template": {"env": [{"name": "A", "value": "$(B), \"c\""}]}},
        "compositeApiGroups": ["example.com"],
    }))
    .unwrap();
    let of_kind = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
    assert_eq!(of_kind("PersistentVolumeClaim")["metadata"]["name"], "doplane-plugin-cache");
    let deployment = of_kind("Deployment");
    assert_eq!(deployment["metadata"]["name"], "doplane-controller-manager");
    let selector = json!({
        "app.kubernetes.io/name": "doplane", "app.kubernetes.io/instance": "doplane",
        "app.kubernetes.io/component": "manager", "control-plane": "controller-manager",
    });
    assert_eq!(deployment["spec"]["selector"]["matchLabels"], selector);

    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], "localhost:5000/manager:1");
    let arguments: Vec<_> =
        container["args"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
    assert!(arguments.contains(&format!("--runner-image=localhost/runner@{digest}").as_str()));
    let template = arguments.iter().find_map(|it| it.strip_prefix("--runner-template=")).unwrap();
    let read: Value = serde_json::from_str(template).unwrap();
    assert!(!template.contains("$(") && read["env"][0]["value"] == "$(B), \"c\"", "{template}");
    assert_eq!(arguments.last(), Some(&"--runner-mode=job"));
    let parsed = Command::new(env!("CARGO_BIN_EXE_doresource-controller"))
        .args(arguments)
        .arg("crds")
        .output()
        .unwrap();
    assert!(parsed.status.success(), "{}", String::from_utf8_lossy(&parsed.stderr));
}

#[test]
fn with_watched_namespaces_no_secret_elsewhere_can_be_read() {
    let objects = render(&json!({"watchNamespaces": ["a", "b"]})).unwrap();
    let with_secrets =
        objects.iter().filter(|role| role["rules"].to_string().contains("\"secrets\""));
    let mut namespaces: Vec<_> =
        with_secrets.map(|role| role["metadata"]["namespace"].as_str()).collect();
    namespaces.sort_unstable();
    assert_eq!(namespaces, [Some("a"), Some("b"), Some("ops")]);
    assert!(render(&json!({"runner": {"mode": "exec"}})).unwrap_err().contains("/runner/mode"));
}
