//! Calls to one provider for one object, through whichever runner serves it.

use std::sync::Arc;

use doresource_runner::{
    CallError,
    protocol::{Code, Failure, Operation, PackageSchema, Reply, Request, ResourceSchema},
};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    api::Timeouts,
    binding::{Binding, Tenant},
    reason::{Cause, Reason},
    runners::{Session, Unavailable},
    shared::Shared,
    values::marks::Echoes,
};

pub struct Provider<'a> {
    pub shared: &'a Shared,
    pub binding: Binding,
    token: &'a str,
    timeouts: Timeouts,
    /// Mutations whose results the runner keeps until we have stored them.
    unacknowledged: Mutex<Vec<(Session, String)>>,
}

impl<'a> Provider<'a> {
    pub fn new(shared: &'a Shared, binding: Binding, token: &'a str) -> Self {
        Self {
            shared,
            binding,
            token,
            timeouts: Timeouts::default(),
            unacknowledged: Mutex::default(),
        }
    }

    pub fn with_timeouts(self, timeouts: Option<Timeouts>) -> Self {
        Self { timeouts: timeouts.unwrap_or_default(), ..self }
    }

    pub async fn schema(&self) -> Result<Arc<PackageSchema>, Cause> {
        let fetch = async {
            match self.query("schema", Operation::Schema, Reason::SchemaUnavailable).await? {
                Reply::Schema(schema) => Ok(schema),
                other => Err(cause_of(other, Reason::SchemaUnavailable, &Echoes::of([]))),
            }
        };
        self.shared.schemas.get(&self.binding, self.token, Box::pin(fetch)).await
    }

    pub async fn resource_schema(&self) -> Result<ResourceSchema, Cause> {
        let package = self.schema().await?;
        package.resource.clone().ok_or_else(|| {
            let (token, name, version) = (self.token, &package.name, &package.version);
            Reason::UnknownResourceType
                .because(format!("the package {name} {version} has no type {token}"))
        })
    }

    /// Runs an operation that changes nothing.
    pub async fn query(
        &self,
        name: &str,
        operation: Operation,
        during: Reason,
    ) -> Result<Reply, Cause> {
        let unique = format!("{:016x}", fastrand::u64(..));
        let session = self.connect(&self.binding.tenant, operation.verb(), &unique, during).await?;
        let reply = self.send(&session, None, name, operation).await;
        self.shared.runners.release(session, None).await;
        reply.map_err(|error| during.because(error))
    }

    /// Runs an update or a delete. Until it is acknowledged, `key` gives the same result again.
    pub async fn mutate(
        &self,
        key: String,
        name: &str,
        operation: Operation,
        during: Reason,
    ) -> Result<Reply, Cause> {
        let session = self.connect(&self.binding.tenant, operation.verb(), &key, during).await?;
        let reply = self
            .send(&session, Some(&key), name, operation)
            .await
            .map_err(|e| during.because(e))?;
        self.acknowledge_later(session, key);
        Ok(reply)
    }

    pub async fn connect(
        &self,
        tenant: &Tenant,
        verb: &str,
        key: &str,
        during: Reason,
    ) -> Result<Session, Cause> {
        let home = self.shared.binder.runner_home(&tenant.namespace);
        Box::pin(self.shared.runners.connect(
            tenant,
            &self.binding.settings.runner,
            home,
            verb,
            key,
        ))
        .await
        .map_err(|error| match error {
            Unavailable::Invalid(cause) => Reason::InvalidRunner.because(cause),
            Unavailable::Failed(cause) => during.because(cause),
        })
    }

    pub async fn send(
        &self,
        session: &Session,
        key: Option<&str>,
        name: &str,
        operation: Operation,
    ) -> Result<Reply, CallError> {
        let (verb, started) = (operation.verb(), Instant::now());
        let limit = match operation {
            Operation::Create { .. } => self.timeouts.create.as_str(),
            Operation::Update { .. } => &self.timeouts.update,
            Operation::Delete { .. } => &self.timeouts.delete,
            _ => "",
        };
        let request = Request {
            key: key.map(Into::into),
            package: self.binding.package.clone(),
            credentials: self.binding.credentials.clone(),
            setup: self.binding.settings.setup(),
            token: self.token.to_owned(),
            name: name.to_owned(),
            timeout_seconds: self.shared.flags.runner_timeout.as_secs(),
            change_seconds: operator_shell::flags::duration(limit).map_or(0, |it| it.as_secs()),
            operation,
        };
        let reply = Box::pin(session.client.call(&request)).await;
        let outcome = match &reply {
            Ok(Reply::Failed(_)) => "failed",
            Ok(_) => "succeeded",
            Err(_) => "unanswered",
        };
        let durations = self.shared.runners.operations.with_label_values(&[verb, outcome]);
        durations.observe(started.elapsed().as_secs_f64());
        reply
    }

    pub fn acknowledge_later(&self, session: Session, key: String) {
        self.unacknowledged.lock().push((session, key));
    }

    /// Lets runners drop the results so far. Call it only once they are stored.
    pub async fn acknowledge(&self) {
        let results = std::mem::take(&mut *self.unacknowledged.lock());
        for (session, key) in results {
            self.shared.runners.release(session, Some(&key)).await;
        }
    }
}

/// The cause of a reply that is not the one hoped for.
pub fn cause_of(reply: Reply, during: Reason, echoes: &Echoes) -> Cause {
    let Reply::Failed(Failure { code, message, .. }) = reply else {
        return during.because("the runner answered another question than it was asked");
    };
    let reason = match code {
        Code::ValidationFailed => Reason::ValidationFailed,
        Code::PluginFailed => during,
        other => Reason::Runner(other),
    };
    reason.because(echoes.redact(&message))
}
