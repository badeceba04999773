//! Kubernetes Events. They follow changes of state, so an idle object has none.

use reconcile_core::driver::{Context, Level};

/// Each variant's name is its Event reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    StackUpdateDetected,
    StackCreated,
    WorkspaceDeleted,
    StackConfigInvalid,
    StackUpdateFailure,
    DriftDetected,
    PathsIgnored,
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

impl Event {
    /// Sends it once the pass has stored the change of state.
    pub fn announce(self, pass: &Context, message: impl Into<String>) {
        pass.announce(self.level(), format!("{self:?}"), message);
    }

    /// Sends it now, for what the status may not show.
    pub async fn publish(self, pass: &Context, message: &str) {
        let (events, reason) = (pass.events(), format!("{self:?}"));
        match self.level() {
            Level::Normal => events.note(pass.object(), &reason, message).await,
            Level::Warning => events.warn(pass.object(), &reason, message).await,
        }
    }

    fn level(self) -> Level {
        match self {
            Self::Initialized
            | Self::StackCreated
            | Self::StackUpdateDetected
            | Self::UpdateExpired
            | Self::UpdateSucceeded
            | Self::WorkspaceDeleted => Level::Normal,
            _ => Level::Warning,
        }
    }
}
