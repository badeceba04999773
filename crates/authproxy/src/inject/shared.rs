//! What every container of the pod gets: variables, and the directories of the sockets.

use serde_json::{Value, json};

use super::{
    container::{self, FLAG_PREFIX},
    layout::{Layout, QUIT_URLS},
    names,
    patch::Editor,
};
use crate::{
    syntax::parent_directory,
    view::{self, PodSpec, VolumeMount},
};

#[derive(Default)]
pub(super) struct Shared<'a> {
    variables: Vec<(&'a str, Value)>,
    pub volumes: Vec<Value>,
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

impl<'a> Shared<'a> {
    pub fn of(layout: &Layout<'a>, pod_spec: &PodSpec<'_>) -> Self {
        let mut shared = Self::default();
        for (name, value) in layout.shared_variables() {
            // `$$` keeps the kubelet from expanding `$(NAME)` in a socket path.
            shared.variables.push((name, container::variable(name, &value.replace('$', "$$"))));
        }
        for (volume, directory) in &layout.socket_directories {
            if let Some(own) = reusable_mount(pod_spec, directory) {
                shared.reused.push(json!(VolumeMount { mount_path: directory, ..*own }));
            } else {
                shared.volumes.push(json!({"name": volume, "emptyDir": {}}));
                shared.mounts.push(json!({"name": volume, "mountPath": directory}));
            }
        }
        shared
    }

    pub fn add_to(&self, container: &mut Editor<'_>, role: Role) {
        // A variable meant for the application must not turn into a flag of a proxy.
        let variables = self.variables.iter().filter(|(name, _)| {
            role == Role::Application || !name.starts_with(FLAG_PREFIX) || *name == QUIT_URLS
        });
        for (index, (_, variable)) in variables.enumerate() {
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
                let [own, it]: [VolumeMount<'_>; 2] = [own, mount].map(view::read);
                is_at(&own, it.mount_path) && (own.name, own.sub_path) == (it.name, it.sub_path)
            };
            if !container.items("volumeMounts").iter().any(same) {
                container.insert("volumeMounts", usize::MAX, mount.clone());
            }
        }
    }
}

/// Only an `emptyDir` will do. Other volumes are read-only, or shared with other pods and their sockets.
fn reusable_mount<'a>(pod_spec: &'a PodSpec<'_>, directory: &str) -> Option<&'a VolumeMount<'a>> {
    pod_spec.all_containers().flat_map(|it| &it.volume_mounts).find(|mount| {
        is_at(mount, directory)
            && mount.sub_path_expr.is_none()
            && !mount.name.starts_with(names::PREFIX)
            && pod_spec.volumes.iter().any(|it| it.name == mount.name && it.empty_dir.is_some())
    })
}

fn is_at(mount: &VolumeMount<'_>, directory: &str) -> bool {
    parent_directory(&format!("{}/", mount.mount_path)) == directory
}
