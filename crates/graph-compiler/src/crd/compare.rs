//! Whether a CRD must be written, and whether that would hurt stored instances.

use std::{collections::HashSet, fmt};

use serde_json::Value;

use crate::{
    Path,
    compile::REVISION_FIELDS,
    json::{entries, equivalent, items},
};

const PRESERVES_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";

/// How a desired CRD differs from the live one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CrdComparison {
    /// Whether the live CRD needs a write.
    pub changed: bool,
    /// The changes that could invalidate or lose stored data, in a fixed order.
    pub breaking: Vec<BreakingChange>,
    /// The fields that exist already, and get another default. The server gives it to instances of any revision.
    pub changed_defaults: Vec<String>,
}

/// A change that could invalidate or lose stored data. It displays as `spec.size: the field is removed`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BreakingChange {
    /// The field of an instance, with `*` for any item or map value. Empty for a change to the whole kind.
    pub field: String,
    /// What changes.
    pub kind: BreakingKind,
}

/// What a [`BreakingChange`] changes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BreakingKind {
    /// The CRD's `group`, `kind`, `plural` or `scope`.
    Identity(&'static str),
    /// This version is no longer served.
    VersionRemoved(String),
    /// Stored values of the field would be dropped.
    FieldRemoved,
    /// Stored values of undeclared fields would be dropped.
    UnknownFieldsDropped,
    /// The type, from the first to the second.
    TypeChanged(String, String),
    /// The field becomes required.
    NewlyRequired,
    /// A required field loses its default.
    DefaultRemoved,
    /// This value, as JSON, is no longer allowed.
    EnumValueRemoved(String),
    /// This OpenAPI keyword is added, or changed so that it may refuse more.
    Tightened(&'static str),
    /// A list that merged as a set or map is replaced whole.
    ListMadeAtomic,
}

impl fmt::Display for BreakingChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.field.is_empty() {
            write!(f, "{}: ", self.field)?;
        }
        match &self.kind {
            BreakingKind::Identity(part) => write!(f, "the {part} changes"),
            BreakingKind::VersionRemoved(version) => write!(f, "version {version} is removed"),
            BreakingKind::FieldRemoved => f.write_str("the field is removed"),
            BreakingKind::UnknownFieldsDropped => {
                f.write_str("undeclared fields are no longer kept")
            }
            BreakingKind::TypeChanged(old, new) => {
                write!(f, "the type changes from {old} to {new}")
            }
            BreakingKind::NewlyRequired => f.write_str("the field becomes required"),
            BreakingKind::DefaultRemoved => f.write_str("the required field loses its default"),
            BreakingKind::EnumValueRemoved(value) => write!(f, "enum value {value} is removed"),
            BreakingKind::Tightened(keyword) => write!(f, "{keyword} is added or tightened"),
            BreakingKind::ListMadeAtomic => f.write_str("the list is no longer a set or map"),
        }
    }
}

/// Compares whole CRDs: names, versions, columns, schemas, labels and annotations.
///
/// What the API server defaults is ignored, and so are labels and annotations that only `live` has. To drop one
/// that a definition no longer lists, apply the CRD server-side whenever the definition changes.
///
/// Under `status`, a field may go from untyped to typed, since the controller rewrites it. So the status schema that
/// kro inferred for a definition is compatible with ours.
pub fn compare_crds(live: &Value, desired: &Value) -> CrdComparison {
    compare(live, desired, Changes::default())
}

/// Like [`compare_crds`], but a change outside `status` whose effect is not analysed also counts as breaking: a new or
/// changed validation rule or format, or another way of merging a list. This is kro's `ConservativeCRDComparison`.
pub fn compare_crds_conservatively(live: &Value, desired: &Value) -> CrdComparison {
    compare(live, desired, Changes { is_conservative: true, ..Changes::default() })
}

fn compare(live: &Value, desired: &Value, mut breaking: Changes) -> CrdComparison {
    let lacks_metadata = |section: &str| {
        entries(&desired["metadata"][section])
            .any(|(key, value)| live["metadata"][section][key] != *value)
    };
    let (old, new) = (&live["spec"], &desired["spec"]);
    let changed = ["labels", "annotations"].into_iter().any(lacks_metadata)
        || ["group", "names", "scope", "versions"]
            .into_iter()
            .any(|key| !equivalent(&old[key], &new[key]));

    let root = Path::default();
    for (part, pointer) in [
        ("group", "/group"),
        ("kind", "/names/kind"),
        ("plural", "/names/plural"),
        ("scope", "/scope"),
    ] {
        if old.pointer(pointer) != new.pointer(pointer) {
            breaking.add(&root, BreakingKind::Identity(part));
        }
    }
    for before in items(&old["versions"]) {
        match items(&new["versions"]).iter().find(|after| after["name"] == before["name"]) {
            Some(after) => breaking.schema(
                &root,
                &before["schema"]["openAPIV3Schema"],
                &after["schema"]["openAPIV3Schema"],
            ),
            None => breaking.add(
                &root,
                BreakingKind::VersionRemoved(before["name"].as_str().unwrap_or_default().into()),
            ),
        }
    }
    // Stored objects are rewritten in a new storage version.
    let [before, after] = [old, new].map(|spec| {
        items(&spec["versions"]).iter().find(|it| it["storage"] == true).unwrap_or(&Value::Null)
    });
    if before["name"] != after["name"] {
        let [before, after] = [before, after].map(|version| &version["schema"]["openAPIV3Schema"]);
        breaking.schema(&root, before, after);
    }
    CrdComparison { changed, breaking: breaking.found, changed_defaults: breaking.defaults }
}

/// What an instance's `spec` of the schema `old` could lose under `new`.
pub(crate) fn breaking_changes(old: &Value, new: &Value) -> Vec<BreakingChange> {
    let mut changes = Changes::default();
    changes.schema(&Path::of(&["spec"]), old, new);
    changes.found
}

#[derive(Default)]
struct Changes {
    found: Vec<BreakingChange>,
    defaults: Vec<String>,
    is_conservative: bool,
}

impl Changes {
    fn add(&mut self, path: &Path, kind: BreakingKind) {
        // Each version of the kind may have the same change.
        let change = BreakingChange { field: path.to_string(), kind };
        if !self.found.contains(&change) {
            self.found.push(change);
        }
    }

    fn schema(&mut self, path: &Path, old: &Value, new: &Value) {
        let in_status = path.segments().starts_with(Path::of(&["status"]).segments());
        // The controller owns these, whatever type an older kro inferred for them.
        if *path == Path::of(&["status", "conditions"]) {
            return;
        }
        match (old["type"].as_str(), new["type"].as_str()) {
            (_, None) if new[PRESERVES_UNKNOWN] == true => return,
            (None, _) if in_status => return,
            (before, after) if before != after => {
                let name = |name: Option<&str>| name.unwrap_or("any").to_owned();
                return self.add(path, BreakingKind::TypeChanged(name(before), name(after)));
            }
            _ => {}
        }
        // A struct defaults to `{}` as soon as any field in it has a default.
        let is_empty = new["default"].as_object().is_some_and(serde_json::Map::is_empty);
        if !is_empty
            && !equivalent(&old["default"], &new["default"])
            && !self.defaults.contains(&path.to_string())
        {
            self.defaults.push(path.to_string());
        }
        self.constraints(path, old, new);
        if self.is_conservative && !in_status {
            self.unanalysed(path, old, new);
        }
        self.fields(path, old, new);
        if old["items"].is_object() {
            self.schema(&path.key("*"), &old["items"], &new["items"]);
        }
    }

    fn fields(&mut self, path: &Path, old: &Value, new: &Value) {
        let keeps_unknown = new[PRESERVES_UNKNOWN] == true;
        let map_value = Some(&new["additionalProperties"]).filter(|schema| schema.is_object());
        // The status keeps unknown fields for our sake, but one that its author drops is no longer written.
        let is_status = *path == Path::of(&["status"]);
        for (name, before) in entries(&old["properties"]) {
            match new["properties"].get(name).or(map_value) {
                Some(after) => self.schema(&path.key(name), before, after),
                None if keeps_unknown
                    && (!is_status || REVISION_FIELDS.contains(&name.as_str())) => {}
                None => self.add(&path.key(name), BreakingKind::FieldRemoved),
            }
        }
        let old_map_value = &old["additionalProperties"];
        match map_value {
            Some(after) if old_map_value.is_object() => {
                self.schema(&path.key("*"), old_map_value, after);
            }
            _ if !keeps_unknown
                && (old[PRESERVES_UNKNOWN] == true || old_map_value.is_object()) =>
            {
                self.add(path, BreakingKind::UnknownFieldsDropped);
            }
            _ => {}
        }
        let was_required: HashSet<_> = items(&old["required"]).iter().collect();
        for required in items(&new["required"]) {
            let name = required.as_str().unwrap_or_default();
            let (before, after) = (&old["properties"][name], &new["properties"][name]);
            if was_required.contains(required) {
                if !before["default"].is_null() && after["default"].is_null() {
                    self.add(&path.key(name), BreakingKind::DefaultRemoved);
                }
            } else if !before.is_null() || after["default"].is_null() {
                self.add(&path.key(name), BreakingKind::NewlyRequired);
            }
        }
    }

    fn unanalysed(&mut self, path: &Path, old: &Value, new: &Value) {
        const RULES: &str = "x-kubernetes-validations";
        const LIST_TYPE: &str = "x-kubernetes-list-type";
        let is_new = |rule: &Value| items(&old[RULES]).iter().all(|it| it["rule"] != rule["rule"]);
        if items(&new[RULES]).iter().any(is_new) {
            self.add(path, BreakingKind::Tightened(RULES));
        }
        if !new["format"].is_null() && new["format"] != old["format"] {
            self.add(path, BreakingKind::Tightened("format"));
        }
        // The other direction always breaks.
        let is_atomic = |list: &Value| list[LIST_TYPE].is_null() || list[LIST_TYPE] == "atomic";
        if is_atomic(new) && !is_atomic(old) {
            self.add(path, BreakingKind::ListMadeAtomic);
        }
    }

    fn constraints(&mut self, path: &Path, old: &Value, new: &Value) {
        for keyword in ["minimum", "minLength", "minItems", "maximum", "maxLength", "maxItems"] {
            let Some(after) = new[keyword].as_f64() else { continue };
            let is_tighter =
                |before| if keyword.starts_with("min") { after > before } else { after < before };
            if old[keyword].as_f64().is_none_or(is_tighter) {
                self.add(path, BreakingKind::Tightened(keyword));
            }
        }
        for keyword in ["pattern", "x-kubernetes-list-type", "x-kubernetes-list-map-keys"] {
            let only_relaxes =
                new[keyword].is_null() || (keyword != "pattern" && new[keyword] == "atomic");
            if !only_relaxes && new[keyword] != old[keyword] {
                self.add(path, BreakingKind::Tightened(keyword));
            }
        }
        match (items(&old["enum"]), items(&new["enum"])) {
            (_, []) => {}
            ([], _) => self.add(path, BreakingKind::Tightened("enum")),
            (before, after) => {
                let after: HashSet<_> = after.iter().collect();
                for removed in before.iter().filter(|value| !after.contains(value)) {
                    self.add(path, BreakingKind::EnumValueRemoved(removed.to_string()));
                }
            }
        }
    }
}
