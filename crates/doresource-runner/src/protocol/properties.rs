//! Property maps, in Pulumi's JSON encoding.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// The key that marks an object as a secret, an asset or another special value.
pub const SIGNATURE_KEY: &str = "4dabf18193072939515e22adb298388d";
const SECRET_SIGNATURE: &str = "1b47061264138c4ac30d75fd1eb44270";

/// A resource's inputs or outputs. Whole numbers are integers, and secrets are wrapped with
/// [`secret`]. `Debug` shows the keys only.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Properties(pub Map<String, Value>);

impl std::fmt::Debug for Properties {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// Marks a value as secret.
pub fn secret(value: Value) -> Value {
    let mut wrapper = json!({SIGNATURE_KEY: SECRET_SIGNATURE});
    wrapper["value"] = value;
    wrapper
}

/// The value inside, if this one is marked as secret.
pub fn as_secret(value: &Value) -> Option<&Value> {
    (value[SIGNATURE_KEY] == SECRET_SIGNATURE).then(|| &value["value"])
}
