//! Kubernetes Events. They follow changes of state, so an idle object has none.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    Client,
    runtime::events::{Event, EventType, Recorder},
};
use reconcile_core::object::Object;

/// The API's limit on an Event's note.
const NOTE_BYTES: usize = 1024;

/// Each variant's name is its Event reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    StackUpdateDetected,
    StackCreated,
    WorkspaceDeleted,
    StackConfigInvalid,
    StackUpdateFailure,
    DriftDetected,
    Initialized,
    ConnectionFailure,
    InstallationFailure,
    StackInitializationFailure,
    Migrated,
    UpdateSucceeded,
    UpdateExpired,
    UpdateFailed,
    PulumiWarning,
}

pub struct Events(Recorder);

impl Events {
    pub fn new(client: Client, controller: &str) -> Self {
        Self(Recorder::new(client, controller.into()))
    }

    /// Publishes an Event. One that cannot be is only logged.
    pub async fn publish(&self, object: &Object, reason: Reason, note: &str) {
        use Reason::{
            Initialized, StackCreated, StackUpdateDetected, UpdateExpired, UpdateSucceeded,
            WorkspaceDeleted,
        };
        tracing::info!(%object, ?reason, "{note}");
        let normal = [
            Initialized,
            StackCreated,
            StackUpdateDetected,
            UpdateExpired,
            UpdateSucceeded,
            WorkspaceDeleted,
        ];
        let event = Event {
            type_: if normal.contains(&reason) { EventType::Normal } else { EventType::Warning },
            reason: format!("{reason:?}"),
            note: Some(note[..note.floor_char_boundary(NOTE_BYTES)].to_owned()),
            action: "Reconcile".to_owned(),
            secondary: None,
        };
        let text = |field: &str| object[field].as_str().map(str::to_owned);
        let about = ObjectReference {
            api_version: text("apiVersion"),
            kind: text("kind"),
            namespace: object.namespace().map(str::to_owned),
            name: Some(object.name().to_owned()),
            uid: Some(object.uid().to_owned()),
            ..ObjectReference::default()
        };
        if let Err(error) = self.0.publish(&event, &about).await {
            tracing::debug!(%error, "an Event was lost");
        }
    }
}
