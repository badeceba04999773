//! A Workspace's spec, with every reference read, as its agent takes it.

use serde_json::Value;
use stack_agent::protocol::{
    self, Artifact, ConfigValue, GitAuth, GitRemote, GitSource, Setup, Source, StackSettings,
};

use super::{Reason, Unready, env};
use crate::{
    api::{ArchiveSource, ConfigItem, GitCredentials, KeySelector, WorkspaceSpec, kinds, names},
    context::{Context, whole},
    error::{Explain, Halt},
    host::{Host, fetches_in_pod},
    lookup::{Holder, Lookup},
    merge, program,
};

/// Everything but the source.
pub async fn setup(
    cx: &Context,
    lookup: &mut Lookup<'_>,
    spec: &WorkspaceSpec,
) -> Result<Setup, Halt<Unready>> {
    let log_level = u32::try_from(spec.pulumi_log_level).ok().filter(|level| *level > 0);
    let backend = Some(spec.backend.clone()).filter(|url| !url.is_empty());
    let mut setup = Setup { backend, log_level, ..Setup::default() };
    let in_pod = matches!(cx.host, Host::Pods(_));
    env::resolve(lookup, spec, in_pod, &mut setup).await.explain(unavailable)?;
    for stack in &spec.stacks {
        let mut config = Vec::new();
        for item in &stack.config {
            let value = match config_value(lookup, item).await {
                // Without a program, the agent wants it only to mask it.
                Err(Halt::Blocked(_)) if spec.project_info.is_some() => None,
                value => {
                    value.explain(|why| unavailable(format!("config {:?}: {why}", item.key)))?
                }
            };
            let from_secret =
                item.value_from.as_ref().is_some_and(|from| from.secret_key_ref.is_some());
            let (key, path, secret) = (item.key.clone(), item.path, item.secret || from_secret);
            config.extend(value.map(|value| protocol::ConfigItem { key, path, secret, value }));
        }
        setup.stacks.push(StackSettings {
            name: stack.name.clone(),
            create: stack.create,
            secrets_provider: Some(stack.secrets_provider.clone()).filter(|name| !name.is_empty()),
            environments: stack.environment.clone(),
            config,
        });
    }
    Ok(setup)
}

async fn config_value(
    lookup: &mut Lookup<'_>,
    item: &ConfigItem,
) -> Result<Option<ConfigValue>, Halt<String>> {
    let Some(from) = &item.value_from else {
        return Ok(Some(ConfigValue::Literal(item.value.clone().unwrap_or_else(|| "".into()))));
    };
    let text = match (&from.secret_key_ref, &from.config_map_key_ref) {
        (Some(selector), _) => {
            let secret = lookup.value(Holder::Secret, selector).await?;
            secret.map(|secret| merge::secret_over(item.value.as_ref(), secret))
        }
        (None, Some(selector)) => lookup.value(Holder::ConfigMap, selector).await?,
        _ if !from.env.is_empty() => {
            return Ok(Some(ConfigValue::Env { name: from.env.clone(), json: from.json }));
        }
        _ if !from.path.is_empty() => {
            return Ok(Some(ConfigValue::File { path: from.path.clone().into(), json: from.json }));
        }
        _ => return Err(Halt::Blocked("valueFrom names no source".to_owned())),
    };
    text.map(|text| parse_value(text, from.json).map(ConfigValue::Literal)).transpose()
}

/// A referenced config value. The message of a failure does not quote it.
pub fn parse_value(text: String, json: bool) -> Result<Value, Halt<String>> {
    if !json {
        return Ok(text.into());
    }
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        Halt::Blocked(format!(
            "the value is not JSON, at line {} column {}",
            error.line(),
            error.column()
        ))
    })
}

/// `None` keeps what the agent holds.
pub async fn source(
    cx: &Context,
    lookup: &mut Lookup<'_>,
    spec: &WorkspaceSpec,
) -> Result<Option<Source>, Halt<Unready>> {
    Ok(Some(if let Some(project) = &spec.project_info {
        Source::Project(protocol::ProjectInfo {
            name: project.name.clone(),
            runtime: project.runtime.clone(),
        })
    } else if fetches_in_pod(spec) {
        // The user's init containers may have changed what `fetch` fetched.
        return Ok(None);
    } else if let Some(git) = &spec.git {
        let auth = git_auth(lookup, git.auth.as_ref()).await;
        let auth = auth.explain(|why| Unready(Reason::SourceAuthFailed, why))?;
        Source::Git(GitSource {
            remote: GitRemote { url: git.url.clone(), auth },
            revision: git.commit().to_owned(),
            dir: git.dir.clone(),
            shallow: git.shallow,
            max_bytes: cx.max_checkout_bytes,
        })
    } else if let Some(flux) = &spec.flux {
        if let Some(text) = program_text(cx, lookup, flux)? {
            return Ok(Some(Source::Program(text)));
        }
        let ArchiveSource { url, digest, dir } = flux.clone();
        Source::Artifact(Artifact { url, digest, dir, max_bytes: cx.max_artifact_bytes })
    } else if let Some(local) = &spec.local {
        Source::Local(local.dir.clone().into())
    } else {
        return Ok(None);
    }))
}

/// The project file of the Program that `flux` names, if it names one.
pub fn program_text(
    cx: &Context,
    lookup: &Lookup<'_>,
    flux: &ArchiveSource,
) -> Result<Option<String>, Halt<Unready>> {
    let Some((named, generation)) = program::named_by(&flux.url) else { return Ok(None) };
    if lookup.note(&kinds::program(), named.name()) != named {
        return Err(Reason::SpecInvalid.because(format!("Program {named} is in another namespace")));
    }
    match cx.programs.cache.get(&named).filter(|program| program.generation() == Some(generation)) {
        Some(program) => {
            whole(&program).map_err(|fault| Reason::SourceInvalid.because(fault))?;
            Ok(Some(program::project_file(&program)))
        }
        None => Err(Reason::SourceUnavailable
            .because(format!("there is no Program {:?} at generation {generation}", named.name()))),
    }
}

/// The first complete set of credentials: an SSH key, a token, a GitHub App, or a password.
pub async fn git_auth(
    lookup: &mut Lookup<'_>,
    auth: Option<&GitCredentials>,
) -> Result<Option<GitAuth>, Halt<String>> {
    async fn read(
        lookup: &mut Lookup<'_>,
        at: Option<&KeySelector>,
    ) -> Result<Option<String>, Halt<String>> {
        match at {
            Some(selector) => lookup.value(Holder::Secret, selector).await,
            None => Ok(None),
        }
    }
    let Some(auth) = auth else { return Ok(None) };
    let password = read(lookup, auth.password.as_ref()).await?.map(Into::into);
    if let Some((at, key)) =
        auth.ssh_private_key.as_ref().zip(read(lookup, auth.ssh_private_key.as_ref()).await?)
    {
        let known_hosts =
            lookup.entries(Holder::Secret, &at.name, true).await?.remove(names::KNOWN_HOSTS_KEY);
        return Ok(Some(GitAuth::Ssh { private_key: key.into(), password, known_hosts }));
    }
    if let Some(token) = read(lookup, auth.token.as_ref()).await? {
        return Ok(Some(GitAuth::Token(token.into())));
    }
    if let Some(app) = &auth.github_app {
        return Ok(Some(GitAuth::GitHubApp {
            app_id: read(lookup, Some(&app.app_id)).await?.unwrap_or_default(),
            installation_id: read(lookup, Some(&app.installation_id)).await?.unwrap_or_default(),
            private_key: read(lookup, Some(&app.private_key)).await?.unwrap_or_default().into(),
            api_url: None,
        }));
    }
    let username = read(lookup, auth.username.as_ref()).await?;
    Ok(username.zip(password).map(|(username, password)| GitAuth::Basic { username, password }))
}

fn unavailable(why: String) -> Unready {
    Unready(Reason::ReferenceUnavailable, why)
}
