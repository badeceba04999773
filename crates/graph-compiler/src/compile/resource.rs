//! Compiles one entry of `resources`.

use std::{borrow::Cow, sync::LazyLock};

use graph_cel::{Declarations, Schema, Type};
use serde_json::{Value, json};

use super::{
    expressions::{Allows, Checker, Place},
    metadata, resource_path,
};
use crate::{
    Catalog, Cause, Gvk, KindInfo, Path, Resource, Scope,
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
    pub resource: &'a Resource,
    pub kind: Option<&'a KindInfo>,
    role: Role,
    path: Path,
    /// The `template`, or the `externalRef` as JSON.
    object: Cow<'a, Value>,
    object_path: Path,
}

impl<'a> Head<'a> {
    pub(super) fn read(
        index: usize,
        resource: &'a Resource,
        catalog: &'a Catalog,
        report: &mut Report,
    ) -> Self {
        let path = resource_path(index);
        if resource.template.is_some() == resource.external_ref.is_some() {
            report.add(
                Cause::Structure,
                &path,
                "exactly one of template and externalRef is needed",
            );
        }
        let (role, key, object) = match (&resource.template, &resource.external_ref) {
            (Some(template), _) if resource.for_each.is_empty() => {
                (Role::Object, "template", Cow::Borrowed(template))
            }
            (Some(template), _) => (Role::ForEach, "template", Cow::Borrowed(template)),
            (None, None) => (Role::Object, "template", Cow::Owned(Value::Null)),
            (None, Some(reference)) => {
                let metadata = &reference.metadata;
                if metadata.name.as_ref().is_some_and(|name| !name.is_empty())
                    == metadata.selector.is_some()
                {
                    let path = path.key("externalRef").key("metadata");
                    report.add(
                        Cause::Structure,
                        &path,
                        "exactly one of name and selector is needed",
                    );
                }
                if !resource.for_each.is_empty() {
                    report
                        .add(
                            Cause::Structure,
                            &path.key("forEach"),
                            "forEach cannot be combined with externalRef",
                        )
                        .suggest("a selector reads several objects");
                }
                let role = if metadata.selector.is_some() { Role::Selected } else { Role::Named };
                (role, "externalRef", Cow::Owned(json!(reference)))
            }
        };
        let object_path = path.key(key);
        let kind =
            if object.is_null() { None } else { find_kind(&object, &object_path, catalog, report) };
        Self { resource, kind, role, path, object, object_path }
    }

    /// The type of the resource's id in expressions.
    pub(super) fn variable_type(&self) -> Type {
        if self.role.is_collection() { Type::list(self.object_type()) } else { self.object_type() }
    }

    fn object_type(&self) -> Type {
        self.kind.map_or(Type::Dyn, |kind| Type::from_schema(&kind.schema))
    }

    pub(super) fn compile(
        &self,
        scope: Scope,
        declarations: &Declarations,
        checker: &mut Checker,
    ) -> Body {
        let visible = "only schema and resource ids are visible here";
        let outside = Place { declarations, allows: Allows::Neither, visible };
        let (for_each, declarations) = self.for_each(outside, checker);
        let visible = "a template sees schema, resource ids and its own iterators; \
                       for a literal ${NAME}, write ${\"${NAME}\"}";
        let inside = Place { declarations: &declarations, allows: Allows::Omit, visible };

        let is_crd = self.kind.is_some_and(|kind| {
            kind.gvk.group == "apiextensions.k8s.io" && kind.gvk.kind == "CustomResourceDefinition"
        });
        let schema = match self.role {
            Role::Named | Role::Selected => Some(&*EXTERNAL_REF),
            Role::Object | Role::ForEach => self.kind.filter(|_| !is_crd).map(|kind| &kind.schema),
        };
        let unparsed = checker.unparsed;
        let mut template = checker.template(&self.object, schema, &self.object_path, inside);
        template.write_to(schema);
        if is_crd {
            self.check_crd(&template, checker.report);
        }
        if checker.unparsed == unparsed {
            self.check_iterators_are_used(&template, &for_each, checker.report);
        }
        self.check_identity(&template, scope, checker.report);
        metadata::check(&template, &self.object_path, checker.report);

        Body {
            id: self.resource.id.clone(),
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
                let path = self.path.key("forEach").index(index).key(name);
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
            let (site, result) = checker.single(text, &self.path.key(key).index(index), place)?;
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

    fn check_iterators_are_used(
        &self,
        template: &Template,
        for_each: &[(String, Site)],
        report: &mut Report,
    ) {
        let is_namespaced = self.kind.is_none_or(|kind| kind.namespaced);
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
        let Some(kind) = self.kind else { return };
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
