//! The hash and name of a GraphRevision. Both must equal kro's, or a take-over would issue new revisions.

use std::io;

use graph_cel::go_json;
use serde::Serialize;
use serde_json::{Value, ser::Formatter};

use crate::DefinitionSpec;

const MAX_NAME_LENGTH: usize = 253;

impl DefinitionSpec {
    /// The value of the `kro.run/graph-revision-hash` label: 16 hex digits.
    ///
    /// It ignores the order of resources, of `readyWhen`, of `includeWhen` and of keys, and does not tell
    /// an absent field from an empty or defaulted one. The rollout belongs to no revision, and plays no
    /// part. It is not a cryptographic hash.
    pub fn hash(&self) -> String {
        let digest = self.canonical_json().iter().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
            (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3)
        });
        format!("{digest:016x}")
    }

    fn canonical_json(&self) -> Vec<u8> {
        let mut spec = Self { rollout: None, ..self.clone() };
        let schema = &mut spec.schema;
        schema.group = self.instance_gvk().group;
        for free_form in [&mut schema.spec, &mut schema.types, &mut schema.status] {
            free_form.get_or_insert(Value::Null);
        }
        for column in &mut schema.additional_printer_columns {
            *column = column.without_empty_fields();
        }
        spec.resources.sort_by(|a, b| a.id.cmp(&b.id));
        for resource in &mut spec.resources {
            resource.template.get_or_insert(Value::Null);
            resource.ready_when.sort();
            resource.include_when.sort();
            if let Some(reference) = &mut resource.external_ref {
                reference.metadata.name.take_if(|name| name.is_empty());
                reference.metadata.namespace.take_if(|namespace| namespace.is_empty());
            }
        }
        let mut json = Vec::new();
        // Cannot fail: every key is a string and the writer is memory.
        let _ = spec.serialize(&mut serde_json::Serializer::with_formatter(&mut json, GoJson));
        json
    }
}

/// The name of revision `number` of the definition named `definition`, such as `web-r00003`.
///
/// A name that would pass 253 characters is cut, and ends in a hash of the definition's whole name.
pub fn revision_name(definition: &str, number: i64) -> String {
    let name = format!("{definition}-r{number:05}");
    if name.len() <= MAX_NAME_LENGTH {
        return name;
    }
    let digest = definition
        .bytes()
        .fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    let suffix = format!("-r{number:05}-{digest:08x}");
    let stem = definition[..definition.floor_char_boundary(MAX_NAME_LENGTH - suffix.len())]
        .trim_end_matches(['.', '-']);
    format!("{}{suffix}", if stem.is_empty() { "gr" } else { stem })
}

/// Writes JSON as Go does after reading it into `any`, where every number is a double. Unlike a [`Value`], a
/// formatter keeps the order of a struct's fields.
struct GoJson;

#[expect(clippy::cast_precision_loss, reason = "Go loses the same precision")]
impl Formatter for GoJson {
    fn write_i64<W: ?Sized + io::Write>(&mut self, out: &mut W, value: i64) -> io::Result<()> {
        self.write_f64(out, value as f64)
    }

    fn write_u64<W: ?Sized + io::Write>(&mut self, out: &mut W, value: u64) -> io::Result<()> {
        self.write_f64(out, value as f64)
    }

    fn write_f64<W: ?Sized + io::Write>(&mut self, out: &mut W, value: f64) -> io::Result<()> {
        out.write_all(go_json::to_string(&value.into()).as_bytes())
    }

    fn write_string_fragment<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        fragment: &str,
    ) -> io::Result<()> {
        let quoted = go_json::to_string(&fragment.into());
        out.write_all(&quoted.as_bytes()[1..quoted.len() - 1])
    }
}
