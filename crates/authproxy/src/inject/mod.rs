//! Puts proxies in a pod. Pure: a pod and its AuthProxyWorkloads in, a JSON patch out.

mod conflict;
pub(crate) mod container;
pub(crate) mod digest;
mod layout;
pub(crate) mod names;
mod patch;
mod shared;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub(crate) use self::{conflict::Conflict, layout::Layout, patch::Operation};
use self::{
    container::PodContext,
    patch::Editor,
    shared::{Role, Shared},
};
use crate::{
    api::{DEFAULT_PROXY_IMAGE, Placement},
    proxy::Proxy,
    resources::Limits,
    stamp::{self, Stamp},
    view,
};

const INIT_CONTAINERS: &str = "initContainers";
const CONTAINERS: &str = "containers";

/// What holds for every pod that this process admits.
#[derive(Clone, Debug)]
pub(crate) struct Defaults {
    pub placement: Placement,
    /// The default image that the controller was asked to move to.
    pub requested_image: Option<String>,
}

/// Why a pod cannot have its proxies.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("{}", list(.0))]
    Conflicts(Vec<Conflict>),
    #[error("AuthProxyWorkload {proxy} is invalid: {fault}")]
    Invalid { proxy: String, fault: String },
    #[error("the object is not a pod: it needs metadata and a spec")]
    NotAPod,
}

fn list(conflicts: &[Conflict]) -> String {
    const SHOWN: usize = 5;
    let shown: Vec<_> = conflicts.iter().take(SHOWN).map(Conflict::to_string).collect();
    match conflicts.len().saturating_sub(SHOWN) {
        0 => shown.join("; "),
        more => format!("{}; and {more} more", shown.join("; ")),
    }
}

/// Checks that `proxies` fit together in a pod that declares `pod_ports`.
pub(crate) fn lay_out<'a>(proxies: &[&'a Proxy], pod_ports: &[i32]) -> Result<Layout<'a>, Refusal> {
    if let Some((proxy, fault)) =
        proxies.iter().find_map(|proxy| Some((proxy, proxy.fatal_fault.as_ref()?)))
    {
        return Err(Refusal::Invalid { proxy: proxy.name.clone(), fault: fault.clone() });
    }
    Layout::new(proxies, pod_ports).map_err(Refusal::Conflicts)
}

/// Adds `proxies`, at least one, to `pod`, and returns the patch that does the same.
///
/// Injecting a pod that already has them changes nothing, also after the API server has filled in defaults. A proxy
/// container from another spec, as in a pod restored from a backup, is replaced.
pub(crate) fn inject(
    pod: &mut Value,
    proxies: &[&Proxy],
    defaults: &Defaults,
    limits: &Limits,
) -> Result<Vec<Operation>, Refusal> {
    let mut patch = Vec::new();
    drop_foreign_proxies(pod, proxies, &mut patch)?;
    let is_proxy = |name: &str| proxies.iter().any(|proxy| proxy.container_name == name);
    let own = view::read::<view::Pod<'_>>(pod).spec;
    let layout = lay_out(proxies, &own.own_ports(is_proxy))?;
    let shared = Shared::of(&layout, &own);
    let pod_context = PodContext {
        default_resources: limits.fit(&own, proxies.len(), is_proxy),
        runs_as_root: own.security_context.run_as_user == Some(0),
    };

    let mut sidecars = 0;
    for slot in &layout.slots {
        let (proxy, annotations) = (slot.proxy, view::annotations(pod));
        let key = stamp::key(&proxy.name);
        let inherited = annotations.get(&*key).copied();
        // The leader settles the image in status, so that all replicas agree. The rest covers the time before it has.
        let image = (proxy.recorded_image.as_deref())
            .or(defaults.requested_image.as_deref())
            .or_else(|| Stamp::parse(inherited?)?.image_in_use())
            .unwrap_or(DEFAULT_PROXY_IMAGE);
        let stamp = proxy.stamp(image).to_string();
        let is_current = inherited == Some(&stamp)
            && digest::recorded(&annotations, &proxy.container_name) == Some(&proxy.digest);

        let placement = proxy.spec.settings().placement.unwrap_or(defaults.placement);
        let mut wanted = container::build(slot, image, placement, &pod_context);
        // It is not in the pod yet, so its own edits are no part of the patch.
        if let Some(mut container) = Editor::new(&mut wanted, String::new(), &mut Vec::new()) {
            let role =
                if proxy.supplies_container() { Role::SuppliedProxy } else { Role::GeneratedProxy };
            shared.add_to(&mut container, role);
        }
        edit(pod, "metadata", &mut patch)?.set("annotations", &key, &stamp);
        let (list, index) = if placement == Placement::NativeSidecar {
            sidecars += 1;
            (INIT_CONTAINERS, sidecars - 1)
        } else {
            (CONTAINERS, usize::MAX)
        };
        place(&mut edit(pod, "spec", &mut patch)?, wanted, (list, index), is_current);
    }
    let digests = layout.slots.iter().map(|it| (&it.proxy.container_name, &it.proxy.digest));
    let digests = digest::record(digests);
    edit(pod, "metadata", &mut patch)?.set("annotations", digest::ANNOTATION, &digests);

    let mut spec = edit(pod, "spec", &mut patch)?;
    for list in [INIT_CONTAINERS, CONTAINERS] {
        for index in 0..spec.items(list).len() {
            if !spec.items(list)[index]["name"].as_str().is_some_and(is_proxy)
                && let Some(mut container) = spec.item(list, index)
            {
                shared.add_to(&mut container, Role::Application);
            }
        }
    }
    let credentials = layout.slots.iter().filter_map(container::credentials_volume);
    for volume in shared.volumes.into_iter().chain(credentials) {
        spec.put("volumes", &volume, |existing| contains(existing, &volume));
    }
    Ok(patch)
}

/// Containers are named after their namespace, so a pod that is copied from another would keep that one's database.
fn drop_foreign_proxies(
    pod: &mut Value,
    proxies: &[&Proxy],
    patch: &mut Vec<Operation>,
) -> Result<(), Refusal> {
    let annotations = view::annotations(pod);
    let had_a_namesake = |proxy: &&Proxy| {
        annotations.contains_key(&*stamp::key(&proxy.name))
            && digest::recorded(&annotations, &proxy.container_name).is_none()
    };
    if !proxies.iter().all(had_a_namesake) {
        return Ok(());
    }
    let foreign: Vec<_> = digest::entries(&annotations).map(|(name, _)| name.to_owned()).collect();
    let mut spec = edit(pod, "spec", patch)?;
    for name in foreign.iter().filter(|name| name.starts_with(names::PREFIX)) {
        for list in [INIT_CONTAINERS, CONTAINERS] {
            if let Some(position) = spec.position(list, name) {
                spec.remove(list, position);
            }
        }
    }
    Ok(())
}

/// Puts `wanted` in place of its namesake, unless that `is_current` and may stay.
fn place(spec: &mut Editor<'_>, wanted: Value, (list, index): (&str, usize), is_current: bool) {
    let name = wanted["name"].as_str().unwrap_or_default();
    for found_in in [INIT_CONTAINERS, CONTAINERS] {
        let Some(position) = spec.position(found_in, name) else { continue };
        // Other webhooks may have rewritten the image or added settings since. What must agree is the pod's layout.
        let existing = &spec.items(found_in)[position];
        let agrees = |field| contains(&existing[field], &wanted[field]);
        if is_current && ["args", "env", "volumeMounts"].into_iter().all(agrees) {
            return;
        }
        spec.remove(found_in, position);
    }
    spec.insert(list, index, wanted);
}

fn edit<'a>(
    pod: &'a mut Value,
    field: &str,
    patch: &'a mut Vec<Operation>,
) -> Result<Editor<'a>, Refusal> {
    pod.get_mut(field)
        .and_then(|object| Editor::new(object, format!("/{field}"), patch))
        .ok_or(Refusal::NotAPod)
}

/// Whether `actual` has everything that `wanted` has.
fn contains(actual: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Null => true,
        Value::Object(fields) => {
            actual.is_object() && fields.iter().all(|(key, value)| contains(&actual[key], value))
        }
        Value::Array(items) => items
            .iter()
            .all(|item| actual.as_array().into_iter().flatten().any(|other| contains(other, item))),
        scalar => actual == scalar,
    }
}

/// Native sidecars are on by default from Kubernetes 1.29.0. A pre-release of 1.29.0 comes before it.
pub(crate) fn default_placement(git_version: &str) -> Placement {
    let version = git_version.trim_start_matches('v').split('+').next().unwrap_or_default();
    let (numbers, released) =
        version.split_once('-').map_or((version, true), |(numbers, _)| (numbers, false));
    let numbers: Vec<u32> = numbers.split('.').map_while(|number| number.parse().ok()).collect();
    if (numbers.as_slice(), released) >= ([1, 29, 0].as_slice(), true) {
        Placement::NativeSidecar
    } else {
        Placement::Container
    }
}
