//! Reading a Stack's source and referenced values.

use std::time::Duration;

use reconcile_core::{fingerprint::Fingerprint, object::Object};
use serde::Deserialize;
use serde_json::{Value, json};
use stack_agent::{
    protocol::{Failure, GitRemote, Reason},
    source::git,
};
use tokio::time::Instant;

use super::{
    Pass, RECHECK,
    due::{self, Inputs},
    manifests::{Target, target},
    phase::{Obstacle, Stall},
    prerequisites,
};
use crate::{
    api::{Artifact, FluxSource, GitCredentials, GitHubApp, KeySelector, Ref, kinds, names},
    context::whole,
    error::{Explain, Halt},
    lookup::Holder,
    merge::without_empty,
    program,
    workspace::setup::{git_auth, parse_value},
};

type Step<T> = Result<T, Halt<Obstacle>>;

/// The last look at a git remote. It stands for a period, however many passes run meanwhile.
pub struct Poll {
    asked: Fingerprint,
    at: Instant,
    answer: Result<git::Resolved, Failure>,
}

impl Pass<'_> {
    /// The inputs, and the source as a Workspace's spec gives it. A destroy that does not run the
    /// program depends on neither source nor config.
    pub(super) async fn inputs(&mut self) -> Step<(Inputs, Option<Value>)> {
        let mut inputs = Inputs {
            generation: self.stack.generation().unwrap_or_default(),
            request: self
                .stack
                .annotation(names::REQUEST_ANNOTATION)
                .unwrap_or_default()
                .to_owned(),
            ..Inputs::default()
        };
        if !self.stack.is_terminating() {
            self.find_prerequisites(&mut inputs).await?;
        } else if !self.spec.run_program {
            return Ok((inputs, None));
        }
        whole(self.stack).map_err(|fault| Halt::Blocked(Obstacle::invalid(fault)))?;
        let source = self.source(&mut inputs).await?;
        self.referenced_values(&mut inputs).await?;
        Ok((inputs, Some(source)))
    }

    /// The source as it was at `commit`. Only git keeps earlier revisions.
    pub(super) async fn source_at(&mut self, commit: &str) -> Step<Value> {
        if !self.uses_git() {
            return self.source(&mut Inputs::default()).await;
        }
        let credentials = self.credentials().await.explain(Obstacle::invalid)?;
        // A pod that lacks a Secret would wait for it for ever.
        git_auth(&mut self.lookup, credentials.as_ref()).await.explain(Obstacle::invalid)?;
        Ok(self.git_source(commit, credentials.as_ref()))
    }

    async fn find_prerequisites(&mut self, inputs: &mut Inputs) -> Step<()> {
        let stacks = &self.cx().stacks;
        for name in prerequisites::names(self.stack) {
            let key = self.lookup.note(&kinds::stack(), name);
            // One in another shard is not watched.
            if stacks.cache.get(&key).is_none() {
                self.wake_after(self.cx().shard.label_selector().map(|_| RECHECK));
            }
            let Some(found) = stacks.confirmed(&key).await? else { continue };
            inputs
                .prerequisites
                .extend(prerequisites::outputs(&found).map(|it| (name.to_owned(), it)));
            self.prerequisites.insert(name.to_owned(), found);
        }
        Ok(())
    }

    pub(super) fn uses_git(&self) -> bool {
        let spec = &self.spec;
        let texts =
            [&spec.project_repo, &spec.branch, &spec.commit, &spec.repo_dir, &spec.git_auth_secret];
        texts.iter().any(|text| !text.is_empty()) || spec.git_auth.is_some() || spec.shallow
    }

    async fn source(&mut self, inputs: &mut Inputs) -> Step<Value> {
        if self.uses_git() {
            return self.git(inputs).await;
        }
        let (artifact, dir) = if let Some(flux) = self.spec.flux_source.clone() {
            (
                self.flux(&flux).await.explain(|why| Obstacle(Stall::SourceUnavailable, why))?,
                flux.dir,
            )
        } else if let Some(named) = &self.spec.program_ref {
            let key = self.lookup.note(&kinds::program(), &named.name);
            let missing = || {
                Obstacle(Stall::SourceUnavailable, format!("there is no Program {:?}", named.name))
            };
            let found =
                self.cx().programs.cache.get(&key).ok_or_else(|| Halt::Blocked(missing()))?;
            whole(&found).map_err(|fault| Halt::Blocked(Obstacle::invalid(fault)))?;
            let artifact = program::artifact(&found);
            // A Program that is deleted and made again may have the same generation.
            inputs.referenced = inputs.referenced.clone().with("program", &json!(artifact.digest));
            (artifact, String::new())
        } else {
            return Ok(json!({}));
        };
        inputs.revision = artifact.revision;
        Ok(
            json!({"flux": without_empty(json!({"url": artifact.url, "digest": artifact.digest, "dir": dir}))}),
        )
    }

    async fn flux(&mut self, flux: &FluxSource) -> Result<Artifact, Halt<String>> {
        let named = &flux.source_ref;
        let kind = self.controller.cx.feeds.kind(&named.api_version, &named.kind).await?;
        let fault = |what: &str| Halt::Blocked(format!("{} {:?} {what}", named.kind, named.name));
        let source: Object =
            self.lookup.object(&kind, &named.name).await?.ok_or_else(|| fault("does not exist"))?;
        let artifact = Artifact::deserialize(&source["status"]["artifact"]).ok();
        artifact
            .filter(|a| !a.url.is_empty() && !a.revision.is_empty())
            .ok_or_else(|| fault("has no artifact"))
    }

    async fn git(&mut self, inputs: &mut Inputs) -> Step<Value> {
        if self.spec.project_repo.is_empty()
            || self.spec.branch.is_empty() == self.spec.commit.is_empty()
        {
            let fault = "a git source needs projectRepo, and exactly one of branch and commit";
            return Err(Halt::Blocked(Obstacle::invalid(fault)));
        }
        let credentials = self.credentials().await.explain(Obstacle::invalid)?;
        inputs.revision = self.revision(inputs, credentials.as_ref()).await?;
        Ok(self.git_source(&inputs.revision, credentials.as_ref()))
    }

    fn git_source(&self, commit: &str, credentials: Option<&GitCredentials>) -> Value {
        let spec = &self.spec;
        let git = json!({
            "url": spec.project_repo, "ref": commit, "dir": spec.repo_dir,
            "shallow": spec.shallow.then_some(true), "auth": credentials,
        });
        json!({"git": without_empty(git)})
    }

    async fn revision(
        &mut self,
        inputs: &Inputs,
        credentials: Option<&GitCredentials>,
    ) -> Step<String> {
        let period = due::period(&self.spec).filter(|_| !self.spec.branch.is_empty());
        let same_request = |last: &&crate::api::LastUpdate| {
            (last.generation, &last.reconcile_request) == (inputs.generation, &inputs.request)
        };
        if let Some(last) =
            self.status.last_update.as_ref().filter(same_request).filter(|_| period.is_none())
        {
            return Ok(last.last_attempted_commit.clone());
        }
        let auth = git_auth(&mut self.lookup, credentials).await.explain(Obstacle::invalid)?;
        let remote = GitRemote { url: self.spec.project_repo.clone(), auth };
        // A prerequisite on the same branch may have seen a newer commit than the last poll did.
        let alike =
            self.prerequisites.values().filter(|it| prerequisites::follows_same(self.stack, it));
        let seen: Vec<_> =
            alike.map(|it| &it["status"]["lastUpdate"]["lastAttemptedCommit"]).collect();
        let question = json!([inputs.generation, inputs.request, remote, seen]);
        let asked = Fingerprint::default().with_secret("poll", &question, &self.cx().key);
        let left = |poll: &Poll| {
            let lasts = if poll.answer.is_ok() { period.unwrap_or(Duration::MAX) } else { RECHECK };
            lasts.saturating_sub(poll.at.elapsed())
        };
        let fresh =
            self.memo.poll.take().filter(|poll| poll.asked == asked && !left(poll).is_zero());
        let poll = if let Some(poll) = fresh {
            poll
        } else {
            let reference =
                if self.spec.branch.is_empty() { &self.spec.commit } else { &self.spec.branch };
            Poll { asked, answer: git::resolve(&remote, reference).await, at: Instant::now() }
        };
        if period.is_some() || poll.answer.is_err() {
            self.wake_after(Some(left(&poll)));
        }
        // Upstream's operator records an annotated tag's own hash, which is no other revision.
        let recorded = self.status.last_update.as_ref().map(|last| &last.last_attempted_commit);
        let revision = |found: git::Resolved| {
            found.tag.filter(|tag| Some(tag) == recorded).unwrap_or(found.commit)
        };
        self.memo.poll.insert(poll).answer.clone().map(revision).map_err(|failure| {
            let stall = if failure.reason == Reason::SourceUnavailable {
                Stall::SourceUnavailable
            } else {
                Stall::SpecInvalid
            };
            Halt::Blocked(Obstacle(stall, failure.message))
        })
    }

    async fn credentials(&mut self) -> Result<Option<GitCredentials>, Halt<String>> {
        let name = &self.spec.git_auth_secret;
        if !name.is_empty() {
            let entries = self.lookup.entries(Holder::Secret, name, false).await?;
            let at = |key: &str| entries.contains_key(key).then(|| KeySelector::new(name, key));
            let (ssh_private_key, token, username) =
                (at("sshPrivateKey"), at("accessToken"), at("username"));
            let password = at("password");
            if ssh_private_key.is_none()
                && token.is_none()
                && (username.is_none() || password.is_none())
            {
                return Err(Halt::Blocked(format!(
                    "Secret {name:?} has neither sshPrivateKey, nor accessToken, nor username and password"
                )));
            }
            return Ok(Some(GitCredentials {
                ssh_private_key,
                username,
                password,
                token,
                github_app: None,
            }));
        }
        let Some(auth) = &self.spec.git_auth else { return Ok(None) };
        let at = |reference: &Ref| match target("gitAuth", reference, self.stack.namespace()) {
            Ok(Target::Secret(selector)) => Ok(selector),
            Ok(Target::Literal(_)) => {
                Err(Halt::Blocked("gitAuth takes only references of type Secret".to_owned()))
            }
            Err(fault) => Err(Halt::Blocked(fault)),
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
            (credentials.username, credentials.password) =
                (Some(at(&basic.user_name)?), Some(at(&basic.password)?));
        } else {
            return Err(Halt::Blocked("gitAuth names no kind of credentials".to_owned()));
        }
        Ok(Some(credentials))
    }

    async fn referenced_values(&mut self, inputs: &mut Inputs) -> Step<()> {
        let unavailable =
            |field: &str, why| Obstacle(Stall::ReferenceUnavailable, format!("{field}: {why}"));
        let mut referenced = std::mem::take(&mut inputs.referenced);
        for (key, at) in &self.spec.config_ref {
            let field = format!("configRef.{key}");
            let text =
                self.lookup.value(Holder::ConfigMap, &KeySelector::new(&at.name, &at.key)).await;
            let value = text.and_then(|text| parse_value(text.unwrap_or_default(), at.json));
            referenced = referenced.with(&field, &value.explain(|why| unavailable(&field, why))?);
        }
        for (key, reference) in &self.spec.secrets_ref {
            let field = format!("secretsRef.{key}");
            let found = target(&field, reference, self.stack.namespace());
            if let Target::Secret(selector) =
                found.map_err(|fault| Halt::Blocked(Obstacle::invalid(fault)))?
            {
                let text = self
                    .lookup
                    .value(Holder::Secret, &selector)
                    .await
                    .explain(|why| unavailable(&field, why))?;
                // With the UID, equal digests cannot show that two Stacks share a value.
                referenced = referenced.with_secret(
                    &field,
                    &json!([self.stack.uid(), text]),
                    &self.controller.cx.key,
                );
            }
        }
        inputs.referenced = referenced;
        Ok(())
    }
}
