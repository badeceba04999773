//! Carries out one request.

mod direct;
mod engine;
mod inputs;
mod program;
mod secrets;

use std::{
    pin::pin,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use tokio::time::{Instant, timeout_at};

use self::{direct::Direct, secrets::Secrets};
use crate::{
    plugins::{Plugin, Pool, explain},
    protocol::{Code, Failure, MAX_MESSAGE_BYTES, Operation, PackageSchema, Reply, Request},
};

/// The engine's names for a component's surroundings, which its checkpoint depends on.
const PROJECT: &str = "doplane";
const STACK: &str = "dev";

/// One request on its way.
struct Task<'a> {
    pool: &'a Pool,
    request: &'a Request,
    deadline: Instant,
    /// Takes the place of `deadline` once a change is under way.
    change_deadline: Instant,
}

/// Always ends, soon after the request's timeouts at the latest.
pub async fn run(pool: &Pool, request: &Request) -> Reply {
    let started = Instant::now();
    let (deadline, change_deadline) =
        (started + request.timeout(), started + request.change_timeout());
    let task = Task { pool, request, deadline, change_deadline };
    let reply = task.perform().await.and_then(|reply| fitting(reply, request));
    let reply = reply.unwrap_or_else(|mut failure| {
        failure.message = Secrets::of(request, failure.partial.as_deref()).redact(&failure.message);
        Reply::Failed(failure)
    });
    let failure =
        if let Reply::Failed(failure) = &reply { Some(failure.code.as_str()) } else { None };
    let (verb, seconds) = (request.operation.verb(), started.elapsed().as_secs_f64());
    tracing::info!(verb, token = request.token, name = request.name, seconds, failure, "finished");
    reply
}

impl Task<'_> {
    async fn perform(&self) -> Result<Reply, Failure> {
        let Request { package, credentials, setup, token, operation, .. } = self.request;
        inputs::check(self.request)?;
        let plugin =
            self.in_time("the plugin to start", self.pool.get(package, credentials, setup)).await;
        let has_checkpoint = operation.state().is_some_and(|state| state.checkpoint.is_some());
        // Teardown needs no schema. A component's needs only the providers of its parts.
        if let Operation::Delete { .. } = operation {
            return if has_checkpoint {
                // The CLI would fetch a plugin that is missing, from anywhere and unchecked.
                if let (Err(failure), false) = (&plugin, setup.origin.is_open()) {
                    return Err(failure.clone());
                }
                engine::run(self, plugin.ok().as_deref()).await
            } else {
                self.directly(&plugin?).await
            };
        }
        let plugin = plugin?;
        let catalog =
            self.in_time("the schema", plugin.catalog()).await.inspect_err(|_| plugin.retire())?;
        catalog.configuration.check(&setup.config)?;
        let resource = catalog.resources.get(token);
        let needs_engine = has_checkpoint
            || plugin.program().is_none()
            || resource.is_some_and(|it| it.is_component);
        match operation {
            Operation::Schema => {
                let (name, version) = (catalog.name.clone(), catalog.version.clone());
                Ok(Reply::Schema(PackageSchema { name, version, resource: resource.cloned() }))
            }
            Operation::Explain => {
                let document = self.in_time("the schema", plugin.document()).await?;
                explain(document, token.clone()).await.map(Reply::Explained)
            }
            Operation::Read { .. } | Operation::Import { .. } if needs_engine => {
                Ok(Reply::Unreadable)
            }
            _ if needs_engine => engine::run(self, Some(&plugin)).await,
            _ => self.directly(&plugin).await,
        }
    }

    async fn directly(&self, plugin: &Arc<Plugin>) -> Result<Reply, Failure> {
        let provider = self.in_time("the provider's configuration", plugin.provider()).await;
        let direct = Direct::new(self, plugin, provider.inspect_err(|_| plugin.retire())?);
        let mut run = pin!(direct.run());
        let mut answer = timeout_at(self.deadline, &mut run).await;
        let indeterminate = direct.mutating.load(Ordering::Relaxed);
        if answer.is_err() && indeterminate {
            answer = timeout_at(self.change_deadline, run).await;
        }
        let Ok(outcome) = answer else {
            // It may be hung. Its other calls go on, each to its own deadline.
            plugin.retire();
            let waited =
                if indeterminate { self.request.change_timeout() } else { self.request.timeout() };
            return Err(Failure { indeterminate, ..late("the provider", waited) });
        };
        match &outcome {
            Ok(Reply::Applied(_) | Reply::Present { .. } | Reply::Absent | Reply::Deleted) => {
                plugin.worked();
            }
            Err(failure) if failure.code == Code::OperationFailed => plugin.failed(),
            _ => {}
        }
        outcome
    }

    async fn in_time<T>(
        &self,
        what: &str,
        step: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        timeout_at(self.deadline, step).await.map_err(|_| late(what, self.request.timeout()))?
    }
}

fn late(what: &str, waited: Duration) -> Failure {
    let seconds = waited.as_secs();
    Failure::new(Code::PluginFailed, format!("timed out after {seconds}s, waiting for {what}"))
}

/// A reply that no caller would accept must not be journalled and repeated for ever.
fn fitting(reply: Reply, request: &Request) -> Result<Reply, Failure> {
    if serde_json::to_vec(&reply).is_ok_and(|json| json.len() <= MAX_MESSAGE_BYTES) {
        return Ok(reply);
    }
    let message = format!("the state of {} exceeds {} MiB", request.name, MAX_MESSAGE_BYTES >> 20);
    let indeterminate = matches!(reply, Reply::Applied(_));
    Err(Failure { indeterminate, ..Failure::new(Code::OutputParseFailed, message) })
}
