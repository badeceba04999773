//! The CRDs of typed APIs.

use doresource_runner::protocol::{PropertySchema, ResourceSchema};
use serde_json::{Value, json};

use crate::{
    api::{self, CompositeApi, DoCompositeDefinitionSpec, names},
    composite::expression,
    values,
};

/// The spec field of a typed composite that is not a parameter.
pub const RESERVED: &str = "doplane";
/// The spec fields that a typed resource has as a `DoResource` does.
pub const PASSED_ON: [&str; 5] =
    ["connectionDetails", "initProvider", "references", "valuesFrom", "writeConnectionSecretToRef"];
const OPEN: &str = "x-kubernetes-preserve-unknown-fields";

/// The kinds under which a type may be served, in order: `Instance`, `RdsInstance` and
/// `AwsRdsInstance` for `aws:rds/instance:Instance`.
pub fn kinds_for(token: &str) -> [String; 3] {
    let capitalized = |word: &str| {
        let mut letters = word.chars().filter(char::is_ascii_alphanumeric);
        letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
    };
    let (kind, mut parts) = (kind_of(token), token.split(':'));
    let package: String = parts.next().map(capitalized).unwrap_or_default();
    let module: String = (parts.next().unwrap_or_default().split('/').enumerate())
        .filter(|(at, word)| *at == 0 || !word.eq_ignore_ascii_case(kind))
        .map(|(_, word)| capitalized(word))
        .collect();
    [kind.to_owned(), format!("{module}{kind}"), format!("{package}{module}{kind}")]
}

pub fn resource_crd_name(kind: &str) -> String {
    format!("{}.{}", pluralize(kind), names::TYPED_GROUP)
}

pub fn for_resource(token: &str, kind: &str, schema: &ResourceSchema) -> Value {
    let inputs: Value = schema
        .input_properties
        .iter()
        .map(|(name, input)| (name.as_str(), property(input)))
        .collect();
    let mut spec = json!({"type": "object", "required": ["forProvider"], "properties": {
        "forProvider": {"type": "object", "properties": inputs},
        "providerRef": {"type": "object", "required": ["name"], "properties": {
            "name": {"type": "string", "minLength": 1},
            "kind": {"type": "string", "enum": ["DoProvider", "DoProviderConfig"]},
        }},
        "deletionPolicy": {"type": "string", "enum": ["Delete", "Orphan"]},
    }});
    let generic = json!(api::crds().into_iter().find(|crd| crd.spec.names.kind == "DoResource"));
    let generic =
        &generic["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    for field in PASSED_ON {
        spec["properties"][field] = generic["properties"][field].clone();
    }
    // A required input may come from elsewhere, and then the controller checks for it.
    if !schema.required_inputs.is_empty() {
        spec["anyOf"] = json!([
            {"properties": {"forProvider": {"required": schema.required_inputs}}},
            {"required": ["initProvider"]}, {"required": ["references"]}, {"required": ["valuesFrom"]},
        ]);
    }
    let api = CompositeApi { kind: kind.to_owned(), ..CompositeApi::default() };
    crd(&api, &format!("resource:{token}"), &spec, &format!("The Pulumi type {token}."))
}

pub fn for_composite(
    name: &str,
    definition: &DoCompositeDefinitionSpec,
    api: &CompositeApi,
) -> Result<Value, String> {
    let mut spec = api
        .parameters_schema
        .as_ref()
        .map_or_else(|| json!({OPEN: true}), |schema| schema.0.clone());
    let is_map = |value: &Value| value.is_null() || value.is_object();
    if !spec.is_object()
        || !is_map(&spec["properties"])
        || !(spec["type"].is_null() || spec["type"] == "object")
    {
        return Err("parametersSchema must describe an object".into());
    }
    if !spec["properties"][RESERVED].is_null() {
        return Err(format!("the parameter name {RESERVED} is reserved"));
    }
    if api.deprecated_versions.iter().any(|old| old == version(api)) {
        return Err(format!("the current version {} cannot be deprecated", version(api)));
    }
    check_declared(definition, &spec)?;
    spec["type"] = "object".into();
    spec["properties"][RESERVED] = json!({
        "type": "object",
        "description": "Which revision of the definition to use.",
        "properties": {
            "updatePolicy": {"type": "string", "enum": ["Automatic", "Manual"]},
            "revisionRef": {"type": "object", "required": ["name"], "properties": {"name": {"type": "string", "minLength": 1}}},
        },
    });
    Ok(crd(
        api,
        &format!("composite:{name}"),
        &spec,
        &format!("A composite of the definition {name}."),
    ))
}

pub fn group(api: &CompositeApi) -> &str {
    if api.group.is_empty() { names::TYPED_GROUP } else { &api.group }
}

pub fn version(api: &CompositeApi) -> &str {
    if api.version.is_empty() { names::TYPED_VERSION } else { &api.version }
}

pub fn name(api: &CompositeApi) -> String {
    format!("{}.{}", plural(api), group(api))
}

fn plural(api: &CompositeApi) -> String {
    if api.plural.is_empty() { pluralize(&api.kind) } else { api.plural.clone() }
}

fn kind_of(token: &str) -> &str {
    token.rsplit(':').next().unwrap_or(token)
}

fn pluralize(kind: &str) -> String {
    let lower = kind.to_lowercase();
    match lower.strip_suffix('y') {
        Some(stem) if !stem.is_empty() && !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => {
            format!("{stem}ies")
        }
        _ if lower.ends_with(['s', 'x']) || lower.ends_with("ch") => format!("{lower}es"),
        _ => format!("{lower}s"),
    }
}

/// The API server would drop a parameter that a closed schema does not declare.
fn check_declared(definition: &DoCompositeDefinitionSpec, schema: &Value) -> Result<(), String> {
    let extra = &schema["additionalProperties"];
    let is_open = schema[OPEN] == true || *extra == true || extra.is_object();
    let Some(declared) =
        schema["properties"].as_object().filter(|declared| !is_open && !declared.is_empty())
    else {
        return Ok(());
    };
    let templates = definition.resources.iter().map(|it| {
        let sources: Vec<_> = it.references.iter().map(|reference| &reference.from.name).collect();
        let parts =
            json!([it.properties, it.external_name, it.init_provider, it.values_from, sources]);
        (format!("resource {}", it.name), parts)
    });
    let published = [
        ("outputs".to_owned(), json!(definition.outputs)),
        ("connectionSecret".to_owned(), json!(definition.connection_secret)),
    ];
    for (subject, parts) in templates.chain(published) {
        let texts = values::marks::texts(&parts);
        if let Some(missing) = texts
            .iter()
            .flat_map(|text| expression::parameters(text))
            .find(|used| !declared.contains_key(used))
        {
            return Err(format!(
                "{subject} uses the parameter {missing}, which parametersSchema does not declare"
            ));
        }
    }
    Ok(())
}

fn property(schema: &PropertySchema) -> Value {
    match (schema.kind.as_str(), &schema.additional_properties) {
        _ if schema.reference.is_some() || !schema.one_of.is_empty() => json!({OPEN: true}),
        (scalar @ ("string" | "boolean" | "integer" | "number"), _) => json!({"type": scalar}),
        ("array", _) => {
            json!({"type": "array", "items": schema.items.as_deref().map_or_else(|| json!({OPEN: true}), property)})
        }
        ("object", Some(each)) => json!({"type": "object", "additionalProperties": property(each)}),
        ("object", None) => json!({"type": "object", OPEN: true}),
        _ => json!({OPEN: true}),
    }
}

fn crd(api: &CompositeApi, owner: &str, spec: &Value, description: &str) -> Value {
    let column = |name, kind, field| json!({"name": name, "type": "string", "jsonPath": format!(".status.conditions[?(@.type=='{kind}')].{field}")});
    let served = |name: &str| {
        let mut served = json!({
            "name": name,
            "served": true,
            "storage": name == version(api),
            "subresources": {"status": {}},
            "additionalPrinterColumns": [
                column("READY", "Ready", "status"),
                column("SYNCED", "Synced", "status"),
                column("REASON", "Synced", "reason"),
                {"name": "AGE", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
            ],
            "schema": {"openAPIV3Schema": {
                "type": "object",
                "description": description,
                "properties": {"spec": spec, "status": {"type": "object", OPEN: true}},
            }},
        });
        if name != version(api) {
            served["deprecated"] = true.into();
        }
        served
    };
    let versions =
        std::iter::once(version(api)).chain(api.deprecated_versions.iter().map(String::as_str));
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": name(api), "labels": {names::MANAGED_BY: names::DOPLANE}, "annotations": {names::CRD_OWNER: owner}},
        "spec": {
            "group": group(api),
            "scope": "Namespaced",
            "names": {"kind": api.kind, "listKind": format!("{}List", api.kind), "plural": plural(api), "singular": api.kind.to_lowercase()},
            "conversion": {"strategy": "None"},
            "versions": versions.map(served).collect::<Vec<_>>(),
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plurals_follow_doplanes_rules() {
        let plurals = ["Bus", "Box", "Patch", "Mesh", "Policy", "Key", "Y"].map(pluralize);
        assert_eq!(plurals, ["buses", "boxes", "patches", "meshs", "policies", "keys", "ys"]);
    }

    #[test]
    fn a_kind_is_qualified_by_its_module_and_then_its_package() {
        let kinds = kinds_for("aws:rds/instance:Instance");
        assert_eq!(kinds, ["Instance", "RdsInstance", "AwsRdsInstance"]);
        assert_eq!(kinds_for("kubernetes:events.k8s.io/v1:Event")[1], "Eventsk8sioV1Event");
    }

    #[test]
    fn unusable_apis_are_refused() {
        let generate = |api: Value| {
            let template = json!({"name": "a", "type": "t", "properties": {"p": ["$${params.x} ${ params.size.max }"]}});
            let definition: DoCompositeDefinitionSpec =
                serde_json::from_value(json!({"resources": [template], "api": api})).unwrap();
            for_composite("d", &definition, definition.api.as_ref().unwrap())
        };
        let with_schema = |schema| generate(json!({"kind": "K", "parametersSchema": schema}));
        assert!(with_schema(json!({"properties": {"size": {}}})).is_ok());
        assert!(with_schema(json!({"properties": {"other": {}}, OPEN: true})).is_ok());
        assert!(
            with_schema(json!({"properties": {"other": {}}}))
                .unwrap_err()
                .contains("parameter size")
        );
        for bad in [
            json!("text"),
            json!({"type": "array"}),
            json!({"properties": []}),
            json!({"properties": {RESERVED: {}}}),
        ] {
            assert!(with_schema(bad).is_err());
        }
        assert!(generate(json!({"kind": "K", "deprecatedVersions": ["v1alpha1"]})).is_err());
    }
}
