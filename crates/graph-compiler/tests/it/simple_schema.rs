//! SimpleSchema to OpenAPI.

use graph_compiler::Cause;
use serde_json::{Map, Value, json};

use crate::support::{fault, graph, section, try_compile};

fn with_field(field: &str) -> Value {
    json!({ "schema": { "spec": { "f": field } } })
}

#[test]
fn each_type_and_marker_gives_its_keywords() {
    let text = json!({ "type": "string" });
    for (field, expected) in [
        (
            "float | minimum=0.5 maximum=2.0 default=1",
            json!({ "type": "number", "minimum": 0.5, "maximum": 2, "default": 1 }),
        ),
        ("boolean|default=true", json!({ "type": "boolean", "default": true })),
        (
            "integer | enum=\"1, 2\" | default=2 ",
            json!({ "type": "integer", "enum": [1, 2], "default": 2 }),
        ),
        (
            "string | enum=a,b default=\"\"",
            json!({ "type": "string", "enum": ["a", "b"], "default": "" }),
        ),
        (
            r#"string | default="a\nb" description="x | y""#,
            json!({ "type": "string", "default": "a\nb", "description": "x | y" }),
        ),
        (r#"string | default="say \"hi\"""#, json!({ "type": "string", "default": "say \"hi\"" })),
        (
            r#"string | pattern="^[\w-.]{,3}\d$" minLength=1 maxLength=9"#,
            json!({ "type": "string", "pattern": r"^[\w-.]{,3}\d$", "minLength": 1, "maxLength": 9 }),
        ),
        (
            r#"[]string | default=["a", "b c"] uniqueItems=true minItems=1 maxItems=3"#,
            json!({
                "type": "array", "items": text, "default": ["a", "b c"],
                "x-kubernetes-list-type": "set", "minItems": 1, "maxItems": 3,
            }),
        ),
        (
            "map[string][]string",
            json!({ "type": "object", "additionalProperties": { "type": "array", "items": text } }),
        ),
        (
            r#"object | default={"a": {"b": 1}}"#,
            json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true, "default": { "a": { "b": 1 } } }),
        ),
        (
            r#"string | immutable=true validation="self != 'x'""#,
            json!({ "type": "string", "x-kubernetes-validations": [
                { "rule": "self == oldSelf", "message": "field is immutable" },
                { "rule": "self != 'x'", "message": "validation failed" },
            ] }),
        ),
    ] {
        assert_eq!(
            section(&graph(with_field(field)), "spec")["properties"]["f"],
            expected,
            "{field}"
        );
    }
}

#[test]
fn a_struct_is_defaulted_unless_a_child_is_required() {
    let optional = json!({ "inner": { "n": "integer | default=1" } });
    let mandatory = json!({ "z": "string | required=true", "a": "string | required=true", "n": "integer | default=1" });
    let spec = section(
        &graph(json!({ "schema": { "spec": { "optional": optional, "mandatory": mandatory } } })),
        "spec",
    );
    assert_eq!(
        (&spec["default"], &spec["properties"]["optional"]["default"]),
        (&json!({}), &json!({}))
    );
    assert_eq!(spec["properties"]["mandatory"].get("default"), None);
    assert_eq!(spec["properties"]["mandatory"]["required"], json!(["a", "z"]));
}

#[test]
fn named_types_are_inlined_and_an_alias_passes_on_required() {
    let schema = json!({
        "types": { "Port": { "name": "Name", "number": "integer" }, "Name": "string | required=true maxLength=15" },
        "spec": { "ports": "[]Port | listMapKey=name listType=map", "names": "[]Name", "id": "Name | minLength=2" },
    });
    let spec = section(&graph(json!({ "schema": schema })), "spec");
    assert_eq!(spec["required"], json!(["id"]));
    assert_eq!(
        spec["properties"]["id"],
        json!({ "type": "string", "minLength": 2, "maxLength": 15 })
    );
    let ports = &spec["properties"]["ports"];
    assert_eq!(
        (&ports["items"]["required"], &ports["x-kubernetes-list-map-keys"]),
        (&json!(["name"]), &json!(["name"]))
    );
}

#[test]
fn a_fault_is_underlined_and_explained() {
    for (field, underlined, explanation) in [
        ("[]strng", "strng", "did you mean `string`?"),
        ("int | default=1", "int", "did you mean `integer`?"),
        ("map[int]string", "map[int]string", "keys must be strings"),
        ("[] | default=[]", "[]", "a type is missing"),
        ("string | defualt=x", "defualt=x", "did you mean `default`?"),
        ("string | description=two words", "words", "needs double quotes"),
        ("string | default=\"x", "default=\"x", "unclosed quote"),
        ("integer | default=1.5", "default=1.5", "must be an integer"),
        ("float | maximum=inf", "maximum=inf", "must be a number"),
        ("[]string | default=[a]", "default=[a]", "not valid JSON"),
        ("[]string | default={}", "default={}", "must be a JSON array"),
        ("integer | minLength=1", "minLength=1", "only to strings"),
        ("string | enum=\"a,,b\"", "enum=\"a,,b\"", "empty value"),
        ("string | pattern=\"(?!a)\"", "pattern=\"(?!a)\"", "not a valid regular expression"),
        ("[]string | uniqueItems=true listType=map", "listType=map", "contradicts"),
    ] {
        let fault = fault(with_field(field));
        assert_eq!(
            (fault.path.to_string().as_str(), &field[fault.span.clone().unwrap()]),
            ("spec.schema.spec.f", underlined)
        );
        assert!(fault.to_string().contains(explanation), "{fault}");
    }
    assert_eq!(
        fault(with_field("[]object | listMapKey=a")).message,
        "listMapKey needs listType=map"
    );
    let cycle = fault(json!({ "schema": { "types": { "A": { "b": "[]B" }, "B": { "a": "A" } } } }));
    assert_eq!(cycle.to_string(), "spec.schema.types.B.a: type \"A\" contains itself");
}

#[test]
fn size_and_nesting_stop_at_named_limits() {
    graph(with_field(&format!("{}string", "[]".repeat(16))));
    assert!(
        fault(with_field(&format!("{}string", "[]".repeat(17)))).message.contains("limit of 16")
    );

    let nested = |levels| json!({ "schema": { "spec": (0..levels).fold(json!("string"), |inner, _| json!({ "a": inner })) } });
    let deepest = json!({ "items": [graph(nested(48)).crd(None)] });
    assert_eq!(serde_json::from_str::<Value>(&deepest.to_string()).unwrap(), deepest);
    assert!(fault(nested(49)).message.contains("limit of 48"));

    let chain = |count, link: fn(String) -> Value| {
        let mut types: Map<_, _> =
            (0..count).map(|n| (format!("T{n:05}"), link(format!("T{:05}", n + 1)))).collect();
        types.insert(format!("T{count:05}"), json!("string"));
        try_compile(json!({ "schema": { "types": types } })).map(drop).unwrap_err()
    };
    assert!(
        chain(22, |next| json!({ "a": next, "b": next })).to_string().contains("limit of 8 MiB")
    );
    assert!(chain(20_000, Value::from).iter().all(|fault| fault.cause == Cause::Limit));
}
