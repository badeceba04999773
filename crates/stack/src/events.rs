//! Kubernetes Events. They follow changes of state, so an idle object has none.

use reconcile_core::{events::Events, object::Object};

/// Each variant's name is its Event reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    StackUpdateDetected,
    StackCreated,
    WorkspaceDeleted,
    StackConfigInvalid,
    StackUpdateFailure,
    DriftDetected,
    DestroySkipped,
    DestroyWithoutSource,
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

impl Reason {
    pub async fn publish(self, events: &Events, about: &Object, message: &str) {
        let reason = format!("{self:?}");
        match self {
            Self::Initialized
            | Self::StackCreated
            | Self::StackUpdateDetected
            | Self::UpdateExpired
            | Self::UpdateSucceeded
            | Self::WorkspaceDeleted => events.note(about, &reason, message).await,
            _ => events.warn(about, &reason, message).await,
        }
    }
}
