//! Limits on a definition and on what it renders. `docs/definitions.md` lists them.

/// Faults reported for one definition.
pub(crate) const FAULTS: usize = 200;
/// Resources in one definition.
pub(crate) const RESOURCES: usize = 2000;
/// Levels of `graph` nodes inside one another.
pub(crate) const GRAPH_DEPTH: usize = 10;
/// Expressions in one definition.
pub(crate) const EXPRESSIONS: usize = 20_000;
/// `[]` and `map[string]` prefixes in one SimpleSchema type.
pub(crate) const TYPE_PREFIXES: usize = 16;
/// Levels of an instance's `spec` or `status`. Each is two levels of JSON in the CRD, and clients stop reading at 128.
pub(crate) const SCHEMA_DEPTH: usize = 48;
/// Bytes of schema once named types are inlined. The API server takes no request above 3 MiB.
pub(crate) const SCHEMA_BYTES: usize = 8 << 20;
/// Levels of maps and lists in a template.
pub(crate) const TEMPLATE_DEPTH: usize = 100;
/// Times that one string may open `${` without closing it. Each costs a scan of the rest.
pub(crate) const UNCLOSED_EXPRESSIONS: usize = 100;
/// Bytes of JSON in one rendered object.
pub(crate) const OBJECT_BYTES: usize = 4 << 20;
/// Bytes of JSON rendered in one pass.
pub(crate) const PASS_BYTES: usize = 64 << 20;
