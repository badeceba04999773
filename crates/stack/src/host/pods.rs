//! Agents in pods: a StatefulSet, a headless Service and a Secret for each workspace.

use std::net::{IpAddr, SocketAddr};

use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{Pod, Secret, Service},
};
use kube::Api;
use operator_shell::Shell;
use reconcile_core::{
    apply,
    driver::{Context, Error, Stop},
    object::{Key, Kind, Objects},
    pace::Priority,
    watch::{Cache, drop_managed_fields},
};
use serde_json::{Value, json};
use server_kit::pod::Status;
use stack_agent::{Identity, PORT};

use super::{
    Endpoint, Presence, Route,
    manifests::{self, CERTIFICATE_ANNOTATION, Extras, PROGRAM_KEY, REVISION_ANNOTATION},
    pod_state,
    tokens::Tokens,
};
use crate::{
    api::{
        WorkspaceSpec,
        names::{COMPONENT_LABEL, MANAGER, WORKSPACE_LABEL},
    },
    children,
    events::Event,
    flags::Flags,
    lookup,
    stop::if_refused,
    workspace::state::{NAMESPACE_TERMINATING, Reason, Unready},
};

const INITIALIZED_ANNOTATION: &str = "auto.pulumi.com/initialized";

/// What [`Pods::ensure`] must know beyond the spec.
pub struct Needs {
    /// A run is in progress, so the pod must stay.
    pub busy: bool,
    /// The text of the Program that the init container is to fetch.
    pub program: Option<String>,
}

pub struct Pods {
    pub tokens: Tokens,
    flags: Flags,
    cache: Cache,
    sets: Objects,
    services: Objects,
    secrets: Objects,
}

impl Pods {
    /// Caches only what carries the workspace label, and of pods only their state.
    pub async fn start(
        shell: &Shell,
        flags: &Flags,
        changed: impl Fn(Key, Priority) + Clone + Send + Sync + 'static,
    ) -> Self {
        let watch = |kind| {
            let changed = changed.clone();
            shell
                .watch(kind)
                .labels(format!("{COMPONENT_LABEL}=workspace"))
                .page_size(100)
                .on_change(move |change| {
                    if let Some(name) = change.object().label(WORKSPACE_LABEL) {
                        changed(Key::new(change.object().namespace(), name), change.priority());
                    }
                })
        };
        let caches = [
            watch(Kind::of::<Pod>()).trim(state_only).start(),
            watch(Kind::of::<StatefulSet>()).start(),
            watch(Kind::of::<Service>()).start(),
        ];
        for cache in &caches {
            cache.ready().await;
        }
        let [cache, sets, services] = caches;
        let accounts = Api::namespaced(shell.client(), shell.namespace());
        Self {
            tokens: Tokens::new(accounts, flags.pod_sa_name.clone().unwrap_or_default()),
            flags: flags.clone(),
            secrets: Objects::new(shell.client(), Kind::of::<Secret>()),
            cache,
            sets: sets.objects(),
            services: services.objects(),
        }
    }

    /// Whether the pod is one that upstream's operator started and set up.
    pub fn runs_upstreams_agent(&self, workspace: &Key) -> bool {
        self.cache.get(&pod_key(workspace)).is_some_and(|pod| {
            pod.annotation(CERTIFICATE_ANNOTATION).is_none()
                && pod.annotation(INITIALIZED_ANNOTATION).is_some()
        })
    }

    pub async fn ensure(
        &self,
        pass: &Context,
        spec: &WorkspaceSpec,
        needs: Needs,
    ) -> Result<(), Stop<Reason>> {
        let workspace = pass.object().key();
        if !matches!(spec.security_profile.as_str(), "" | "restricted" | "baseline") {
            return Err(
                Reason::SpecInvalid.because("securityProfile must be restricted or baseline")
            );
        }
        let certificate = self.secret(pass, needs.program.as_deref()).await.map_err(refused)?;
        let service = manifests::service(&workspace, spec);
        children::apply(pass, &self.services, service, None).await.map_err(refused)?;
        let extras = Extras {
            agent_image: self.flags.agent_image.as_deref().unwrap_or_default(),
            cluster_assigns_user: self.flags.cluster_assigns_user,
            agent_pull_policy: &self.flags.agent_image_pull_policy,
            certificate: &certificate,
            max_artifact_bytes: self.flags.flux_max_untar_size_bytes,
            max_checkout_bytes: self.flags.git_max_size_bytes,
            program: needs.program.is_some(),
        };
        let (set, revision) = manifests::stateful_set(&workspace, spec, &extras);
        let pod = self.cache.get(&pod_key(&workspace));
        let outdated =
            pod.as_ref().is_some_and(|pod| pod.annotation(REVISION_ANNOTATION) != Some(&revision));
        if outdated && needs.busy {
            return Err(
                Reason::RollingUpdate.because("the pod will be replaced once its run has ended")
            );
        }
        if let Err(error) = children::apply(pass, &self.sets, set, None).await {
            if matches!(&error, Error::Api(it) if it.has_cause("FieldValueForbidden") && !needs.busy)
                && let Some(old) =
                    children::find(pass, &self.sets, &manifests::name(&workspace)).await?
                && !manifests::can_update(&workspace, &old.spec()?)
            {
                self.sets.delete(&old).await?;
                let note = "the StatefulSet is recreated, as a field that cannot change had to";
                Event::Migrated.publish(pass, note).await;
                return Err(Reason::RollingUpdate.because(note));
            }
            return Err(refused(error));
        }
        match pod {
            None => Err(Reason::WaitingForReplicas.because(format!(
                "there is no pod yet; if that lasts, the Events of StatefulSet {} say why",
                manifests::name(&workspace)
            ))),
            Some(pod) if outdated || pod.is_terminating() => {
                Err(Reason::RollingUpdate.because("the pod is being replaced"))
            }
            Some(_) => Ok(()),
        }
    }

    /// Keeps the agent's Secret, and returns the certificate in it.
    async fn secret(&self, pass: &Context, program: Option<&str>) -> Result<String, Error> {
        let workspace = pass.object().key();
        let name = manifests::secret_name(&workspace);
        let existing = children::find(pass, &self.secrets, &name).await?;
        let mut entries = existing.as_ref().map(lookup::texts).unwrap_or_default();
        let stored = entries.remove("tls.crt").zip(entries.remove("tls.key"));
        let stored = stored.map(|(certificate, key)| Identity { certificate, key: key.into() });
        let identity = stored
            .filter(|known| known.server_config().is_ok())
            .map_or_else(Identity::generate, Ok)
            .map_err(Error::other)?;
        let mut data = json!({"tls.crt": identity.certificate, "tls.key": identity.key.expose()});
        if let Some(program) = program {
            data[PROGRAM_KEY] = program.into();
        }
        let metadata = json!({"name": name, "labels": manifests::labels(&workspace)});
        let secret = json!({"metadata": metadata, "stringData": data});
        children::apply(pass, &self.secrets, secret, None).await?;
        Ok(identity.certificate)
    }

    pub async fn locate(&self, workspace: &Key) -> Result<Presence, Error> {
        let key = pod_key(workspace);
        let pod = match self.cache.get(&key) {
            None => lookup::live(&self.cache.objects(), &key).await?,
            cached => cached,
        };
        let Some(pod) = pod else { return Ok(Presence::Absent) };
        let status = Status::of(&pod);
        if status.has_ended() {
            return Ok(Presence::Absent);
        }
        let uid = Some(pod.uid().to_owned());
        let Some(certificate) = pod.annotation(CERTIFICATE_ANNOTATION) else {
            let why =
                Unready(Reason::RollingUpdate, "the pod has another operator's agent".to_owned());
            return Ok(Presence::Down { pod: uid, why });
        };
        let ip = match pod_state::address(&status) {
            Ok(ip) => ip.parse::<IpAddr>().map_err(Error::other)?,
            Err(why) => return Ok(Presence::Down { pod: uid, why }),
        };
        // By address, since DNS learns of a new pod late, and forgets a terminating one early.
        let address = self.flags.workspace_localhost.clone();
        let address = address.unwrap_or_else(|| SocketAddr::new(ip, PORT).to_string());
        let namespace = workspace.namespace().unwrap_or_default();
        Ok(Presence::Listening(Endpoint {
            name: format!("{}.{namespace}:{PORT}", manifests::name(workspace)),
            pod: uid,
            route: Route::Pod { address, certificate: certificate.to_owned() },
        }))
    }

    pub async fn mark_initialized(&self, workspace: &Key) -> Result<(), Error> {
        let pod = self.cache.get(&pod_key(workspace));
        if let Some(pod) = pod.filter(|pod| pod.annotation(INITIALIZED_ANNOTATION).is_none()) {
            let mark = json!({"metadata": {"annotations": {INITIALIZED_ANNOTATION: "true"}}});
            apply::amend(&self.cache.objects(), &pod, MANAGER, mark).await?;
        }
        Ok(())
    }
}

fn pod_key(workspace: &Key) -> Key {
    Key::new(workspace.namespace(), &format!("{}-0", manifests::name(workspace)))
}

fn refused(error: Error) -> Stop<Reason> {
    match error {
        Error::Api(error) if error.is_namespace_terminating() => {
            Reason::ApplyFailed.because(NAMESPACE_TERMINATING)
        }
        error => if_refused(error).map_reason(|()| Reason::ApplyFailed),
    }
}

fn state_only(pod: &mut Value) {
    pod["spec"].take();
    drop_managed_fields(pod);
    let kept = ["name", "image", "state", "lastState"];
    for list in ["/status/initContainerStatuses", "/status/containerStatuses"] {
        let containers = pod.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for container in containers.filter_map(Value::as_object_mut) {
            container.retain(|field, _| kept.contains(&field.as_str()));
        }
    }
}
