//! Runner pods and Jobs. They hold no credentials, inputs or state: calls carry those.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use doresource_runner::{Keys, cli::PORT};
use reconcile_core::object::{Key, Object};
use serde_json::{Value, json};
use server_kit::pod::{container_security_context, security_context};

use crate::{
    api::names,
    flags::{Flags, FsGroup},
    values::short_hash,
};

pub const KEYS_FILE: &str = "keys.pem";
/// How long a Job waits for its one call.
const JOB_PATIENCE: Duration = Duration::from_mins(5);
/// How long a Job keeps the result of a mutation for a controller that is down.
const JOB_MEMORY: Duration = Duration::from_hours(24);

/// What a runner may do with the claim that holds the plugin cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheAccess {
    None,
    /// For a tenant's runner outside its own namespace, which must not plant a plugin for others.
    Read,
    Write,
}

/// Changes with every setting that shapes a pool pod.
pub fn revision(flags: &Flags) -> String {
    let shape = pool_pod(flags, &Key::new(None, ""), CacheAccess::Write);
    let spec = &shape["spec"];
    let fixed = json!([
        spec["containers"],
        spec["volumes"][2],
        spec["imagePullSecrets"],
        spec["securityContext"],
        spec["terminationGracePeriodSeconds"]
    ]);
    short_hash(fixed.to_string(), 5)
}

/// A long-lived runner. A crashed container restarts on the same journal.
pub fn pool_pod(flags: &Flags, key: &Key, cache: CacheAccess) -> Value {
    let mut spec = pod_spec(
        flags,
        key,
        cache,
        &[format!("--idle-timeout={}", flags.runner_idle_timeout.as_secs())],
    );
    spec["restartPolicy"] = "OnFailure".into();
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata(key, &labels("pool")), "spec": spec})
}

pub fn job(flags: &Flags, key: &Key, cache: CacheAccess, verb: &str) -> Value {
    let arguments = ["--one-shot".to_owned(), format!("--idle-timeout={}", JOB_PATIENCE.as_secs())];
    let mut spec = pod_spec(flags, key, cache, &arguments);
    spec["restartPolicy"] = "Never".into();
    let mut labels = labels("job");
    labels[names::VERB] = verb.into();
    let waiting = if ["read", "schema"].contains(&verb) { JOB_PATIENCE } else { JOB_MEMORY };
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata(key, &labels),
        "spec": {
            "backoffLimit": 0,
            "activeDeadlineSeconds": (flags.runner_timeout + waiting).as_secs(),
            "ttlSecondsAfterFinished": 600,
            "template": {"metadata": {"labels": labels}, "spec": spec},
        },
    })
}

/// The name of the Secret that a runner pod or Job takes its keys from.
pub fn keys_name(runner: &Object) -> &str {
    let spec = if runner.kind_name() == "Job" {
        &runner["spec"]["template"]["spec"]
    } else {
        &runner["spec"]
    };
    spec["volumes"][0]["secret"]["secretName"].as_str().unwrap_or_default()
}

pub fn keys_secret(runner: &Object, keys: &Keys) -> Value {
    let owner = json!({"apiVersion": runner["apiVersion"], "kind": runner.kind_name(), "name": runner.name(), "uid": runner.uid()});
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": names::KEYS_SECRET_TYPE,
        "immutable": true,
        "metadata": {"namespace": runner.namespace(), "name": keys_name(runner), "ownerReferences": [owner]},
        "data": {KEYS_FILE: STANDARD.encode(keys.to_pem())},
    })
}

fn labels(placement: &str) -> Value {
    json!({names::MANAGED_BY: names::DOPLANE, names::RUNNER: placement})
}

fn metadata(key: &Key, labels: &Value) -> Value {
    json!({"namespace": key.namespace(), "name": key.name(), "labels": labels})
}

fn pod_spec(flags: &Flags, key: &Key, cache: CacheAccess, extra: &[String]) -> Value {
    let mut arguments = vec![
        format!("--listen=0.0.0.0:{PORT}"),
        format!("--keys=/var/run/doresource/{KEYS_FILE}"),
        "--work-dir=/tmp/doresource".to_owned(),
        "--baked-plugins=/opt/pulumi-home/plugins".to_owned(),
    ];
    arguments.extend_from_slice(extra);
    // A new name each time, as the keys of the last runner of this name may still await collection.
    let keys = format!("{}-{:08x}", key.name(), fastrand::u32(..));
    // No user id, which OpenShift would refuse. So any user of the pod's one container can read the keys.
    let mut security = security_context(false);
    let mut confined = container_security_context(&[]);
    confined["readOnlyRootFilesystem"] = true.into();
    let mut volumes = vec![
        json!({"name": "keys", "secret": {"secretName": keys, "defaultMode": 0o444}}),
        json!({"name": "tmp", "emptyDir": {}}),
    ];
    let mut mounts = vec![
        json!({"name": "keys", "mountPath": "/var/run/doresource", "readOnly": true}),
        json!({"name": "tmp", "mountPath": "/tmp"}),
    ];
    let mut writable = "/tmp/pulumi-home";
    if let Some(claim) = flags.plugin_cache_pvc.as_ref().filter(|_| cache != CacheAccess::None) {
        let (path, read_only) = (&flags.plugin_cache_mount_path, cache == CacheAccess::Read);
        if read_only {
            arguments.push(format!("--baked-plugins={path}/plugins"));
        } else {
            writable = path;
        }
        if let FsGroup::Id(group) = flags.plugin_cache_fs_group {
            security["fsGroup"] = group.into();
        }
        security["fsGroupChangePolicy"] = "OnRootMismatch".into();
        volumes
            .push(json!({"name": "plugin-cache", "persistentVolumeClaim": {"claimName": claim}}));
        mounts.push(json!({"name": "plugin-cache", "mountPath": path, "readOnly": read_only}));
    }
    arguments.push(format!("--plugin-cache={writable}"));
    let pull_secrets: Vec<_> =
        flags.runner_image_pull_secrets.iter().map(|name| json!({"name": name})).collect();
    json!({
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": flags.runner_timeout.as_secs(),
        "imagePullSecrets": pull_secrets,
        "securityContext": security,
        "containers": [{
            "name": names::DOPLANE,
            "image": flags.runner_image,
            "imagePullPolicy": flags.runner_image_pull_policy,
            "args": arguments,
            // Our images keep their programs in the root folder.
            "env": [{"name": "HOME", "value": "/tmp"}, {"name": "PATH", "value": "/:/usr/local/bin:/usr/bin:/bin"}],
            "ports": [{"name": "runner", "containerPort": PORT}],
            "securityContext": confined,
            "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"memory": "2Gi"}},
            "volumeMounts": mounts,
        }],
        "volumes": volumes,
    })
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches, Parser};
    use doresource_runner::cli::Serve;

    use super::*;

    fn flags(given: &[&str]) -> Flags {
        let command = Flags::augment_args(Command::new("").no_binary_name(true));
        Flags::from_arg_matches(&command.get_matches_from(given)).unwrap()
    }

    #[test]
    fn a_runner_that_may_only_read_the_cache_installs_elsewhere() {
        let flags = flags(&["--plugin-cache-pvc=plugins", "--plugin-cache-mount-path=/cache"]);
        let pod = pool_pod(&flags, &Key::new(None, "r"), CacheAccess::Read);
        let container = &pod["spec"]["containers"][0];
        assert_eq!(container["volumeMounts"][2]["readOnly"], true);
        let arguments = container["args"].as_array().unwrap().iter().filter_map(Value::as_str);
        let runner = Serve::parse_from(std::iter::once("runner").chain(arguments));
        assert!(runner.baked_plugins.contains(&"/cache/plugins".into()));
        assert_eq!(runner.plugin_cache, Some("/tmp/pulumi-home".into()));
    }

    #[test]
    fn a_runner_names_no_user_and_a_group_only_for_the_cache() {
        let ids = |given: &[&str]| {
            let pod = pool_pod(&flags(given), &Key::new(None, "r"), CacheAccess::Write);
            assert_eq!(pod["spec"]["volumes"][0]["secret"]["defaultMode"], 0o444);
            let security = &pod["spec"]["securityContext"];
            json!([security["runAsUser"], security["runAsGroup"], security["fsGroup"]])
        };
        assert_eq!(ids(&[]), json!([null, null, null]));
        assert_eq!(ids(&["--plugin-cache-pvc=a"]), json!([null, null, 65532]));
        let assigned = ["--plugin-cache-pvc=a", "--plugin-cache-fs-group=none"];
        assert_eq!(ids(&assigned), json!([null, null, null]));
    }

    #[test]
    fn each_setting_of_a_pool_pod_makes_a_new_revision() {
        let plain = revision(&flags(&[]));
        assert_eq!(revision(&flags(&["--require-provider-ref"])), plain);
        for setting in [
            "runner-image=a",
            "runner-image-pull-secrets=a",
            "runner-timeout=1m",
            "runner-idle-timeout=1m",
            "plugin-cache-pvc=a",
        ] {
            assert_ne!(revision(&flags(&[&format!("--{setting}")])), plain, "{setting}");
        }
    }
}
