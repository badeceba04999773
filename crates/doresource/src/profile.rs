//! `DoProvider` and `DoProviderConfig`: checks that gate nothing, and a provider's typed APIs.

use std::{sync::Arc, time::Duration};

use doresource_runner::protocol::is_pinned;
use operator_shell::Scope;
use reconcile_core::{
    driver::{self, Controller, Handle, Level, Next, Reconciler},
    object::{DecodeError, Key, Kind, Object},
    pace::Timer,
    status::Truth,
    watch::Change,
};

use crate::{
    api::{
        PackageStatus, PluginStatus, Profile, ProfileStatus, ProviderKind, Specified, count, names,
        status_of,
    },
    binding, caches,
    changes::{after_start, recount, same_spec, same_spec_and_annotations, unlike_versions},
    conditions::{self, holds},
    provider::Provider,
    reason::{Cause, Reason, Result, Stop, StopExt, compact},
    secrets,
    shared::Shared,
    typed::{registry::Source, serve},
};

const RECHECK: Duration = Duration::from_mins(10);
const SCHEMA: &str = "SchemaFetched";
const PLUGIN: &str = "PluginReady";
const CREDENTIALS: &str = "CredentialsReady";
const TYPED: &str = "TypedAPIsReady";

type Pass = driver::Pass<Profiles>;

pub struct Profiles {
    shared: Arc<Shared>,
    kind: ProviderKind,
}

pub fn controller(shared: &Arc<Shared>, kind: ProviderKind) -> Controller<Profiles> {
    let (name, scope) = match kind {
        ProviderKind::DoProvider => ("doprovider", Scope::Cluster),
        ProviderKind::DoProviderConfig => ("doproviderconfig", Scope::Shard),
    };
    let (caches, profiles) = (&shared.caches, || Profiles { shared: Arc::clone(shared), kind });
    let (handle, wiring) = (Handle::new(caches.profiles(kind)), &Arc::new(profiles()));
    let controller = (shared.controller(name, profiles(), &handle, scope))
        .trigger(|change| change.differs(same_spec_and_annotations))
        .watches(&caches.secrets, after_start(wiring, Profiles::naming))
        .watches(&caches.crds, after_start(wiring, Profiles::serving))
        .on_change(&caches.resources, recount(&handle, after_start(wiring, named_by)));
    if shared.flags.protect_profiles {
        controller.finalizer(names::IN_USE_FINALIZER)
    } else {
        controller.finalizer_on_demand(names::IN_USE_FINALIZER)
    }
}

fn named_by(_: &Profiles, resource: &Change<'_>) -> Vec<Key> {
    unlike_versions(resource, same_spec).iter().filter_map(caches::profile_of).collect()
}

impl Reconciler for Profiles {
    type Kind = Specified<Profile>;
    type Status = ProfileStatus;
    type Reason = Reason;
    /// When it is next checked.
    type State = Timer;

    async fn apply(&self, profile: Self::Kind, pass: &mut Pass) -> Result<Next> {
        if !self.shared.flags.protect_profiles {
            pass.remove_finalizer().await?;
        }
        let profile = &profile.spec;
        let served = self.tokens(profile).iter().filter_map(|token| self.crd_of(token));
        pass.state.note(served.map(|crd| crd.resource_version().to_owned()).collect::<Vec<_>>());
        let is_due = pass.state.is_due(pass.context.object().created(), RECHECK);

        let schema = self.check_schema(pass, profile, is_due).await;
        self.check_credentials(pass, profile).await?;
        let typed = self.serve_types(pass, profile, is_due).await;
        // What only a change can mend is in the conditions, and is looked at again in time.
        [schema, typed]
            .into_iter()
            .find(|it| it.as_ref().is_err_and(|it| !it.is_stalled()))
            .transpose()?;
        if is_due {
            pass.state.done(RECHECK);
        }
        Ok(Next::RequeueAfter(pass.state.remaining()))
    }

    async fn clean_up(&self, pass: &mut Pass) -> Result {
        if self.shared.flags.protect_profiles && self.dependents(pass) > 0 {
            return Err(
                Reason::DeletionBlocked.wait("deletion waits for the resources that name it")
            );
        }
        Ok(())
    }

    async fn report(&self, pass: &mut Pass, stop: Option<&Stop>) {
        pass.status.dependents = self.dependents(pass);
        if let Some(blocked) = stop.filter(|it| it.is(Reason::DeletionBlocked)) {
            for kind in [SCHEMA, PLUGIN, CREDENTIALS, TYPED] {
                pass.conditions.keep(kind);
            }
            return conditions::fail(pass, "Ready", &Cause::of(blocked));
        }
        // A pass that has not come through its checks has nothing to say.
        if pass.conditions.current().iter().all(|it| it.type_ != CREDENTIALS) {
            return pass.keep_status();
        }
        let cause = |kind| {
            let conditions = pass.conditions.current();
            conditions
                .iter()
                .find(|it| it.type_ == kind)
                .map(|it| it.message.clone())
                .unwrap_or_default()
        };
        let (reason, message) = match [SCHEMA, CREDENTIALS].map(|it| pass.conditions.holds(it)) {
            [_, false] => ("CredentialsNotReady", cause(CREDENTIALS)),
            [false, true] => ("SchemaUnavailable", cause(SCHEMA)),
            [true, true] => ("Ready", "the profile can be used".to_owned()),
        };
        pass.conditions.set("Ready", (reason == "Ready").into(), reason, &message);
        pass.status.observed_generation = pass.object().generation().unwrap_or_default();
    }

    fn read_status(object: &Object) -> Result<ProfileStatus, DecodeError> {
        Ok(status_of(object))
    }
}

impl Profiles {
    fn naming(&self, secret: &Change<'_>) -> Vec<Key> {
        let named = caches::naming_secret(self.shared.caches.profiles(self.kind), secret.object());
        named.into_iter().filter(|it| self.shared.binder.may_mean(it, secret.object())).collect()
    }

    fn serving(&self, crd: &Change<'_>) -> Vec<Key> {
        match Source::of(crd.object()).filter(|_| self.kind == ProviderKind::DoProvider) {
            Some(Source::Resource(token)) => self.shared.caches.providers_serving(&token),
            _ => Vec::new(),
        }
    }

    fn dependents(&self, pass: &Pass) -> i32 {
        count(self.shared.caches.users_of(&pass.target().key).len())
    }

    fn tokens<'a>(&self, profile: &'a Profile) -> &'a [String] {
        if self.kind == ProviderKind::DoProvider { &profile.typed_resources } else { &[] }
    }

    fn crd_of(&self, token: &str) -> Option<Object> {
        serve::crd_of(&self.shared.caches.crds, token)
    }

    async fn check_schema(&self, pass: &mut Pass, profile: &Profile, is_due: bool) -> Result {
        let (shared, object) = (&*self.shared, pass.object().clone());
        let is_known = holds(&object, SCHEMA);
        if is_known && !is_due {
            pass.conditions.keep(SCHEMA);
            pass.conditions.keep(PLUGIN);
            return Ok(());
        }
        let package = &profile.package;
        if Some(pass.status.observed_generation) != object.generation() && !is_pinned(package) {
            let message = format!("the package {package} has no version, so results may change");
            pass.announce(Level::Warning, "ProviderNotPinned", message);
        }
        let namespace = object.namespace().unwrap_or_default();
        let fetched = match shared.binder.bind(namespace, Some(self.kind), profile).await {
            Ok(binding) => Provider::new(shared, binding, "").schema().await.map_err(Stop::from),
            Err(stop) => Err(stop),
        };
        let mount =
            shared.flags.plugin_cache_pvc.as_ref().map(|_| &shared.flags.plugin_cache_mount_path);
        let cache_path = mount.cloned().unwrap_or_default();
        pass.status.plugin = Some(PluginStatus { ready: fetched.is_ok(), cache_path });
        let schema = fetched.inspect_err(|stop| {
            let Cause { reason, message } = Cause::of(stop);
            let is_specific =
                matches!(reason, Reason::Runner(_) | Reason::InvalidRunner | Reason::InvalidSpec);
            let reason = if is_specific { reason } else { Reason::SchemaUnavailable }.to_string();
            pass.conditions.set(SCHEMA, Truth::False, &reason, &message);
            pass.conditions.set(PLUGIN, Truth::False, &reason, "see the SchemaFetched condition");
        })?;
        let found = PackageStatus { name: schema.name.clone(), version: schema.version.clone() };
        if pass.status.package.replace(found.clone()) != Some(found) || !is_known {
            pass.status.last_schema_fetch_time = format!("{:.0}", jiff::Timestamp::now());
        }
        let message = format!("fetched the schema of {} {}", schema.name, schema.version);
        pass.conditions.set(SCHEMA, Truth::True, SCHEMA, &message);
        pass.conditions.set(PLUGIN, Truth::True, "PluginAvailable", "the plugin runs");
        Ok(())
    }

    async fn check_credentials(&self, pass: &mut Pass, profile: &Profile) -> Result {
        let (shared, namespace) = (&self.shared, pass.object().namespace().unwrap_or_default());
        let key = shared.binder.tenant(namespace, Some(self.kind), profile).credentials_key();
        let needs_grant =
            shared.flags.require_secret_grant && self.kind != ProviderKind::DoProvider;
        let unread = if profile.config_from.is_empty() {
            None
        } else {
            let bound = shared.binder.bind(namespace, Some(self.kind), profile).await;
            bound
                .err()
                .filter(|it| it.is(Reason::CredentialsNotReady) || it.is(Reason::SecretNotAllowed))
        };
        let (ready, reason, message) = if let Some(stop) = unread {
            (false, "CredentialsNotReady", Cause::of(&stop).message)
        } else if profile.credentials_secret_ref.is_none() {
            (true, "NotRequired", "the default credentials apply".to_owned())
        } else if let Some(secret) = shared.binder.secrets.read(&key).await? {
            let (data, mut missing) = (secrets::data(&secret), binding::required_keys(profile));
            missing.retain(|key| !data.contains_key(key));
            match (secrets::check_access(&secret, namespace, needs_grant), missing.join(", ")) {
                (Err(cause), _) => (false, "SecretNotAllowed", cause.message),
                _ if missing.is_empty() => {
                    (true, CREDENTIALS, format!("Secret {key} has the keys needed"))
                }
                (_, missing) => (false, "KeysMissing", format!("Secret {key} lacks {missing}")),
            }
        } else {
            (false, "SecretNotFound", format!("Secret {key} does not exist"))
        };
        pass.conditions.set(CREDENTIALS, ready.into(), reason, &compact(&message));
        Ok(())
    }

    async fn serve_types(&self, pass: &mut Pass, profile: &Profile, is_due: bool) -> Result {
        let tokens = self.tokens(profile);
        if tokens.is_empty() {
            return Ok(());
        }
        let served_as = |token: &String| {
            let crd = self.crd_of(token).filter(|crd| crd.is_true("Established"))?;
            Some(format!("{token} as {}", Kind::stored_by(&crd)?.name()))
        };
        let all_served = || tokens.iter().map(served_as).collect::<Option<Vec<_>>>();
        if !is_due && holds(pass.object(), TYPED) && all_served().is_some() {
            pass.conditions.keep(TYPED);
            return Ok(());
        }
        // One bad type does not hold up the others.
        let mut outcome = Ok(());
        for token in tokens {
            outcome = outcome.and(self.serve(profile, token).await);
        }
        let (truth, reason, message) = match (&outcome, all_served()) {
            (Ok(()), Some(kinds)) => (Truth::True, TYPED, format!("serves {}", kinds.join(", "))),
            (Ok(()), None) => (
                Truth::Unknown,
                "Establishing",
                "waiting for the API server to accept the CRDs".into(),
            ),
            (Err(stop), _) if stop.is_conflict() => {
                pass.conditions.keep(TYPED);
                return outcome;
            }
            (Err(stop), _) => (Truth::False, "TypedAPIFailed", Cause::of(stop).message),
        };
        if outcome.is_err() {
            conditions::warn_once(pass, TYPED, reason, &message);
        }
        pass.conditions.set(TYPED, truth, reason, &compact(&message));
        outcome
    }

    async fn serve(&self, profile: &Profile, token: &str) -> Result {
        let binding = self.shared.binder.bind("", Some(self.kind), profile).await?;
        let schema = Provider::new(&self.shared, binding, token).resource_schema().await?;
        let Shared { shell, caches, .. } = &*self.shared;
        serve::serve_type(&shell.client(), &caches.crds, token, &schema).await
    }
}
