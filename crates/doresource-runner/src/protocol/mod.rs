//! What the controller asks of a runner, and what it answers.
//!
//! Nothing here implements a `Debug` that shows property values or credentials.

mod failure;
pub(crate) mod package;
mod properties;
mod schema;
mod setup;

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

pub use failure::{Code, Failure, shorten};
pub use package::{is_local, is_pinned};
pub use properties::Properties;
pub use pulumi_driver::provider::{
    SIGNATURE_KEY, as_secret, has_secret, is_too_large, is_unknown, secret,
};
pub use schema::{Explanation, Input, PackageSchema, PropertySchema, ResourceSchema};
pub use setup::{Origin, Setup};

/// The version of these types. A runner refuses calls in another.
pub const VERSION: u32 = 1;

/// The most that a request or a reply may take as JSON.
pub const MAX_MESSAGE_BYTES: usize = 64 * 1024 * 1024;

/// The longest that an operation may take, whatever its request says.
pub const MAX_TIMEOUT: Duration = Duration::from_hours(24);

/// One operation, with all that it needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    /// Makes the operation happen at most once: up to 64 characters of `[a-z0-9-]`.
    ///
    /// The runner journals a keyed operation before it starts, finishes it even if the caller hangs
    /// up, and keeps the [`Reply`] until [`Client::forget`](crate::Client::forget). A repeat of
    /// the key waits for that reply and returns it. If the runner died during the first call, the
    /// repeat fails with [`Failure::indeterminate`] set.
    pub key: Option<String>,
    /// The package as the user wrote it: `name[@version]`, or a git, path or registry form.
    /// Never empty.
    pub package: String,
    /// The provider's variables.
    pub credentials: Credentials,
    /// Its other settings.
    #[serde(default)]
    pub setup: Setup,
    /// The resource's type token. Empty only in [`Operation::Schema`], for the package alone.
    pub token: String,
    /// The last part of the resource's URN, from which providers derive generated names.
    pub name: String,
    /// How long the operation may take, installing and starting the plugin included, apart from the
    /// time that the provider spends on a change.
    pub timeout_seconds: u64,
    /// How long the provider may spend on a create, update or delete. Zero leaves it its own limit,
    /// as Pulumi's engine does.
    #[serde(default)]
    pub change_seconds: u64,
    /// What to do.
    pub operation: Operation,
}

impl Request {
    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds).min(MAX_TIMEOUT)
    }

    /// How long the operation may take once it has begun to change something.
    pub(crate) fn change_timeout(&self) -> Duration {
        match (&self.operation, self.change_seconds) {
            (operation, _) if matches!(operation.verb(), "schema" | "read") => self.timeout(),
            (_, 0) => MAX_TIMEOUT,
            (_, seconds) => {
                self.timeout().saturating_add(Duration::from_secs(seconds)).min(MAX_TIMEOUT)
            }
        }
    }
}

/// Environment variables for the plugin, on top of the runner's own. `KUBECONFIG_CONTENT` becomes a
/// private file named by `KUBECONFIG`.
///
/// Requests share a plugin process only if their package and credentials are equal. Variables that
/// would change which program runs, such as `PATH`, `LD_*` and `PULUMI_HOME`, are refused.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credentials(pub BTreeMap<String, String>);

impl std::fmt::Debug for Credentials {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// What to do. Only `Create`, `Update` and `Preview` can carry the user's inputs.
///
/// The runner tells components from the schema, and runs them through the CLI: `Create` and
/// `Update` are `up`, `Delete` is `destroy`, and `Read` and `Import` answer
/// [`Reply::Unreadable`]. A state with a [`checkpoint`](State::checkpoint) is always a component's.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "verb", rename_all = "camelCase")]
pub enum Operation {
    /// Installs the plugin if need be. Answers [`Reply::Schema`].
    Schema,
    /// Fetches the whole schema again, for its descriptions. Answers [`Reply::Explained`].
    Explain,
    /// Check and, if there is a state, Diff. Answers [`Reply::Previewed`].
    Preview {
        /// The recorded state.
        state: Option<State>,
        /// The complete desired inputs.
        inputs: Properties,
        /// As in `Create`.
        seed: String,
    },
    /// Check without old inputs, then Create. Answers [`Reply::Applied`].
    Create {
        /// The complete desired inputs.
        inputs: Properties,
        /// Hashed to Check's random seed: the same text gives the same generated names.
        seed: String,
    },
    /// Check and Diff, then Update if that is enough. Answers [`Reply::Applied`],
    /// [`Reply::Unchanged`], [`Reply::NeedsReplacement`] or [`Reply::WouldLoseParts`]. An
    /// [incomplete](State::incomplete) resource is updated even without a difference.
    Update {
        /// The recorded state.
        state: State,
        /// The complete desired inputs.
        inputs: Properties,
        /// As in `Create`.
        seed: String,
        /// Whether a component may replace or delete its parts.
        #[serde(default)]
        replace_parts: bool,
    },
    /// Read with the recorded state, then Diff of the result against [`State::inputs`]. Answers
    /// [`Reply::Present`], [`Reply::Absent`] or [`Reply::Unreadable`]. A failed Diff is no drift.
    Read {
        /// The recorded state.
        state: State,
    },
    /// Read with an id alone: an import and, if that finds nothing, a refresh. Answers as `Read`
    /// does, with no drift. An echoed id with empty state is [`Reply::Absent`].
    Import {
        /// The id to look for.
        id: String,
    },
    /// Delete with the recorded state, and no other resource call. Answers [`Reply::Deleted`].
    Delete {
        /// The recorded state.
        state: State,
    },
}

impl Operation {
    /// Its name, for labels, logs and metrics.
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Schema | Self::Explain => "schema",
            Self::Create { .. } => "create",
            Self::Update { .. } => "patch",
            Self::Read { .. } | Self::Import { .. } | Self::Preview { .. } => "read",
            Self::Delete { .. } => "delete",
        }
    }

    pub(crate) fn inputs(&self) -> Option<&Properties> {
        match self {
            Self::Create { inputs, .. }
            | Self::Update { inputs, .. }
            | Self::Preview { inputs, .. } => Some(inputs),
            _ => None,
        }
    }

    pub(crate) fn state(&self) -> Option<&State> {
        match self {
            Self::Update { state, .. } | Self::Read { state } | Self::Delete { state } => {
                Some(state)
            }
            Self::Preview { state, .. } => state.as_ref(),
            _ => None,
        }
    }
}

/// All that is known of a resource. The controller stores it, so fields may be added but not
/// changed.
///
/// Values that the provider or its schema calls secret are wrapped with [`secret`], and so are
/// outputs named like a secret input. Keys that start with `__` are kept as they came.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    /// The provider's id, or a component's URN.
    pub id: String,
    /// The checked inputs last applied or imported. A read leaves them as they are.
    pub inputs: Properties,
    /// The inputs that the last read reported, if they differ. They are then sent as old inputs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_inputs: Option<Properties>,
    /// The complete outputs.
    pub outputs: Properties,
    /// A component's `stack export`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<serde_json::Value>,
    /// Whether the last create or update failed part-way.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub incomplete: bool,
    /// What the provider warned of during the create or update that returned this state, with
    /// secrets redacted. They are for showing, and need not be stored.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl std::fmt::Debug for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("State").field("incomplete", &self.incomplete).finish_non_exhaustive()
    }
}

/// How an operation ended. Any operation may end in [`Reply::Failed`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Reply {
    /// The package's identity, and the schema of the one type asked for.
    Schema(PackageSchema),
    /// The inputs of the type asked for, unless the package has no such type.
    Explained(Option<Explanation>),
    /// What a create or update would do. Nothing was changed.
    Previewed(Preview),
    /// The resource was created or updated.
    Applied(State),
    /// Diff found nothing to do. The state holds the newly checked inputs.
    Unchanged(State),
    /// Diff asks for a replacement. Nothing was changed.
    NeedsReplacement {
        /// The properties that force it, sorted.
        paths: Vec<String>,
        /// Whether the old resource must go before the new one can exist.
        delete_first: bool,
    },
    /// A component's preview would replace or delete these parts. Nothing was changed.
    WouldLoseParts(Vec<String>),
    /// The resource exists.
    Present {
        /// Its refreshed state.
        state: State,
        /// The properties that no longer have their applied values, sorted.
        drifted: Vec<String>,
    },
    /// Read succeeded with an empty id. Never inferred from an error, whatever it says.
    Absent,
    /// The provider does not implement reading or importing this type.
    Unreadable,
    /// The resource was deleted.
    Deleted,
    /// It did not work.
    Failed(Failure),
}

/// What the provider would do with new inputs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    /// The checked inputs, with secrets marked. Empty for a component.
    pub inputs: Properties,
    /// Whether anything would change, even if the provider names no property.
    pub differs: bool,
    /// The properties that differ or, of a component, the parts that change. Sorted.
    pub changed: Vec<String>,
    /// Those of them that force a replacement, or are lost.
    pub replaces: Vec<String>,
    /// Whether the deletion would come first.
    pub delete_first: bool,
}

/// What a runner says of itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hello {
    /// Its protocol [`VERSION`].
    pub version: u32,
    /// A random name kept in the journal's folder. While it is the same, nothing that was
    /// journalled has been lost, so [`Recalled::NeverStarted`] can be believed.
    pub journal: String,
}

/// What the journal knows of a key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Recalled {
    /// The operation ended so.
    Finished(Box<Reply>),
    /// It started, and its runner died.
    Interrupted,
    /// It never started, and from now on this runner refuses to start it.
    NeverStarted,
}
