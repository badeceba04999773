//! Reading OpenAPI, fitting results to fields, and inferring status schemas.

use graph_cel::{Schema, SchemaKind, Type};
use serde_json::{Value, json};

use crate::support::{app_schema, assert_rows, check};

#[test]
fn references_resolve_and_recursion_ends() {
    let reference = |name: &str| json!({"allOf": [{"$ref": format!("#/components/schemas/{name}")}], "default": {}});
    let components = json!({
        "Props": {"type": "object", "properties": {
            "not": reference("Props"),
            "port": reference("IntOrString"),
            "size": reference("Amount"),
            "lost": reference("Missing"),
            "both": {"allOf": [reference("Named"), {"properties": {"age": {"type": "integer"}}}]},
        }},
        "Named": {"type": "object", "properties": {"name": {"type": "string"}}},
        "IntOrString": {"type": "string", "format": "int-or-string"},
        "Amount": {"oneOf": [{"type": "string"}, {"type": "number"}]},
    });
    let schema = Schema::from_openapi_with(&reference("Props"), components.as_object().unwrap());
    let kinds: Vec<_> = schema.properties().map(|(_, property)| property.kind()).collect();
    assert_eq!(
        kinds,
        [
            SchemaKind::Object,
            SchemaKind::Any,
            SchemaKind::Any,
            SchemaKind::IntOrString,
            SchemaKind::Quantity
        ]
    );
    assert_eq!(
        schema.property("both").unwrap().property_names().collect::<Vec<_>>(),
        ["age", "name"]
    );
}

#[test]
fn embedded_resources_have_type_and_object_metadata() {
    let schema =
        Schema::from_openapi(&json!({"type": "object", "x-kubernetes-embedded-resource": true}));
    assert_eq!(schema.property_names().collect::<Vec<_>>(), ["apiVersion", "kind", "metadata"]);
    assert!(
        schema.allows_unknown_fields()
            && schema.property("metadata").unwrap().allows_unknown_fields()
    );
}

#[test]
fn malformed_schemas_accept_anything() {
    for schema in [Value::Null, json!([]), json!({"type": 3}), json!({"$ref": 1, "allOf": "x"})] {
        assert_eq!(Schema::from_openapi(&schema), Schema::any());
    }
}

#[test]
fn properties_can_be_added_and_removed() {
    let schema = app_schema().without_property("status").with_property("aaa", Schema::any());
    assert!(
        schema.property("status").is_none()
            && schema.property("aaa").is_some()
            && schema.property("zones").is_some()
    );
}

#[test]
fn results_fit_fields_or_say_why_not() {
    let table = "
        base64.encode(b'x') => data.* ~ fits
        {'k': base64.encode(b'x')} => data ~ fits
        app.?name => name ~ fits
        raw => replicas ~ fits
        1 => ratio ~ fits
        app.created => name ~ fits
        app.ports[0] => extra ~ fits
        [{'name': 'a'}] => ports ~ fits
        1.0 => replicas ~ expected int, found double
        app.data.password => name ~ expected string, found bytes
        app.name => status ~ expected object, found string
        [1] => zones ~ expected string, found int (at `[*]`)
        {1: 'a'} => labels ~ expected string keys, found int keys
        app.ports[0] => labels ~ expected string, found int (at `port`)
        app.status.conditions => ports ~ the result has a field `reason` that the target lacks (at `[*]`)
        [{'name': true}] => ports ~ expected an object, none of whose fields takes the map's bool values (at `[*]`)
    ";
    assert_rows(table, |source, expected| {
        let (path, expected) = expected.split_once(" ~ ").unwrap();
        let root = app_schema();
        let field = path.split('.').fold(&root, |schema, name| {
            schema.property(name).or(schema.additional_properties()).unwrap()
        });
        let verdict = check(source)
            .unwrap()
            .fits(field)
            .map_or_else(|mismatch| mismatch.to_string(), |()| "fits".into());
        if verdict == expected { Ok(()) } else { Err(verdict) }
    });
}

#[test]
fn status_schemas_mirror_types() {
    let table = r#"
        1u => {"type": "integer"}
        app.ratio => {"type": "number"}
        app.created => {"type": "string", "format": "date-time"}
        app.data => {"type": "object", "additionalProperties": {"type": "string", "format": "byte"}}
        [true] => {"type": "array", "items": {"type": "boolean"}}
        app.ports[0] => {"type": "object", "properties": {"name": {"type": "string"}, "port": {"type": "integer"}}}
        app.extra => {"type": "object", "x-kubernetes-preserve-unknown-fields": true}
        app.?name => {"x-kubernetes-preserve-unknown-fields": true}
        app.timeout => {"x-kubernetes-preserve-unknown-fields": true}
    "#;
    assert_rows(table, |source, expected| {
        let inferred = check(source).unwrap().status_schema();
        if inferred == serde_json::from_str::<Value>(expected).unwrap() {
            Ok(())
        } else {
            Err(inferred.to_string())
        }
    });
}

#[test]
fn a_status_object_declares_only_what_kro_does_and_keeps_the_rest() {
    let source = Schema::from_openapi(&json!({"type": "object", "properties": {
        "namespace": {"type": "string"},
        "max-size": {"type": "integer"},
        "created": {"type": "string", "format": "date-time"},
        "3d": {"type": "boolean"},
        "any": {"x-kubernetes-preserve-unknown-fields": true},
        "anys": {"type": "array", "items": {"x-kubernetes-preserve-unknown-fields": true}},
    }}));
    assert_eq!(
        Type::from_schema(&source).status_schema(),
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": {
            "__namespace__": {"type": "string"},
            "max__dash__size": {"type": "integer"},
            "created": {"x-kubernetes-preserve-unknown-fields": true},
        }})
    );
}

#[test]
fn an_outer_graph_reads_a_status_object_by_its_real_names() {
    let status = Schema::from_openapi(&Type::from_schema(&app_schema()).status_schema());
    let mut declarations = graph_cel::Declarations::new();
    declarations.insert("status", Type::from_schema(&status));
    for (source, expected) in [("status.namespace", Type::String), ("status.`max-size`", Type::Int)]
    {
        assert_eq!(crate::support::parse(source).check(&declarations), Ok(expected));
    }
}
