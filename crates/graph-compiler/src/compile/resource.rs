//! Compiles one of a definition's resources, or one of a Graph's nodes.

use std::{borrow::Cow, sync::LazyLock};

use graph_cel::{Declarations, Schema, Type};
use serde_json::{Value, json};

use super::{
    entry::Entry,
    expressions::{Allows, Checker, Place},
    metadata,
};
use crate::{
    Catalog, Cause, Gvk, KindInfo, Path, Purpose, Resource, Scope,
    diagnostic::Report,
    graph::{Body, Role},
    template::{Site, Template},
};

static EXTERNAL_REF: LazyLock<Schema> = LazyLock::new(|| {
    let text = json!({ "type": "string" });
    let requirement = json!({ "properties": { "key": text, "operator": text, "values": { "type": "array", "items": text } } });
    let selector = json!({ "properties": {
        "matchLabels": { "type": "object", "additionalProperties": text },
        "matchExpressions": { "type": "array", "items": requirement },
    } });
    let metadata =
        json!({ "properties": { "name": text, "namespace": text, "selector": selector } });
    Schema::from_openapi(
        &json!({ "properties": { "apiVersion": text, "kind": text, "metadata": metadata } }),
    )
});

/// What can be known of a resource before any expression is read: enough to give its id a type.
pub(super) struct Head<'a> {
    pub entry: &'a Entry<'a>,
    resource: &'a Resource,
    pub kind: Option<KindInfo>,
    role: Role,
    /// The `template`, `def` or `patch`, or the reference as JSON.
    object: Cow<'a, Value>,
    object_path: Path,
    /// The ids of the nodes inside it.
    inner: Vec<String>,
}

impl<'a> Head<'a> {
    pub(super) fn read(entry: &'a Entry<'a>, catalog: &Catalog, report: &mut Report) -> Self {
        let Entry { resource, path, key, .. } = entry;
        let object_path = path.key(key);
        let (role, object) = match (&resource.template, &resource.external_ref) {
            (Some(template), _) if resource.for_each.is_empty() => {
                (Role::Object, Cow::Borrowed(template))
            }
            (Some(template), _) => (Role::ForEach, Cow::Borrowed(template)),
            (None, None) => (Role::Object, Cow::Owned(Value::Null)),
            (None, Some(reference)) => {
                let metadata = &reference.metadata;
                if metadata.name.as_ref().is_some_and(|name| !name.is_empty())
                    == metadata.selector.is_some()
                {
                    let message = "exactly one of name and selector is needed";
                    report.add(Cause::Structure, &object_path.key("metadata"), message);
                }
                if !resource.for_each.is_empty() {
                    let message = format!("forEach cannot be combined with {key}");
                    report
                        .add(Cause::Structure, &path.key("forEach"), message)
                        .suggest("a selector reads several objects");
                }
                let role = if metadata.selector.is_some() { Role::Selected } else { Role::Named };
                (role, Cow::Owned(json!(reference)))
            }
        };
        let kind = match entry.purpose {
            Purpose::Compute => Some(no_kind(key, Schema::any())),
            _ if object.is_null() => None,
            _ => find_kind(&object, &object_path, catalog, report).cloned(),
        };
        Self { entry, resource, kind, role, object, object_path, inner: Vec::new() }
    }

    /// A `graph` node, which has a field for each of `earlier` that is directly inside it.
    pub(super) fn of_group(entry: &'a Entry<'a>, earlier: &[Self]) -> Self {
        let scope = format!("{}.", entry.id());
        let inner = || earlier.iter().filter(|head| head.entry.scope == scope);
        let mut schema = Schema::from_openapi(&json!({ "type": "object" }));
        for head in inner().filter(|head| head.entry.purpose != Purpose::Patch) {
            let one = head.kind.as_ref().map_or_else(Schema::any, |kind| kind.schema.clone());
            let value = if head.role.is_collection() { one.in_list() } else { one };
            schema = schema.with_property(&head.resource.id, value);
        }
        Self {
            entry,
            resource: &entry.resource,
            kind: Some(no_kind(entry.key, schema)),
            role: Role::Object,
            object: Cow::Owned(Value::Null),
            object_path: entry.path.key(entry.key),
            inner: inner().map(|head| head.entry.id()).collect(),
        }
    }

    /// The type of the resource's id in expressions.
    pub(super) fn variable_type(&self) -> Type {
        if self.role.is_collection() { Type::list(self.object_type()) } else { self.object_type() }
    }

    fn object_type(&self) -> Type {
        self.kind.as_ref().map_or(Type::Dyn, |kind| Type::from_schema(&kind.schema))
    }

    pub(super) fn compile(
        &self,
        scope: Scope,
        declarations: &Declarations,
        checker: &mut Checker,
    ) -> Body {
        let in_definition = self.entry.is_in_definition();
        let names = if in_definition {
            "schema and resource ids"
        } else {
            "the ids of nodes other than patches"
        };
        let visible = &format!("only {names} are visible here");
        let outside = Place { declarations, allows: Allows::Neither, visible };
        let (for_each, declarations) = self.for_each(outside, checker);
        let visible = &format!(
            "a template sees {} and its own iterators; for a literal ${{NAME}}, write ${{\"${{NAME}}\"}}",
            names.replace(" and", ",")
        );
        let inside = Place { declarations: &declarations, allows: Allows::Omit, visible };

        let (kind, purpose) = (self.kind.as_ref(), self.entry.purpose);
        let is_crd = kind.is_some_and(|kind| kind.gvk.is_crd());
        let schema = match purpose {
            Purpose::Read => Some(&*EXTERNAL_REF),
            Purpose::Apply | Purpose::Patch => kind.filter(|_| !is_crd).map(|kind| &kind.schema),
            Purpose::Compute | Purpose::Group => None,
        };
        let unparsed = checker.unparsed;
        let mut template = checker.template(&self.object, schema, &self.object_path, inside);
        template.write_to(schema);
        if is_crd && in_definition {
            self.check_crd(&template, checker.report);
        }
        if purpose.has_kind() {
            if checker.unparsed == unparsed {
                self.check_iterators_are_used(&template, &for_each, checker.report);
            }
            self.check_identity(&template, scope, checker.report);
            metadata::check(&template, kind, &self.object_path, checker.report);
        }
        if purpose == Purpose::Patch {
            self.check_patch(checker.report);
        }

        Body {
            id: self.entry.id(),
            purpose,
            after: self.inner.clone(),
            role: self.role,
            path: self.object_path.clone(),
            template,
            include_when: self.predicates(
                "includeWhen",
                &self.resource.include_when,
                outside,
                checker,
            ),
            ready_when: self.ready_when(checker),
            for_each,
        }
    }

    /// The dimensions, and the variables that the template sees.
    fn for_each<'d>(
        &self,
        place: Place<'d>,
        checker: &mut Checker,
    ) -> (Vec<(String, Site)>, Cow<'d, Declarations>) {
        let mut dimensions = Vec::new();
        let mut declarations = Cow::Borrowed(place.declarations);
        for (index, dimension) in self.resource.for_each.iter().enumerate() {
            for (name, text) in dimension {
                let path = self.entry.path.key("forEach").index(index).key(name);
                let mut element = None;
                if let Some((site, result)) = checker.single(text, &path, place) {
                    element = result.element();
                    if element.is_none() {
                        let message = format!("forEach needs a list, found {result}");
                        let mut added = checker.report.add(Cause::TypeMismatch, &path, message);
                        added.span(site.span());
                        if matches!(result, Type::Map(..)) {
                            added.suggest("a map's keys are .map(key, key)");
                        }
                    }
                    dimensions.push((name.clone(), site));
                }
                declarations.to_mut().insert(name, element.unwrap_or(Type::Dyn));
            }
        }
        (dimensions, declarations)
    }

    fn ready_when(&self, checker: &mut Checker) -> Vec<Site> {
        let mut declarations = Declarations::new();
        if self.role.is_collection() {
            declarations.insert("each", self.object_type());
        }
        if self.role != Role::ForEach {
            declarations.insert(&self.resource.id, self.variable_type());
        }
        let visible = format!(
            "readyWhen sees only {}",
            declarations.names().collect::<Vec<_>>().join(" and ")
        );
        let place =
            Place { declarations: &declarations, allows: Allows::Neither, visible: &visible };
        self.predicates("readyWhen", &self.resource.ready_when, place, checker)
    }

    fn predicates(
        &self,
        key: &str,
        texts: &[String],
        place: Place,
        checker: &mut Checker,
    ) -> Vec<Site> {
        let predicate = |(index, text): (usize, &String)| {
            let (site, result) =
                checker.single(text, &self.entry.path.key(key).index(index), place)?;
            if !result.can_be_bool() {
                let message = format!("{key} needs a bool, found {result}");
                checker.report.add(Cause::TypeMismatch, &site.path, message).span(site.span());
            }
            Some(site)
        };
        texts.iter().enumerate().filter_map(predicate).collect()
    }

    fn check_crd(&self, template: &Template, report: &mut Report) {
        let metadata = self.object_path.key("metadata");
        for site in template
            .sites()
            .into_iter()
            .filter(|site| !site.path.segments().starts_with(metadata.segments()))
        {
            report
                .add(Cause::Structure, &site.path, "a CRD may have expressions only under metadata")
                .span(site.span());
        }
    }

    /// One request cannot reach both an object and its status.
    fn check_patch(&self, report: &mut Report) {
        let others = |value: &Value, known: &[&str]| {
            crate::json::entries(value).any(|(key, _)| !known.contains(&key.as_str()))
        };
        let metadata = &self.object["metadata"];
        let sets_object = others(&self.object, &["apiVersion", "kind", "metadata", "status"])
            || others(metadata, &["name", "namespace"]);
        let message = match (sets_object, self.object.get("status").is_some()) {
            _ if metadata["name"].is_null() => "a patch needs metadata.name",
            (true, true) => "a patch sets either status or other fields; use two nodes",
            (false, false) => "a patch must set at least one field",
            _ => return,
        };
        report.add(Cause::Structure, &self.object_path, message);
    }

    fn check_iterators_are_used(
        &self,
        template: &Template,
        for_each: &[(String, Site)],
        report: &mut Report,
    ) {
        let is_namespaced = self.kind.as_ref().is_none_or(|kind| kind.namespaced);
        let fields =
            [template.metadata("name"), template.metadata("namespace").filter(|_| is_namespaced)];
        let identity: Vec<_> = fields.into_iter().flatten().flat_map(Template::sites).collect();
        for (name, list) in for_each.iter().filter(|_| self.role == Role::ForEach) {
            if !identity.iter().any(|site| site.mentions(name)) {
                let fields = if is_namespaced {
                    "metadata.name or metadata.namespace"
                } else {
                    "metadata.name"
                };
                let message = format!(
                    "iterator {name:?} must appear in {fields}, so that each item is its own object"
                );
                report.add(Cause::Structure, &list.path, message);
            }
        }
    }

    fn check_identity(&self, template: &Template, scope: Scope, report: &mut Report) {
        let Some(kind) = &self.kind else { return };
        let path = self.object_path.key("metadata");
        let has_namespace = self.object["metadata"]["namespace"]
            .as_str()
            .is_some_and(|text| !text.trim().is_empty());
        let needs_namespace =
            kind.namespaced && scope == Scope::Cluster && self.role != Role::Selected;
        if has_namespace && !kind.namespaced {
            let message =
                format!("{} is cluster-scoped and cannot have a namespace", kind.gvk.kind);
            report.add(Cause::Structure, &path.key("namespace"), message);
        }
        if needs_namespace && !has_namespace {
            let message = format!(
                "{} needs a namespace, as a cluster-scoped instance has none to pass on",
                kind.gvk.kind
            );
            report.add(Cause::Structure, &path, message);
        }
        let mandatory =
            [template.metadata("name"), template.metadata("namespace").filter(|_| needs_namespace)];
        for site in mandatory.into_iter().flatten().flat_map(Template::sites) {
            if let Some(span) = &site.expression.features().omit {
                let message = "omit() cannot drop a field that identifies the object";
                report.add(Cause::Structure, &site.path, message).span(site.locate(span));
            }
        }
    }
}

/// For a node that stands for a value of this shape, and for no object.
fn no_kind(name: &str, schema: Schema) -> KindInfo {
    KindInfo { gvk: Gvk::new("", "", name), plural: String::new(), namespaced: false, schema }
}

fn find_kind<'a>(
    object: &Value,
    path: &Path,
    catalog: &'a Catalog,
    report: &mut Report,
) -> Option<&'a KindInfo> {
    let mut is_complete = true;
    for (key, expected) in [("apiVersion", "a string"), ("kind", "a string"), ("metadata", "a map")]
    {
        match crate::json::describe(&object[key]) {
            found if found == expected => continue,
            "null" => report.add(Cause::Structure, path, format!("{key} is missing")),
            found => report.add(
                Cause::Structure,
                &path.key(key),
                format!("expected {expected}, found {found}"),
            ),
        };
        is_complete = false;
    }
    if !is_complete {
        return None;
    }
    let Some(gvk) = Gvk::of(object) else {
        let key = if Gvk::parse("v1", object["kind"].as_str()?).is_some() {
            "apiVersion"
        } else {
            "kind"
        };
        let message = format!(
            "{} is not a valid {key}; it must be literal, without expressions",
            object[key]
        );
        report.add(Cause::Structure, &path.key(key), message);
        return None;
    };
    let kind = catalog.get(&gvk);
    if kind.is_none() {
        let message = format!("kind {gvk} is not known");
        let mut added = report.add(Cause::MissingKind(gvk.clone()), &path.key("kind"), message);
        let known = || catalog.kinds().map(|kind| &kind.gvk);
        let is_related = |other: &Gvk| other.group == gvk.group || !gvk.group.contains('.');
        match known().find(|other| other.kind == gvk.kind && is_related(other)) {
            Some(other) => {
                added.suggest(format!("did you mean apiVersion `{}`?", other.api_version()))
            }
            None => added.closest(
                &gvk.kind,
                known().filter(|other| other.group == gvk.group).map(|other| &*other.kind),
            ),
        };
    }
    kind
}
