//! Which package and credentials serve an object, and whether it may use them.

use doresource_runner::protocol::{Credentials, is_local};
use reconcile_core::object::{Key, Object};
use serde::{Deserialize, Serialize};

use crate::{
    api::{
        DoResourceSpec, Profile, ProviderKind, ProviderRef, RunnerTemplate, SecretKeyRef, spec_of,
    },
    caches::Caches,
    flags::{Flags, NamespaceMode, RunnerMode},
    reason::{Cause, Reason, Result},
    runners::template,
    secrets::{self, Secrets},
    settings::Settings,
    values::short_hash,
};

/// Who a runner works for. Two that differ share no process and no pod.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tenant {
    /// The object's namespace; empty for the checks of a `DoProvider`.
    pub namespace: String,
    pub credentials_namespace: String,
    pub credentials_name: String,
    /// Whether the tenant chooses the plugins, which then must not meet an administrator's.
    #[serde(default)]
    pub own_plugins: bool,
}

impl Tenant {
    pub fn credentials_key(&self) -> Key {
        Key::new(Some(&self.credentials_namespace), &self.credentials_name)
    }
}

/// All that it takes to call a provider for one object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Binding {
    pub package: String,
    pub tenant: Tenant,
    pub credentials: Credentials,
    /// Whether a tenant chose their Secret, rather than an administrator.
    #[serde(default)]
    pub chosen_by_tenant: bool,
    /// Whether there is no Secret, so that the provider has only the identity of its runner.
    /// `None` in older records.
    #[serde(default)]
    pub ambient: Option<bool>,
    /// The keys without which the provider could fall back on the identity of its runner.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub required_keys: Vec<String>,
    #[serde(default, skip_serializing_if = "Settings::is_empty")]
    pub settings: Settings,
    /// The version of their Secret, if it exists.
    #[serde(skip)]
    pub credentials_version: Option<String>,
}

impl Binding {
    /// Changes whenever a provider might answer differently.
    pub fn revision(&self) -> String {
        let revision = format!("{} {:?} {:?}", self.package, self.tenant, self.credentials_version);
        if self.settings.is_empty() {
            return revision;
        }
        format!("{revision} {}", short_hash(serde_json::json!(self.settings).to_string(), 32))
    }

    /// Whether it takes its credentials from where `recorded` did, and is configured for the same
    /// place. The values of credentials may differ.
    pub fn has_identity_of(&self, recorded: &Self) -> bool {
        self.has_sources_of(recorded)
            && recorded.was_ambient().is_none_or(|ambient| self.ambient == Some(ambient))
    }

    /// The same, whether or not their Secret exists.
    pub fn has_sources_of(&self, recorded: &Self) -> bool {
        self.tenant.credentials_key() == recorded.tenant.credentials_key()
            && self.settings.changes_since(&recorded.settings).is_empty()
    }

    /// How its identity differs from that of `recorded`, for messages.
    pub fn change_since(&self, recorded: &Self) -> String {
        let (before, now) = (recorded.identity(), self.identity());
        let settings = self.settings.changes_since(&recorded.settings).join(", ");
        if settings.is_empty() || before != now {
            format!("the credentials have changed from {before} to {now}")
        } else {
            format!("the profile's settings have changed in {settings}")
        }
    }

    fn was_ambient(&self) -> Option<bool> {
        self.ambient.or((!self.credentials.0.is_empty()).then_some(false))
    }

    /// Where its credentials come from, for messages.
    pub fn identity(&self) -> String {
        match self.ambient {
            Some(true) => "the runner's own identity".to_owned(),
            _ => format!("Secret {}", self.tenant.credentials_key()),
        }
    }

    /// Its credentials with the package and settings of `recorded`, if the settings differ. A typo
    /// in a checksum or a proxy must not replace the only settings that are known to work.
    pub fn until_proven(&self, recorded: &Self) -> Self {
        let mut settings = recorded.settings.clone();
        settings.secrets.clone_from(&self.settings.secrets);
        if settings == self.settings {
            return self.clone();
        }
        Self { package: recorded.package.clone(), settings, ..self.clone() }
    }

    /// The binding to keep for teardown. It keeps the credentials only if they live in the
    /// object's namespace, whose deletion would take them away first.
    pub fn for_record(&self) -> Self {
        let mut kept = Self { credentials_version: None, ..self.clone() };
        if self.tenant.credentials_namespace != self.tenant.namespace {
            (kept.credentials, kept.settings.secrets) = Default::default();
        }
        kept
    }
}

/// Makes bindings, from profiles and Secrets.
pub struct Binder {
    pub flags: Flags,
    pub runner_namespace: String,
    pub caches: Caches,
    pub secrets: Secrets,
}

impl Binder {
    /// Whether an object that gives the Secret's name may mean this very one.
    pub fn may_mean(&self, user: &Key, secret: &Object) -> bool {
        [user.namespace(), Some(&self.runner_namespace)].contains(&secret.namespace())
    }

    /// The namespace of the Secrets that `valuesFrom` names.
    pub fn input_namespace<'a>(&'a self, namespace: &'a str) -> &'a str {
        if self.flags.mode() == RunnerMode::Exec { namespace } else { self.runner_home(namespace) }
    }

    /// The namespace in which work for `namespace` runs.
    pub fn runner_home<'a>(&'a self, namespace: &'a str) -> &'a str {
        let own =
            self.flags.runner_namespace_mode == NamespaceMode::Resource && !namespace.is_empty();
        if own { namespace } else { &self.runner_namespace }
    }

    /// Binds a resource through its profile, if it is allowed to.
    pub async fn bind_resource(&self, namespace: &str, spec: &DoResourceSpec) -> Result<Binding> {
        let named = spec.provider_ref.as_ref();
        let kind = named.map(|named| named.kind);
        if self.flags.require_provider_ref && kind != Some(ProviderKind::DoProvider) {
            return Err(Reason::ProviderRequired.stop("spec.providerRef must name a DoProvider"));
        }
        let profile = self.profile(namespace, spec)?;
        named.map_or(Ok(()), |named| admit(spec, named, &profile))?;
        self.bind(namespace, kind, &profile).await
    }

    /// Binds a resource that is being deleted and has no recorded binding, skipping the allow-list.
    pub async fn bind_leniently(&self, namespace: &str, spec: &DoResourceSpec) -> Result<Binding> {
        let kind = spec.provider_ref.as_ref().map(|named| named.kind);
        self.bind(namespace, kind, &self.profile(namespace, spec)?).await
    }

    /// A recorded binding, with its credentials as they are now, or else as they were recorded.
    pub async fn rebind(&self, recorded: &Binding, spec: &DoResourceSpec) -> Result<Binding> {
        let mut binding = recorded.clone();
        // An older record names no keys.
        if binding.required_keys.is_empty()
            && let Ok(profile) = self.profile(&binding.tenant.namespace, spec)
            && profile
                .credentials_secret_ref
                .is_some_and(|it| it.name == binding.tenant.credentials_name)
        {
            binding.required_keys = profile.credential_keys;
        }
        binding.tenant.own_plugins = binding.chosen_by_tenant;
        self.read_config(&mut binding).await?;
        binding.settings.complete()?;
        if !binding.has_sources_of(recorded) {
            // A Secret now names another region or account than the resource is in.
            if recorded.settings.secrets.0.is_empty() {
                let message = format!("{}; change it back", binding.change_since(recorded));
                return Err(Reason::CredentialsNotReady.stop(message));
            }
            binding.settings = recorded.settings.clone();
        }
        if binding.ambient == Some(true) {
            return Ok(binding);
        }
        let key = binding.tenant.credentials_key();
        let is_optional = binding.ambient.is_none() && key.name() == self.flags.credentials_secret;
        match self.secrets.read(&key).await? {
            Some(secret) => self.with_credentials(binding, &secret),
            None if is_optional || !binding.credentials.0.is_empty() => Ok(binding),
            // It was there, and empty.
            None if key.namespace() == Some(&binding.tenant.namespace) => Ok(binding),
            None => Err(Reason::CredentialsNotReady
                .stop(format!("Secret {key}, which the resource was made with, does not exist"))),
        }
    }

    /// Binds to a profile of this kind, or to the bare package of a resource that names none.
    pub async fn bind(
        &self,
        namespace: &str,
        kind: Option<ProviderKind>,
        profile: &Profile,
    ) -> Result<Binding> {
        let by_tenant = kind != Some(ProviderKind::DoProvider);
        if by_tenant
            && self.flags.runner_namespace_mode == NamespaceMode::Resource
            && is_local(&profile.package)
        {
            let message = format!(
                "{} is a file of the runner, which only a DoProvider may name",
                profile.package
            );
            return Err(Reason::PackageNotAllowed.stop(message));
        }
        let named = profile.credentials_secret_ref.is_some();
        let mut binding = Binding {
            required_keys: if named { required_keys(profile) } else { Vec::new() },
            settings: Settings::of(profile, self.runner(namespace, by_tenant, profile)?)?,
            package: profile.package.clone(),
            tenant: self.tenant(namespace, kind, profile),
            credentials: Credentials::default(),
            chosen_by_tenant: by_tenant,
            ambient: Some(true),
            credentials_version: None,
        };
        self.read_config(&mut binding).await?;
        binding.settings.complete()?;
        let key = binding.tenant.credentials_key();
        if !named && self.secrets.version(&key).is_none() {
            return Ok(binding);
        }
        match self.secrets.read(&key).await? {
            Some(secret) => self.with_credentials(binding, &secret),
            // The provider would fall back on the identity of its runner or node.
            None if named => {
                Err(Reason::CredentialsNotReady.stop(format!("Secret {key} does not exist")))
            }
            None => Ok(binding),
        }
    }

    /// The profile's pod template, if it may have it, with the service account that it gets.
    fn runner(
        &self,
        namespace: &str,
        by_tenant: bool,
        profile: &Profile,
    ) -> Result<RunnerTemplate> {
        let invalid = |problem: &str| Reason::InvalidRunner.stop(format!("spec.runner{problem}"));
        let mut runner = profile.runner.clone();
        if self.flags.mode() == RunnerMode::Exec {
            let problem = " needs runner pods, and --runner-mode is exec";
            return if runner == RunnerTemplate::default() {
                Ok(runner)
            } else {
                Err(invalid(problem))
            };
        }
        template::check(&runner).map_err(|it| invalid(&format!(".{it}")))?;
        if by_tenant {
            let is_at_home = self.runner_home(namespace) != self.runner_namespace;
            template::admit(&runner, is_at_home).map_err(|it| invalid(&format!(".{it}")))?;
        }
        // Like a Secret of the runner namespace, its account is not for plugins of a tenant's choice.
        if runner.service_account_name.is_empty() && !(by_tenant && self.flags.require_secret_grant)
        {
            runner
                .service_account_name
                .clone_from(&self.flags.runner_template.service_account_name);
        }
        Ok(runner)
    }

    /// Reads the Secrets of `configFrom`. A value that is gone may stay as it was recorded.
    async fn read_config(&self, binding: &mut Binding) -> Result {
        let Binding { tenant, settings, chosen_by_tenant, .. } = binding;
        let needs_grant = *chosen_by_tenant && self.flags.require_secret_grant;
        for (at, source) in settings.config_from.iter().enumerate() {
            let SecretKeyRef { name, key: entry } = &source.secret_key_ref;
            let key = Key::new(Some(&tenant.credentials_namespace), name);
            let text = match self.secrets.read(&key).await? {
                None => Err("does not exist".to_owned()),
                Some(secret) => {
                    secrets::check_access(&secret, &tenant.namespace, needs_grant)?;
                    let text = secret.secret_entry(entry).and_then(|it| String::from_utf8(it).ok());
                    text.ok_or_else(|| format!("has no text under the key {entry}"))
                }
            };
            match text {
                Ok(text) => _ = settings.secrets.0.insert(source.to_path.clone(), text),
                Err(_) if settings.secrets.0.contains_key(&source.to_path) => {}
                Err(problem) => {
                    let message = format!("spec.configFrom[{at}]: Secret {key} {problem}");
                    return Err(Reason::CredentialsNotReady.stop(message));
                }
            }
        }
        Ok(())
    }

    pub fn tenant(&self, namespace: &str, kind: Option<ProviderKind>, profile: &Profile) -> Tenant {
        let home = match kind {
            Some(ProviderKind::DoProviderConfig) => self.input_namespace(namespace),
            _ => self.runner_home(namespace),
        };
        let named = profile.credentials_secret_ref.as_ref();
        Tenant {
            namespace: namespace.to_owned(),
            credentials_namespace: home.to_owned(),
            credentials_name: named
                .map_or(&self.flags.credentials_secret, |named| &named.name)
                .clone(),
            own_plugins: kind != Some(ProviderKind::DoProvider),
        }
    }

    /// The profile that a resource names, or else one of its bare package.
    pub fn profile(&self, namespace: &str, spec: &DoResourceSpec) -> Result<Profile> {
        let Some(ProviderRef { name, kind }) = &spec.provider_ref else {
            return Ok(Profile { package: own_package(spec), ..Profile::default() });
        };
        let cache = self.caches.profiles(*kind);
        let found = cache.get(&Key::new(cache.kind().is_namespaced().then_some(namespace), name));
        let missing = || Reason::ProviderNotFound.stop(format!("{kind:?} {name} does not exist"));
        Ok(spec_of(&found.ok_or_else(missing)?)?)
    }

    /// As with `envFrom`, a key whose value is not text is passed over.
    fn with_credentials(&self, binding: Binding, secret: &Object) -> Result<Binding> {
        let needs_grant = binding.chosen_by_tenant && self.flags.require_secret_grant;
        secrets::check_access(secret, &binding.tenant.namespace, needs_grant)?;
        let text = |(key, value)| Some((key, String::from_utf8(value).ok()?));
        let credentials = Credentials(secrets::data(secret).into_iter().filter_map(text).collect());
        if let Some(key) =
            binding.required_keys.iter().find(|key| !credentials.0.contains_key(*key))
        {
            let message = format!("Secret {} has no text under the key {key}", secret.key());
            return Err(Reason::CredentialsNotReady.stop(message));
        }
        Ok(Binding {
            credentials,
            ambient: Some(false),
            credentials_version: Some(secret.resource_version().to_owned()),
            ..binding
        })
    }
}

/// The keys that a profile's Secret must have.
pub fn required_keys(profile: &Profile) -> Vec<String> {
    let files = profile.credential_files.iter().map(|file| &file.key);
    profile.credential_keys.iter().chain(files).cloned().collect()
}

fn own_package(spec: &DoResourceSpec) -> String {
    let prefix = spec.token.split(':').next().filter(|prefix| !prefix.is_empty());
    if spec.package.is_empty() { prefix.unwrap_or(&spec.token) } else { &spec.package }.to_owned()
}

fn admit(spec: &DoResourceSpec, named: &ProviderRef, profile: &Profile) -> Result<(), Cause> {
    let subject = format!("{:?} {}", named.kind, named.name);
    if !spec.package.is_empty() && spec.package != profile.package {
        let message =
            format!("spec.package is {}, but {subject} has {}", spec.package, profile.package);
        return Err(Reason::ProviderPackageMismatch.because(message));
    }
    if !allows(&profile.allowed_resources, &spec.token) {
        let message = format!("{} is not among the allowedResources of {subject}", spec.token);
        return Err(Reason::ResourceNotAllowed.because(message));
    }
    Ok(())
}

fn allows(patterns: &[String], token: &str) -> bool {
    let module = match token.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, module, _] => module.to_lowercase(),
        _ => token.to_lowercase(),
    };
    let matches = |pattern: &String| {
        let lower = pattern.to_lowercase();
        let under = lower
            .strip_suffix("/*")
            .is_some_and(|stem| format!("{module}/").starts_with(&format!("{stem}/")));
        pattern == "*" || pattern == token || lower == module || under
    };
    patterns.is_empty() || patterns.iter().any(matches)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_allow_list_matches_tokens_modules_and_module_prefixes() {
        let token = "aws:s3/bucketV2:BucketV2";
        for pattern in ["*", token, "S3/BUCKETV2", "s3/*", "s3/bucketv2/*"] {
            assert!(allows(&["other".into(), pattern.into()], token), "{pattern}");
        }
        for pattern in ["s3", "s/*", "s3/bucket", "aws:s3/bucketv2:bucketv2", ""] {
            assert!(!allows(&[pattern.into()], token), "{pattern}");
        }
        assert!(allows(&[], token));
    }
}
