//! Reading a Stack's source and referenced values.

use std::time::Duration;

use reconcile_core::{
    driver::{Context, Stop},
    fingerprint::Fingerprint,
};
use serde_json::{Value, json};
use stack_agent::{
    protocol::{self, Failure, GitRemote},
    source::git,
};
use tokio::time::Instant;

use super::{
    conditions::{RECHECK, Reason, invalid},
    due::{self, Inputs},
    manifests::{Target, target},
    prerequisites::{self, Found},
    scope::Scope,
};
use crate::{
    api::{
        Artifact, GitCredentials, GitHubApp, KeySelector, ProgramStatus, Ref, SourceRef, StackSpec,
        StackStatus, check_depth,
    },
    lookup::{self, Holder},
    merge::without_empty,
    program,
    stop::{Explain, if_refused, stall},
    workspace::setup::{git_auth, parse_value},
};

/// The last look at a git remote. It stands for a period, however many passes run meanwhile.
pub struct Poll {
    asked: Fingerprint,
    at: Instant,
    answer: Result<git::Resolved, Failure>,
}

/// The inputs, and the source as a Workspace's spec gives it.
pub async fn read(
    cx: Scope<'_>,
    status: &StackStatus,
    found: &Found,
    poll: &mut Option<Poll>,
) -> Result<(Inputs, Value), Stop<Reason>> {
    let (spec, mut inputs) = (&cx.stack.spec, Inputs::of_metadata(cx.stack));
    for (name, other) in found {
        inputs.prerequisites.extend(prerequisites::outputs(other).map(|it| (name.clone(), it)));
    }
    check_depth(cx.stack).map_err(invalid)?;
    let source = if spec.uses_git() {
        if spec.project_repo.is_empty() || spec.branch.is_empty() == spec.commit.is_empty() {
            let fault = "a git source needs projectRepo, and exactly one of branch and commit";
            return Err(invalid(fault));
        }
        let credentials = credentials(cx).await.stall_as(Reason::SpecInvalid)?;
        inputs.revision = revision(cx, status, &inputs, credentials.as_ref(), found, poll).await?;
        git_source(spec, &inputs.revision, credentials.as_ref())
    } else {
        artifact_source(cx, &mut inputs).await?
    };
    inputs.referenced = referenced_values(cx, inputs.referenced).await?;
    Ok((inputs, source))
}

/// The repository of a Stack that has one, with its credentials read.
pub async fn remote(cx: Scope<'_>) -> Result<GitRemote, Stop<Reason>> {
    let credentials = credentials(cx).await.stall_as(Reason::SpecInvalid)?;
    let auth = git_auth(cx.pass, credentials.as_ref()).await.stall_as(Reason::SpecInvalid)?;
    Ok(GitRemote { url: cx.stack.spec.project_repo.clone(), auth })
}

/// The source as it was at `commit`. Only git keeps earlier revisions.
pub async fn source_at(cx: Scope<'_>, commit: &str) -> Result<Value, Stop<Reason>> {
    check_depth(cx.stack).map_err(invalid)?;
    if !cx.stack.spec.uses_git() {
        return artifact_source(cx, &mut Inputs::default()).await;
    }
    let credentials = credentials(cx).await.stall_as(Reason::SpecInvalid)?;
    // A pod that lacks a Secret would wait for it for ever.
    git_auth(cx.pass, credentials.as_ref()).await.stall_as(Reason::SpecInvalid)?;
    Ok(git_source(&cx.stack.spec, commit, credentials.as_ref()))
}

async fn artifact_source(cx: Scope<'_>, inputs: &mut Inputs) -> Result<Value, Stop<Reason>> {
    let (artifact, dir) = if let Some(flux) = &cx.stack.spec.flux_source {
        let artifact = flux_artifact(cx.pass, &flux.source_ref).await;
        (artifact.stall_as(Reason::SourceUnavailable)?, flux.dir.as_str())
    } else if let Some(named) = &cx.stack.spec.program_ref {
        let key = cx.stack.sibling(&named.name);
        let Some(found) = cx.pass.read_cached(&cx.shared.programs.cache, &key) else {
            let why = format!("there is no Program {:?}", named.name);
            return Err(Stop::Stalled(Reason::SourceUnavailable, why));
        };
        check_depth(&found).map_err(invalid)?;
        let artifact = program::artifact(&found);
        // A Program that is deleted and made again may have the same generation.
        inputs.referenced = inputs.referenced.clone().with("program", &json!(artifact.digest));
        (artifact, "")
    } else {
        return Ok(json!({}));
    };
    inputs.revision = artifact.revision;
    let flux = json!({"url": artifact.url, "digest": artifact.digest, "dir": dir});
    Ok(json!({"flux": without_empty(flux)}))
}

async fn flux_artifact(pass: &Context, named: &SourceRef) -> Result<Artifact, Stop<()>> {
    let SourceRef { api_version, kind, name } = named;
    let found = pass.watches().find_kind(api_version, kind).await.map_err(if_refused)?;
    let Some(found) = found.filter(reconcile_core::object::Kind::is_namespaced) else {
        return Err(stall(format!("the cluster has no namespaced kind {kind} in {api_version}")));
    };
    let fault = |what: &str| stall(format!("{kind} {name:?} {what}"));
    let source =
        lookup::object(pass, &found, name).await?.ok_or_else(|| fault("does not exist"))?;
    // A Program's status has the shape of a Flux source's.
    let artifact = source.status::<ProgramStatus>().unwrap_or_default().artifact;
    let artifact = artifact.filter(|it| !it.url.is_empty() && !it.revision.is_empty());
    artifact.ok_or_else(|| fault("has no artifact"))
}

fn git_source(spec: &StackSpec, commit: &str, credentials: Option<&GitCredentials>) -> Value {
    let git = json!({
        "url": spec.project_repo, "ref": commit, "dir": spec.repo_dir,
        "shallow": spec.shallow.then_some(true), "auth": credentials,
    });
    json!({"git": without_empty(git)})
}

async fn revision(
    Scope { shared, pass, stack }: Scope<'_>,
    status: &StackStatus,
    inputs: &Inputs,
    credentials: Option<&GitCredentials>,
    found: &Found,
    last_poll: &mut Option<Poll>,
) -> Result<String, Stop<Reason>> {
    let (spec, last) = (&stack.spec, status.last_update.as_ref());
    let period = due::period(spec).filter(|_| !spec.branch.is_empty());
    if let Some(last) = last.filter(|_| period.is_none())
        && (last.generation, &last.reconcile_request) == (inputs.generation, &inputs.request)
    {
        return Ok(last.last_attempted_commit.clone());
    }
    let auth = git_auth(pass, credentials).await.stall_as(Reason::SpecInvalid)?;
    let remote = GitRemote { url: spec.project_repo.clone(), auth };
    // A prerequisite on the same branch may have seen a newer commit than the last poll did.
    let alike = found.values().filter(|other| prerequisites::follows_same(stack, other));
    let runs = alike.map(|other| other.status::<StackStatus>().ok()?.last_update);
    let seen: Vec<_> = runs.map(|last| last.map(|last| last.last_attempted_commit)).collect();
    let question = json!([inputs.generation, inputs.request, remote, seen]);
    let asked = Fingerprint::default().with_secret("poll", &question, &shared.key);
    let left = |poll: &Poll| {
        let lasts = if poll.answer.is_ok() { period.unwrap_or(Duration::MAX) } else { RECHECK };
        lasts.saturating_sub(poll.at.elapsed())
    };
    let reference = if spec.branch.is_empty() { &spec.commit } else { &spec.branch };
    let poll = match last_poll.take() {
        Some(poll) if poll.asked == asked && !left(&poll).is_zero() => poll,
        _ => Poll { asked, answer: git::resolve(&remote, reference).await, at: Instant::now() },
    };
    if period.is_some() || poll.answer.is_err() {
        pass.requeue_after(left(&poll));
    }
    // Upstream's operator records an annotated tag's own hash, which is no other revision.
    let recorded = last.map(|last| &last.last_attempted_commit);
    match last_poll.insert(poll).answer.clone() {
        Ok(found) => Ok(found.tag.filter(|tag| Some(tag) == recorded).unwrap_or(found.commit)),
        Err(failure) if failure.reason == protocol::Reason::SourceUnavailable => {
            Err(Stop::Stalled(Reason::SourceUnavailable, failure.message))
        }
        Err(failure) => Err(invalid(failure.message)),
    }
}

async fn credentials(
    Scope { pass, stack, .. }: Scope<'_>,
) -> Result<Option<GitCredentials>, Stop<()>> {
    let name = &stack.spec.git_auth_secret;
    if !name.is_empty() {
        let entries = lookup::entries(pass, Holder::Secret, name, false).await?;
        let at = |key: &str| entries.contains_key(key).then(|| KeySelector::new(name, key));
        let [ssh_private_key, token, username, password] =
            ["sshPrivateKey", "accessToken", "username", "password"].map(at);
        if ssh_private_key.is_none()
            && token.is_none()
            && (username.is_none() || password.is_none())
        {
            return Err(stall(format!(
                "Secret {name:?} has neither sshPrivateKey, nor accessToken, nor username and password"
            )));
        }
        let github_app = None;
        return Ok(Some(GitCredentials { ssh_private_key, username, password, token, github_app }));
    }
    let Some(auth) = &stack.spec.git_auth else { return Ok(None) };
    let at = |reference: &Ref| match target("gitAuth", reference, stack.namespace()) {
        Ok(Target::Secret(selector)) => Ok(selector),
        Ok(Target::Literal(_)) => Err(stall("gitAuth takes only references of type Secret")),
        Err(fault) => Err(stall(fault)),
    };
    let mut credentials = GitCredentials::default();
    if let Some(ssh) = &auth.ssh_auth {
        credentials.ssh_private_key = Some(at(&ssh.ssh_private_key)?);
        credentials.password = ssh.password.as_ref().map(at).transpose()?;
    } else if let Some(token) = &auth.access_token {
        credentials.token = Some(at(token)?);
    } else if let Some(app) = &auth.github_app {
        let (app_id, installation_id) = (at(&app.app_id)?, at(&app.installation_id)?);
        credentials.github_app =
            Some(GitHubApp { app_id, installation_id, private_key: at(&app.private_key)? });
    } else if let Some(basic) = &auth.basic_auth {
        credentials.username = Some(at(&basic.user_name)?);
        credentials.password = Some(at(&basic.password)?);
    } else {
        return Err(stall("gitAuth names no kind of credentials"));
    }
    Ok(Some(credentials))
}

async fn referenced_values(
    Scope { shared, pass, stack }: Scope<'_>,
    mut all: Fingerprint,
) -> Result<Fingerprint, Stop<Reason>> {
    for (key, at) in &stack.spec.config_ref {
        let (field, selector) = (format!("configRef.{key}"), KeySelector::new(&at.name, &at.key));
        let text = lookup::value(pass, Holder::ConfigMap, &selector).await;
        let value = text.and_then(|text| parse_value(text.unwrap_or_default(), at.json));
        all = all.with(&field, &value.stall_about(Reason::ReferenceUnavailable, &field)?);
    }
    for (key, reference) in &stack.spec.secrets_ref {
        let field = format!("secretsRef.{key}");
        if let Target::Secret(at) = target(&field, reference, stack.namespace()).map_err(invalid)? {
            let text = lookup::value(pass, Holder::Secret, &at).await;
            let text = text.stall_about(Reason::ReferenceUnavailable, &field)?;
            // With the UID, equal digests cannot show that two Stacks share a value.
            all = all.with_secret(&field, &json!([stack.uid(), text]), &shared.key);
        }
    }
    Ok(all)
}
