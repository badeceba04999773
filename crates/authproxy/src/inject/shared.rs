//! What every container of the pod gets: variables, and the directories of the sockets.

use serde_json::{Value, json};

use super::{
    container::{self, FLAG_PREFIX},
    layout::{Layout, QUIT_URLS},
    patch::Editor,
};
use crate::{
    json::{array, text},
    syntax::parent_directory,
};

pub(super) struct Shared {
    variables: Vec<Value>,
    /// Of volumes that we add.
    mounts: Vec<Value>,
    /// Of volumes that the pod already has at a socket's directory.
    reused: Vec<Value>,
}

/// Whose container it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Application,
    GeneratedProxy,
    SuppliedProxy,
}

impl Shared {
    pub fn of(layout: &Layout<'_>, pod_spec: &Value) -> Self {
        // `$$` keeps the kubelet from expanding `$(NAME)` in a socket path.
        let variable =
            |(name, value): (&str, String)| container::variable(name, &value.replace('$', "$$"));
        let variables = layout.shared_variables().into_iter().map(variable).collect();
        let mut shared = Self { variables, mounts: Vec::new(), reused: Vec::new() };
        for (volume, directory) in &layout.socket_directories {
            match reusable_mount(pod_spec, directory) {
                Some(mount) => shared.reused.push(mount),
                None => shared.mounts.push(json!({"name": volume, "mountPath": directory})),
            }
        }
        shared
    }

    pub fn volumes(&self) -> impl Iterator<Item = Value> {
        self.mounts.iter().map(|mount| json!({"name": mount["name"], "emptyDir": {}}))
    }

    pub fn add_to(&self, container: &mut Editor<'_>, role: Role) {
        // A variable meant for the application must not turn into a flag of a proxy.
        let variables = self.variables.iter().filter(|variable| {
            let name = text(&variable["name"]);
            role == Role::Application || !name.starts_with(FLAG_PREFIX) || name == QUIT_URLS
        });
        for (index, variable) in variables.enumerate() {
            if role == Role::GeneratedProxy {
                container.put("env", variable, |existing| existing == variable);
            } else {
                // The kubelet expands `$(NAME)` only from the variables that come before it.
                container.put_at("env", index, variable);
            }
        }
        for mount in &self.mounts {
            container.put("volumeMounts", mount, |existing| existing == mount);
        }
        for mount in &self.reused {
            let same = |own: &Value| {
                is_at(own, text(&mount["mountPath"]))
                    && (&own["name"], &own["subPath"]) == (&mount["name"], &mount["subPath"])
            };
            if !container.items("volumeMounts").iter().any(same) {
                container.insert("volumeMounts", usize::MAX, mount.clone());
            }
        }
    }
}

/// Only an `emptyDir` will do. Other volumes are read-only, or shared with other pods and their sockets.
fn reusable_mount(pod_spec: &Value, directory: &str) -> Option<Value> {
    let is_scratch = |name: &str| {
        let mut volumes = array(&pod_spec["volumes"]).iter();
        !name.starts_with(super::names::PREFIX)
            && volumes.any(|volume| volume["name"] == name && volume["emptyDir"].is_object())
    };
    let own =
        super::containers(pod_spec).flat_map(|it| array(&it["volumeMounts"])).find(|mount| {
            is_at(mount, directory)
                && mount["subPathExpr"].is_null()
                && is_scratch(text(&mount["name"]))
        })?;
    let mut mount = json!({"name": own["name"], "mountPath": directory});
    if let Some(sub_path) = own.get("subPath") {
        mount["subPath"] = sub_path.clone();
    }
    Some(mount)
}

fn is_at(mount: &Value, directory: &str) -> bool {
    parent_directory(&format!("{}/", text(&mount["mountPath"]))) == directory
}
