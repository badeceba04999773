//! A workspace's Service and StatefulSet.

use k8s_openapi::api::apps::v1::StatefulSetSpec;
use reconcile_core::{fingerprint::Fingerprint, object::Key};
use serde_json::{Value, json};
use server_kit::pod::{container_security_context, security_context};
use stack_agent::PORT;

use super::tokens::audience;
use crate::{
    api::{
        KeySelector, WorkspaceSpec,
        names::{COMPONENT_LABEL, KNOWN_HOSTS_KEY, WORKSPACE_LABEL},
    },
    merge::{self, without_empty},
};

pub const CONTAINER: &str = "pulumi";
pub const REVISION_ANNOTATION: &str = "auto.pulumi.com/revision-hash";
/// The certificate that the pod's agent has, and so the only one trusted at its address.
pub const CERTIFICATE_ANNOTATION: &str = "fixpoint.dev/agent-certificate";
pub const PROGRAM_KEY: &str = "Pulumi.yaml";
const AGENT_FILES: &str = "/var/run/secrets/fixpoint.dev/agent";

/// What a pod needs beyond its Workspace's spec.
pub struct Extras<'a> {
    pub agent_image: &'a str,
    pub agent_pull_policy: &'a str,
    pub certificate: &'a str,
    pub cluster_assigns_user: bool,
    pub max_artifact_bytes: Option<i64>,
    pub max_checkout_bytes: Option<i64>,
    /// Whether `flux` names a Program, whose text is then in the agent's Secret.
    pub program: bool,
}

pub fn name(workspace: &Key) -> String {
    format!("{}-workspace", workspace.name())
}

pub fn secret_name(workspace: &Key) -> String {
    format!("{}-agent", name(workspace))
}

pub fn labels(workspace: &Key) -> Value {
    json!({COMPONENT_LABEL: "workspace", WORKSPACE_LABEL: workspace.name()})
}

/// Whether the init container `fetch` gets the source. The user's own init containers may need it
/// there. Without any, the agent fetches it, and a new revision needs no new pod.
pub fn fetches_in_pod(spec: &WorkspaceSpec) -> bool {
    let own = spec.pod_template.as_ref().and_then(|pod| pod["spec"]["initContainers"].as_array());
    own.is_some_and(|containers| !containers.is_empty())
}

/// The `env` and `envFrom` of the container `pulumi`, with the pod template's additions.
pub fn container_env(spec: &WorkspaceSpec) -> Value {
    let mut container = json!({"env": spec.env, "envFrom": spec.env_from});
    let patches = spec.pod_template.iter().filter_map(|pod| pod["spec"]["containers"].as_array());
    for patch in patches.flatten().filter(|patch| patch["name"] == CONTAINER) {
        merge::strategic(&mut container, patch);
    }
    container
}

pub fn service(workspace: &Key, spec: &WorkspaceSpec) -> Value {
    let own = spec.service_template.clone().unwrap_or_default().metadata;
    let mut metadata =
        json!({"name": name(workspace), "labels": own.labels, "annotations": own.annotations});
    merge::strategic(&mut metadata["labels"], &labels(workspace));
    json!({
        "metadata": without_empty(metadata),
        "spec": {
            "clusterIP": "None",
            "selector": labels(workspace),
            "ports": [{"name": "grpc", "port": PORT}],
        },
    })
}

/// The StatefulSet, and the revision hash of its pod.
pub fn stateful_set(workspace: &Key, spec: &WorkspaceSpec, extras: &Extras<'_>) -> (Value, String) {
    let mut pod = pod(workspace, spec, extras);
    if let Some(template) = &spec.pod_template {
        merge::strategic(&mut pod, template);
    }
    // The Workspace's own revision covers a Program's text, which is in a Secret.
    let program = spec.flux.as_ref().filter(|_| extras.program).map(|flux| &flux.digest);
    let ours = json!({"labels": labels(workspace), "annotations": {CERTIFICATE_ANNOTATION: extras.certificate}});
    merge::strategic(&mut pod, &json!({"metadata": ours}));
    let dotenv = json!({"env": [{"name": "PULUMI_ENV", "value": "/share/.env"}]});
    for list in ["/spec/initContainers", "/spec/containers"] {
        for container in pod.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            merge::strategic(container, &dotenv);
        }
    }
    let revision = Fingerprint::default().with("pod", &json!([pod, program])).name("");
    pod["metadata"]["annotations"][REVISION_ANNOTATION] = revision.as_str().into();
    let set = json!({
        "metadata": {"name": name(workspace), "labels": labels(workspace)},
        "spec": {
            "replicas": 1,
            "podManagementPolicy": "Parallel",
            "serviceName": name(workspace),
            "selector": {"matchLabels": labels(workspace)},
            "template": pod,
        },
    });
    (set, revision)
}

/// Whether a StatefulSet already has those of our fields that cannot change.
pub fn can_update(workspace: &Key, live: &StatefulSetSpec) -> bool {
    live.pod_management_policy.as_deref() == Some("Parallel")
        && live.service_name == Some(name(workspace))
        && json!(live.selector) == json!({"matchLabels": labels(workspace)})
}

fn pod(workspace: &Key, spec: &WorkspaceSpec, extras: &Extras<'_>) -> Value {
    let restricted = spec.security_profile != "baseline";
    let share = json!({"name": "share", "mountPath": "/share"});
    let files = json!({"name": "agent", "mountPath": AGENT_FILES, "readOnly": true});
    let confined = restricted.then(|| container_security_context(&["NET_BIND_SERVICE"]));
    let init = |name: &str, args: [&str; 3], env: Vec<Value>, mounts: Value| {
        without_empty(json!({
            "name": name, "image": extras.agent_image, "imagePullPolicy": extras.agent_pull_policy,
            "command": ["/stack-agent"], "args": args, "env": env, "volumeMounts": mounts,
            "securityContext": confined,
        }))
    };
    let source = if fetches_in_pod(spec) { source_env(spec, extras) } else { Vec::new() };
    let fetch_mounts = if extras.program { json!([share, files]) } else { json!([share]) };
    let default_image =
        if restricted { "pulumi/pulumi:latest-nonroot" } else { "pulumi/pulumi:latest" };
    let mut pulumi = without_empty(json!({
        "name": CONTAINER,
        "image": if spec.image.is_empty() { default_image } else { &spec.image },
        "imagePullPolicy": spec.image_pull_policy,
        "command": serve(workspace),
        "workingDir": "/share",
        "ports": [{"name": "grpc", "containerPort": PORT}],
        "env": spec.env,
        "envFrom": spec.env_from,
        "resources": resources(spec),
        "volumeMounts": [share, files],
        "securityContext": confined,
    }));
    let field = |name: &str, path: &str| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    let identity = [
        field("POD_NAMESPACE", "metadata.namespace"),
        field("POD_SA_NAME", "spec.serviceAccountName"),
    ];
    merge::strategic(&mut pulumi, &json!({"env": identity}));
    let mut security = security_context(!restricted);
    if restricted && !extras.cluster_assigns_user {
        merge::strategic(&mut security, &json!({"runAsUser": 1000, "runAsGroup": 1000}));
    }
    json!({"spec": without_empty(json!({
        "serviceAccountName": spec.service_account_name,
        "securityContext": security,
        "terminationGracePeriodSeconds": 600,
        "initContainers": [
            init("bootstrap", ["bootstrap", "--target-dir", "/share"], Vec::new(), json!([share])),
            init("fetch", ["init", "--target-dir", "/share/source"], source, fetch_mounts),
        ],
        "containers": [pulumi],
        "volumes": [
            {"name": "share", "emptyDir": {}},
            {"name": "agent", "secret": {"secretName": secret_name(workspace)}},
        ],
    }))})
}

fn serve(workspace: &Key) -> Vec<String> {
    let flags = [
        ("workspace", "/share/workspace"),
        ("env-file", "/share/.env"),
        ("tls-dir", AGENT_FILES),
        ("auth-mode", "kube"),
        ("kube-audience", &audience(workspace)),
        ("kube-workspace-namespace", workspace.namespace().unwrap_or_default()),
        ("kube-workspace-name", workspace.name()),
    ];
    let flags = flags.into_iter().map(|(flag, value)| format!("--{flag}={value}"));
    ["/share/agent".to_owned(), "serve".to_owned()].into_iter().chain(flags).collect()
}

/// A request that is missing gets a small one, unless there is a limit for it to follow.
fn resources(spec: &WorkspaceSpec) -> Value {
    let mut resources = spec.resources.clone().unwrap_or_default();
    for (name, amount) in [("cpu", "100m"), ("memory", "64Mi")] {
        if resources["requests"][name].is_null() && resources["limits"][name].is_null() {
            merge::strategic(&mut resources, &json!({"requests": {name: amount}}));
        }
    }
    resources
}

fn source_env(spec: &WorkspaceSpec, extras: &Extras<'_>) -> Vec<Value> {
    // Doubling keeps the kubelet from reading `$(NAME)` in the user's text as a variable.
    let text = |name: &str, value: &str| json!({"name": name, "value": value.replace('$', "$$")});
    if let Some(project) = &spec.project_info {
        vec![text("PROJECT_NAME", &project.name), text("PROJECT_RUNTIME", &project.runtime)]
    } else if let Some(git) = &spec.git {
        let auth = git.auth.clone().unwrap_or_default();
        let app = auth.github_app.as_ref();
        let hosts = auth.ssh_private_key.as_ref().map(|key| KeySelector {
            optional: true,
            ..KeySelector::new(&key.name, KNOWN_HOSTS_KEY)
        });
        let secrets: [(&str, Option<&KeySelector>); 8] = [
            ("GIT_SSH_PRIVATE_KEY", auth.ssh_private_key.as_ref()),
            ("GIT_KNOWN_HOSTS", hosts.as_ref()),
            ("GIT_USERNAME", auth.username.as_ref()),
            ("GIT_PASSWORD", auth.password.as_ref()),
            ("GIT_TOKEN", auth.token.as_ref()),
            ("GIT_GITHUB_APP_ID", app.map(|app| &app.app_id)),
            ("GIT_GITHUB_APP_INSTALLATION_ID", app.map(|app| &app.installation_id)),
            ("GIT_GITHUB_APP_PRIVATE_KEY", app.map(|app| &app.private_key)),
        ];
        let secrets = secrets.into_iter().filter_map(|(name, selector)| {
            Some(json!({"name": name, "valueFrom": {"secretKeyRef": selector?}}))
        });
        let plain = [
            text("GIT_URL", &git.url),
            text("GIT_REVISION", git.commit()),
            text("GIT_DIR", &git.dir),
        ];
        plain
            .into_iter()
            .chain(git.shallow.then(|| text("GIT_SHALLOW", "true")))
            .chain(extras.max_checkout_bytes.map(|n| text("GIT_MAX_SIZE_BYTES", &n.to_string())))
            .chain(secrets)
            .collect()
    } else if extras.program {
        vec![text("PROGRAM_FILE", &format!("{AGENT_FILES}/{PROGRAM_KEY}"))]
    } else if let Some(flux) = &spec.flux {
        let limit =
            extras.max_artifact_bytes.map(|n| text("FLUX_MAX_UNTAR_SIZE_BYTES", &n.to_string()));
        let plain = [
            text("FLUX_URL", &flux.url),
            text("FLUX_DIGEST", &flux.digest),
            text("FLUX_DIR", &flux.dir),
        ];
        plain.into_iter().chain(limit).collect()
    } else {
        spec.local.iter().map(|local| text("LOCAL_DIR", &local.dir)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build(spec: &Value) -> (Value, String) {
        build_for(spec, false)
    }

    fn build_for(spec: &Value, cluster_assigns_user: bool) -> (Value, String) {
        let extras = Extras {
            agent_image: "agent",
            agent_pull_policy: "Never",
            certificate: "pem",
            cluster_assigns_user,
            max_artifact_bytes: None,
            max_checkout_bytes: Some(7),
            program: false,
        };
        let spec = serde_json::from_value(spec.clone()).unwrap();
        let (set, revision) = stateful_set(&Key::new(Some("shop"), "db"), &spec, &extras);
        (set["spec"]["template"].clone(), revision)
    }

    #[test]
    fn new_config_or_source_keeps_the_pod_unless_init_containers_need_the_source() {
        let of = |commit: &str, template: &Value| {
            let stacks = json!([{"name": "dev", "config": [{"key": "k", "value": commit}]}]);
            build(
                &json!({"git": {"url": "u", "ref": commit}, "stacks": stacks, "podTemplate": template}),
            )
        };
        assert_eq!(of("a", &json!({})).1, of("b", &json!({})).1);
        let template = json!({"spec": {"initContainers": [{"name": "npm-install"}]}});
        assert_ne!(of("a", &template).1, of("b", &template).1);

        let init = of("$(X)", &template).0["spec"]["initContainers"].clone();
        assert_eq!(
            [&init[0]["name"], &init[1]["name"], &init[2]["name"]],
            ["bootstrap", "fetch", "npm-install"]
        );
        assert_eq!(init[1]["env"][1], json!({"name": "GIT_REVISION", "value": "$$(X)"}));
        assert_eq!(init[1]["env"][3], json!({"name": "GIT_MAX_SIZE_BYTES", "value": "7"}));
        assert_eq!(init[2]["env"], json!([{"name": "PULUMI_ENV", "value": "/share/.env"}]));
    }

    #[test]
    fn fetch_gets_the_host_keys_that_are_kept_beside_the_ssh_key() {
        let git = json!({"url": "u", "auth": {"sshPrivateKey": {"name": "git", "key": "id"}}});
        let template = json!({"spec": {"initContainers": [{"name": "fetch"}]}});
        let pod = build(&json!({"git": git, "podTemplate": template})).0;
        let env = pod["spec"]["initContainers"][1]["env"].as_array().unwrap();
        let hosts = env.iter().find(|variable| variable["name"] == "GIT_KNOWN_HOSTS").unwrap();
        assert_eq!(
            hosts["valueFrom"]["secretKeyRef"],
            json!({"name": "git", "key": "known_hosts", "optional": true})
        );
    }

    #[test]
    fn only_a_field_that_cannot_change_calls_for_a_new_stateful_set() {
        let (key, name) = (Key::new(Some("shop"), "db"), "db-workspace");
        let fits = |policy: &str, service: &str, labels: Value| {
            let selector = json!({"matchLabels": labels});
            let spec = json!({"podManagementPolicy": policy, "serviceName": service, "selector": selector});
            can_update(&key, &serde_json::from_value(spec).unwrap())
        };
        assert!(fits("Parallel", name, labels(&key)) && !fits("OrderedReady", name, labels(&key)));
        assert!(!fits("Parallel", "db", labels(&key)) && !fits("Parallel", name, json!({})));
    }

    #[test]
    fn a_cluster_that_assigns_users_is_given_none() {
        let security = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
        assert_eq!(build_for(&json!({}), true).0["spec"]["securityContext"], security);
    }

    #[test]
    fn the_profile_chooses_the_image_and_the_confinement() {
        let restricted = build(&json!({})).0["spec"].clone();
        assert_eq!(restricted["securityContext"]["runAsUser"], 1000);
        assert_eq!(restricted["containers"][0]["image"], "pulumi/pulumi:latest-nonroot");
        assert_eq!(
            restricted["initContainers"][0]["securityContext"]["capabilities"]["drop"][0],
            "ALL"
        );
        let baseline = build(&json!({"securityProfile": "baseline"})).0["spec"].clone();
        assert_eq!(baseline["containers"][0]["image"], "pulumi/pulumi:latest");
        assert!(baseline["containers"][0]["securityContext"].is_null());
    }

    #[test]
    fn a_template_of_any_shape_cannot_take_the_selector_away() {
        for metadata in
            [json!(7), json!({"labels": {WORKSPACE_LABEL: "other"}, "annotations": "x"})]
        {
            let pod = build(&json!({"podTemplate": {"metadata": metadata, "spec": [1]}})).0;
            assert_eq!(pod["metadata"]["labels"][WORKSPACE_LABEL], "db");
        }
    }

    #[test]
    fn a_default_request_never_exceeds_a_limit() {
        let pod = build(&json!({"resources": {"limits": {"cpu": "50m"}}})).0;
        assert_eq!(
            pod["spec"]["containers"][0]["resources"]["requests"],
            json!({"memory": "64Mi"})
        );
    }
}
