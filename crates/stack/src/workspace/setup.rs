//! A Workspace's spec, with every reference read, as its agent takes it.

use reconcile_core::driver::{Context, Stop};
use serde_json::Value;
use stack_agent::protocol::{
    self, Artifact, ConfigValue, GitAuth, GitRemote, GitSource, Setup, Source, StackSettings,
};

use super::{env, state::Reason};
use crate::{
    api::{
        ArchiveSource, ConfigItem, GitCredentials, KeySelector, WorkspaceSpec, check_depth, names,
    },
    host::{Host, fetches_in_pod},
    lookup::{self, Holder},
    merge, program,
    shared::Shared,
    stop::{Explain, stall},
};

/// Everything but the source.
pub async fn setup(
    shared: &Shared,
    pass: &Context,
    spec: &WorkspaceSpec,
) -> Result<Setup, Stop<Reason>> {
    let log_level = u32::try_from(spec.pulumi_log_level).ok().filter(|level| *level > 0);
    let backend = Some(spec.backend.clone()).filter(|url| !url.is_empty());
    let mut setup = Setup { backend, log_level, ..Setup::default() };
    let in_pod = matches!(shared.host, Host::Pods(_));
    env::resolve(pass, spec, in_pod, &mut setup).await.stall_as(Reason::ReferenceUnavailable)?;
    for stack in &spec.stacks {
        let mut config = Vec::new();
        for item in &stack.config {
            let subject = format!("config {:?}", item.key);
            let value = match config_value(pass, item).await {
                // Without a program, the agent wants it only to mask it.
                Err(Stop::Stalled(..)) if spec.project_info.is_some() => None,
                value => value.stall_about(Reason::ReferenceUnavailable, &subject)?,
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

async fn config_value(pass: &Context, item: &ConfigItem) -> Result<Option<ConfigValue>, Stop<()>> {
    let Some(from) = &item.value_from else {
        return Ok(Some(ConfigValue::Literal(item.value.clone().unwrap_or_else(|| "".into()))));
    };
    let text = match (&from.secret_key_ref, &from.config_map_key_ref) {
        (Some(selector), _) => {
            let secret = lookup::value(pass, Holder::Secret, selector).await?;
            secret.map(|secret| merge::secret_over(item.value.as_ref(), secret))
        }
        (None, Some(selector)) => lookup::value(pass, Holder::ConfigMap, selector).await?,
        _ if !from.env.is_empty() => {
            return Ok(Some(ConfigValue::Env { name: from.env.clone(), json: from.json }));
        }
        _ if !from.path.is_empty() => {
            return Ok(Some(ConfigValue::File { path: from.path.clone().into(), json: from.json }));
        }
        _ => return Err(stall("valueFrom names no source")),
    };
    text.map(|text| parse_value(text, from.json).map(ConfigValue::Literal)).transpose()
}

/// A referenced config value. The message of a failure does not quote it.
pub fn parse_value(text: String, json: bool) -> Result<Value, Stop<()>> {
    if !json {
        return Ok(text.into());
    }
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        let (line, column) = (error.line(), error.column());
        stall(format!("the value is not JSON, at line {line} column {column}"))
    })
}

/// `None` keeps what the agent holds.
pub async fn source(
    shared: &Shared,
    pass: &Context,
    spec: &WorkspaceSpec,
) -> Result<Option<Source>, Stop<Reason>> {
    Ok(Some(if let Some(project) = &spec.project_info {
        Source::Project(protocol::ProjectInfo {
            name: project.name.clone(),
            runtime: project.runtime.clone(),
        })
    } else if fetches_in_pod(spec) {
        // The user's init containers may have changed what `fetch` fetched.
        return Ok(None);
    } else if let Some(git) = &spec.git {
        let auth = git_auth(pass, git.auth.as_ref()).await.stall_as(Reason::SourceAuthFailed)?;
        Source::Git(GitSource {
            remote: GitRemote { url: git.url.clone(), auth },
            revision: git.commit().to_owned(),
            dir: git.dir.clone(),
            shallow: git.shallow,
            max_bytes: shared.flags.git_max_size_bytes,
        })
    } else if let Some(flux) = &spec.flux {
        if let Some(text) = program_text(shared, pass, flux)? {
            return Ok(Some(Source::Program(text)));
        }
        let ArchiveSource { url, digest, dir } = flux.clone();
        let max_bytes = shared.flags.flux_max_untar_size_bytes;
        Source::Artifact(Artifact { url, digest, dir, max_bytes })
    } else if let Some(local) = &spec.local {
        Source::Local(local.dir.clone().into())
    } else {
        return Ok(None);
    }))
}

/// The project file of the Program that `flux` names, if it names one.
pub fn program_text(
    shared: &Shared,
    pass: &Context,
    flux: &ArchiveSource,
) -> Result<Option<String>, Stop<Reason>> {
    let Some((named, generation)) = program::named_by(&flux.url) else { return Ok(None) };
    if named.namespace() != pass.object().namespace() {
        return Err(Reason::SpecInvalid.because(format!("Program {named} is in another namespace")));
    }
    let program = pass.read_cached(&shared.programs.cache, &named);
    match program.filter(|program| program.generation() == Some(generation)) {
        Some(program) => {
            check_depth(&program).map_err(|fault| Reason::SourceInvalid.because(fault))?;
            Ok(Some(program::project_file(&program)))
        }
        None => Err(Reason::SourceUnavailable
            .because(format!("there is no Program {:?} at generation {generation}", named.name()))),
    }
}

/// The first complete set of credentials: an SSH key, a token, a GitHub App, or a password.
pub async fn git_auth(
    pass: &Context,
    auth: Option<&GitCredentials>,
) -> Result<Option<GitAuth>, Stop<()>> {
    async fn read(pass: &Context, at: Option<&KeySelector>) -> Result<Option<String>, Stop<()>> {
        let Some(selector) = at else { return Ok(None) };
        lookup::value(pass, Holder::Secret, selector).await
    }
    let Some(auth) = auth else { return Ok(None) };
    let password = read(pass, auth.password.as_ref()).await?.map(Into::into);
    if let Some((at, key)) =
        auth.ssh_private_key.as_ref().zip(read(pass, auth.ssh_private_key.as_ref()).await?)
    {
        let known_hosts = lookup::entries(pass, Holder::Secret, &at.name, true)
            .await?
            .remove(names::KNOWN_HOSTS_KEY);
        return Ok(Some(GitAuth::Ssh { private_key: key.into(), password, known_hosts }));
    }
    if let Some(token) = read(pass, auth.token.as_ref()).await? {
        return Ok(Some(GitAuth::Token(token.into())));
    }
    if let Some(app) = &auth.github_app {
        return Ok(Some(GitAuth::GitHubApp {
            app_id: read(pass, Some(&app.app_id)).await?.unwrap_or_default(),
            installation_id: read(pass, Some(&app.installation_id)).await?.unwrap_or_default(),
            private_key: read(pass, Some(&app.private_key)).await?.unwrap_or_default().into(),
            api_url: None,
        }));
    }
    let username = read(pass, auth.username.as_ref()).await?;
    Ok(username.zip(password).map(|(username, password)| GitAuth::Basic { username, password }))
}
