//! Property maps, in Pulumi's JSON encoding.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A resource's inputs or outputs. Whole numbers are integers, and secrets are wrapped with
/// [`secret`](super::secret). `Debug` shows the keys only.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Properties(pub Map<String, Value>);

impl std::fmt::Debug for Properties {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
