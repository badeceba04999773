//! `DoProvider` and `DoProviderConfig`: checks that gate nothing, and a provider's typed APIs.

use std::{sync::Arc, time::Duration};

use doresource_runner::protocol::is_pinned;
use operator_shell::Next;
use reconcile_core::{
    finalize,
    object::{Key, Object},
    status::{Conditions, Truth},
};

use crate::{
    api::{PackageStatus, PluginStatus, Profile, ProfileStatus, ProviderKind, names},
    context::{Context, count, holds, spec_of, status_of},
    fault::{Fault, Reason, compact},
    provider::Provider,
    secrets, typed,
};

pub const PROVIDERS: &str = "doprovider";
pub const CONFIGS: &str = "doproviderconfig";
const RECHECK: Duration = Duration::from_mins(10);
const TYPED: &str = "TypedAPIsReady";

struct Check<'a> {
    context: &'a Context,
    object: &'a Object,
    kind: ProviderKind,
    profile: Profile,
    status: ProfileStatus,
    conditions: Conditions,
}

pub async fn reconcile(context: Arc<Context>, key: Key) -> Result<Next, Fault> {
    let (kind, controller, cache) = match key.namespace() {
        None => (ProviderKind::DoProvider, PROVIDERS, &context.watches.providers),
        Some(_) => (ProviderKind::DoProviderConfig, CONFIGS, &context.watches.configs),
    };
    let Some(object) = protect(&context, controller, &key).await? else {
        context.rechecks.forget(&key);
        return Ok(Next::Done);
    };
    let (profile, status, conditions) =
        (spec_of(&object)?, status_of(&object), Conditions::of(&object));
    let mut check = Check { context: &context, object: &object, kind, profile, status, conditions };
    let born = object["metadata"]["creationTimestamp"].as_str().and_then(|text| text.parse().ok());
    let due = context.rechecks.is_due(&key, born.unwrap_or_default(), RECHECK);

    let schema = check.schema(due).await;
    let credentials = check.credentials().await?;
    let typed = check.typed_apis(due).await;
    let Check { mut status, mut conditions, .. } = check;
    let (reason, message) = match (&schema, credentials) {
        (_, false) => ("CredentialsNotReady", "see the CredentialsReady condition"),
        (Err(_), true) => ("SchemaUnavailable", "see the SchemaFetched condition"),
        (Ok(()), true) => ("Ready", "the profile can be used"),
    };
    conditions.set("Ready", (schema.is_ok() && credentials).into(), reason, message);
    status.dependents = count(context.watches.users_of(&key).len());
    status.observed_generation = object.generation().unwrap_or_default();
    status.conditions = conditions.into_vec();
    context.report(controller, cache, &object, &status).await?;

    if let Some(fault) =
        [schema, typed].into_iter().filter_map(Result::err).find(|fault| fault.reason.is_retried())
    {
        return Err(fault);
    }
    if due {
        context.rechecks.done(&key, RECHECK);
    }
    Ok(Next::RequeueAfter(context.rechecks.remaining(&key)))
}

/// Keeps the in-use finalizer as the flag wants it. Returns the profile unless it is being deleted.
async fn protect(
    context: &Context,
    controller: &'static str,
    key: &Key,
) -> Result<Option<Object>, Fault> {
    let cache = context.watches.profiles(key);
    let Some(profile) = context.ours(cache, key) else { return Ok(None) };
    let (objects, users) = (cache.objects(), context.watches.users_of(key).len());
    if !context.flags.protect_profiles || (profile.is_terminating() && users == 0) {
        finalize::remove(&objects, &profile, names::IN_USE_FINALIZER).await?;
    } else if !profile.is_terminating() {
        finalize::add(&objects, &profile, names::IN_USE_FINALIZER).await?;
    } else if profile.has_finalizer(names::IN_USE_FINALIZER) {
        let (mut status, mut conditions) =
            (status_of::<ProfileStatus>(&profile), Conditions::of(&profile));
        for kind in ["SchemaFetched", "PluginReady", "CredentialsReady", TYPED] {
            conditions.keep(kind);
        }
        let blocked =
            Reason::DeletionBlocked.because("deletion waits for the resources that name it");
        context.fail(&profile, &mut conditions, "Ready", &blocked).await;
        (status.dependents, status.conditions) = (count(users), conditions.into_vec());
        context.report(controller, cache, &profile, &status).await?;
    }
    Ok(cache.get(key).filter(|profile| !profile.is_terminating()))
}

impl<'a> Check<'a> {
    async fn provider<'t>(&self, token: &'t str) -> Result<Provider<'t>, Fault>
    where
        'a: 't,
    {
        let binding = self.context.bind(self.namespace(), Some(self.kind), &self.profile).await?;
        Ok(Provider::new(self.context, binding, token))
    }

    fn namespace(&self) -> &str {
        self.object.namespace().unwrap_or_default()
    }

    async fn schema(&mut self, due: bool) -> Result<(), Fault> {
        let known = holds(self.object, "SchemaFetched");
        if known && !due {
            self.conditions.keep("SchemaFetched");
            self.conditions.keep("PluginReady");
            return Ok(());
        }
        if Some(self.status.observed_generation) != self.object.generation()
            && !is_pinned(&self.profile.package)
        {
            let message = format!(
                "the package {} has no version, so results may change",
                self.profile.package
            );
            self.context.events.warn(self.object, "ProviderNotPinned", &message).await;
        }
        let fetched = async { self.provider("").await?.schema().await }.await;
        let flags = &self.context.flags;
        let cache_path =
            flags.plugin_cache_pvc.as_ref().map(|_| flags.plugin_cache_mount_path.clone());
        self.status.plugin = Some(PluginStatus {
            ready: fetched.is_ok(),
            cache_path: cache_path.unwrap_or_default(),
        });
        let schema = fetched.inspect_err(|fault| {
            let reason = if matches!(fault.reason, Reason::Runner(_)) {
                fault.reason
            } else {
                Reason::SchemaUnavailable
            }
            .to_string();
            self.conditions.set("SchemaFetched", Truth::False, &reason, &fault.message);
            self.conditions.set(
                "PluginReady",
                Truth::False,
                &reason,
                "see the SchemaFetched condition",
            );
        })?;
        let package =
            Some(PackageStatus { name: schema.name.clone(), version: schema.version.clone() });
        if !known || package != self.status.package {
            self.status.last_schema_fetch_time = format!("{:.0}", jiff::Timestamp::now());
        }
        self.status.package = package;
        let message = format!("fetched the schema of {} {}", schema.name, schema.version);
        self.conditions.set("SchemaFetched", Truth::True, "SchemaFetched", &message);
        self.conditions.set("PluginReady", Truth::True, "PluginAvailable", "the plugin runs");
        Ok(())
    }

    /// Whether the credentials are in order.
    async fn credentials(&mut self) -> Result<bool, Fault> {
        let key =
            self.context.tenant(self.namespace(), Some(self.kind), &self.profile).credentials_key();
        let needs_grant =
            self.context.flags.require_secret_grant && self.kind == ProviderKind::DoProviderConfig;
        let (ready, reason, message) = if self.profile.credentials_secret_ref.is_none() {
            (true, "NotRequired", "the default credentials apply".to_owned())
        } else if let Some(secret) = self.context.secrets.read(&key).await? {
            let data = secrets::data(&secret);
            let missing: Vec<_> = self
                .profile
                .credential_keys
                .iter()
                .filter(|key| !data.contains_key(*key))
                .cloned()
                .collect();
            match secrets::check_access(&secret, self.namespace(), needs_grant) {
                Err(fault) => (false, "SecretNotAllowed", fault.message),
                Ok(()) if missing.is_empty() => {
                    (true, "CredentialsReady", format!("Secret {key} has the keys needed"))
                }
                Ok(()) => {
                    (false, "KeysMissing", format!("Secret {key} lacks {}", missing.join(", ")))
                }
            }
        } else {
            (false, "SecretNotFound", format!("Secret {key} does not exist"))
        };
        self.conditions.set("CredentialsReady", ready.into(), reason, &compact(&message));
        Ok(ready)
    }

    async fn typed_apis(&mut self, due: bool) -> Result<(), Fault> {
        let tokens = &self.profile.typed_resources;
        if self.kind != ProviderKind::DoProvider || tokens.is_empty() {
            return Ok(());
        }
        let crds = &self.context.watches.crds;
        let served = |token: &String| typed::crd_of(crds, token).filter(typed::is_established);
        let all_served = || tokens.iter().all(|token| served(token).is_some());
        if !due && holds(self.object, TYPED) && all_served() {
            self.conditions.keep(TYPED);
            return Ok(());
        }
        // One bad type does not hold up the others.
        let mut outcome = Ok(());
        for token in tokens {
            outcome = outcome.and(self.serve(token).await);
        }
        match &outcome {
            Ok(()) if all_served() => {
                let kinds = tokens.iter().filter_map(|token| {
                    Some(format!("{token} as {}", typed::storage_kind(&served(token)?).name()))
                });
                let message = format!("serves {}", kinds.collect::<Vec<_>>().join(", "));
                self.conditions.set(TYPED, Truth::True, TYPED, &compact(&message));
            }
            Ok(()) => self.conditions.set(
                TYPED,
                Truth::Unknown,
                "Establishing",
                "waiting for the API server to accept the CRDs",
            ),
            Err(fault) if fault.reason == Reason::Conflict => _ = self.conditions.keep(TYPED),
            Err(fault) => {
                if self
                    .conditions
                    .previous(TYPED)
                    .is_none_or(|known| known.message != fault.message)
                {
                    self.context.events.warn(self.object, "TypedAPIFailed", &fault.message).await;
                }
                self.conditions.set(TYPED, Truth::False, "TypedAPIFailed", &fault.message);
            }
        }
        outcome
    }

    async fn serve(&self, token: &str) -> Result<(), Fault> {
        let schema = self.provider(token).await?.resource_schema().await?;
        typed::serve_type(self.context, token, &schema).await
    }
}
