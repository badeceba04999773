//! Where a workspace's stacks are kept, in a form that is fit for a status.

use std::path::Path;

use k8s_openapi::api::core::v1::VolumeMount;
use reconcile_core::{fingerprint::Fingerprint, object::Key};
use serde::Deserialize;
use serde_json::{Value, json};
use stack_agent::protocol;

use crate::{
    api::{Location, Workspace, WorkspaceSpec},
    host::{Host, container_env},
    shared::Shared,
};

const STACK: &str = "stack";

/// What the agent of `workspace` found of one stack.
pub fn record(
    shared: &Shared,
    workspace: &Workspace,
    (stack, found): (String, protocol::Location),
) -> Location {
    let in_pod = matches!(shared.host, Host::Pods(_));
    let disk = found.folder.map(|it| disk(&workspace.key(), &workspace.spec, it.expose(), in_pod));
    // The first entry tells a new key from another stack.
    let identity = Fingerprint::default()
        .with_secret("key", &Value::Null, &shared.key)
        .with_secret(STACK, &json!([found.identity, disk]), &shared.key);
    Location {
        stack,
        backend: found.backend,
        identity: Some(identity.to_string()),
        environment: found.environments,
    }
}

/// Whether they are the same stack, if that can be told.
pub fn is_same(a: &Location, b: &Location) -> Option<bool> {
    let read = |location: &Location| location.identity.as_ref()?.parse::<Fingerprint>().ok();
    match read(a)?.changed_since(&read(b)?)[..] {
        [] => Some(true),
        [STACK] => Some(false),
        _ => None,
    }
}

/// Which file system has the folder of a `file://` backend. In a pod that is the pod's own, unless a
/// shared volume is mounted there.
fn disk(workspace: &Key, spec: &WorkspaceSpec, folder: &str, in_pod: bool) -> Value {
    let own = json!(workspace.to_string());
    if !in_pod {
        return if folder.starts_with(['/', '~']) { Value::Null } else { own };
    }
    let mounts = Vec::<VolumeMount>::deserialize(&container_env(spec)["volumeMounts"]);
    let covering =
        mounts.iter().flatten().filter(|it| Path::new(folder).starts_with(&it.mount_path));
    let Some(mount) = covering.max_by_key(|mount| mount.mount_path.len()) else { return own };
    // A volume's source goes into the digest as the user wrote it.
    let volumes = spec.pod_template.iter().filter_map(|pod| pod["spec"]["volumes"].as_array());
    let Some(volume) = volumes.flatten().find(|volume| volume["name"] == mount.name) else {
        return own;
    };
    let claim = volume["persistentVolumeClaim"]["claimName"].as_str();
    let claim = claim.map(|name| json!([workspace.namespace(), name]));
    let shared = claim.or_else(|| volume.get("nfs").or(volume.get("hostPath")).cloned());
    shared.map_or(own, |shared| json!([shared, mount.sub_path]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pods_share_a_folder_only_on_a_shared_volume() {
        let mounts =
            json!([{"name": "a", "mountPath": "/state"}, {"name": "b", "mountPath": "/tmp"}]);
        let spec = json!({"podTemplate": {"spec": {
            "containers": [{"name": "pulumi", "volumeMounts": mounts}],
            "volumes": [
                {"name": "a", "persistentVolumeClaim": {"claimName": "state"}},
                {"name": "b", "emptyDir": {}},
            ],
        }}});
        let spec = serde_json::from_value(spec).unwrap();
        let shares = |folder, namespace, in_pod| {
            let of =
                |namespace, name| disk(&Key::new(Some(namespace), name), &spec, folder, in_pod);
            of("shop", "one") == of(namespace, "two")
        };
        assert!(shares("/state/x", "shop", true) && shares("/share", "other", false));
        assert!(!shares("/state/x", "other", true) && !shares(".", "shop", false));
        assert!(!shares("/tmp", "shop", true) && !shares("/statement", "shop", true));
    }
}
