//! The conformance cases of the CEL specification.

mod textproto;

use std::fmt::Write;
use std::path::PathBuf;

use graph_cel::{Budget, Declarations, Expression, Type, Variable, Variables};
use textproto::Node;

/// Cases where the specification and cel-go disagree, and we follow cel-go.
const FOLLOWS_CEL_GO: &[&str] = &[
    // cel-go's own conformance run skips these four.
    "fields/qualified_identifier_resolution/map_value_repeat_key",
    "fields/qualified_identifier_resolution/map_value_repeat_key_heterogeneous",
    "string_ext/value_errors/indexof_out_of_range",
    "string_ext/value_errors/lastindexof_out_of_range",
    // It passes these two only with `EnableErrorOnBadPresenceTest`, which kro does not set.
    "optionals/optionals/map_null_entry_no_such_key",
    "optionals/optionals/map_present_key_invalid_field",
];

#[test]
#[ignore = "needs FIXPOINT_UPSTREAM_DIR"]
fn the_conformance_cases_pass() {
    let root = std::env::var_os("FIXPOINT_UPSTREAM_DIR")
        .expect("set FIXPOINT_UPSTREAM_DIR to a folder that has cel-spec/");
    let (mut passed, mut skipped, mut differing, mut failures) = (0, 0, 0, Vec::new());
    for entry in std::fs::read_dir(PathBuf::from(root).join("cel-spec")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_none_or(|extension| extension != "textproto") {
            continue;
        }
        let file = Node::parse(&std::fs::read_to_string(path).unwrap());
        for (section, case) in file
            .all("section")
            .flat_map(|section| section.all("test").map(move |case| (section, case)))
        {
            let name = [&file, section, case].map(|node| node.field("name").text()).join("/");
            if needs_protobuf(case) {
                skipped += 1;
                continue;
            }
            match (run(case), FOLLOWS_CEL_GO.contains(&name.as_str())) {
                (Ok(()), false) => passed += 1,
                (Err(_), true) => differing += 1,
                (Ok(()), true) => {
                    failures.push(format!("{name}: passes, but is listed as differing"));
                }
                (Err(problem), false) => {
                    failures.push(format!("{name}: {}: {problem}", case.field("expr").text()));
                }
            }
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
    assert_eq!((passed, skipped, differing), (1182, 112, FOLLOWS_CEL_GO.len()));
}

fn needs_protobuf(case: &Node) -> bool {
    let source = case.field("expr").text();
    let builds_a_message = source.contains("TestAllTypes")
        || (source.contains("google.protobuf.") && source.contains('{'));
    builds_a_message || case.mentions("object_value")
}

fn run(case: &Node) -> Result<(), String> {
    let source = case.field("expr").text();
    let expression = Expression::parse(source).map_err(|error| error.to_string())?;
    if case.get("disable_check").is_none_or(|flag| flag.text() != "true") {
        let mut declarations = Declarations::new();
        for declared in case.all("type_env") {
            declarations.insert(
                declared.field("name").text(),
                static_type(declared.field("ident").field("type")),
            );
        }
        expression.check(&declarations).map_err(|error| format!("check: {error}"))?;
    }
    let mut variables = Variables::new();
    for binding in case.all("bindings") {
        let value = capture(&literal(binding.field("value").field("value")), &Variables::new())?;
        variables.insert(binding.field("key").text(), value);
    }
    let result = capture(source, &variables);
    if case.get("eval_error").is_some() {
        return result.err().map(|_| ()).ok_or_else(|| "no error".into());
    }
    variables.insert("result", result?);
    let test =
        case.get("value").map_or_else(|| "result".into(), |expected| identical("result", expected));
    match Expression::parse(&test).unwrap().evaluate_bool(&variables, &Budget::default()) {
        Ok(true) => Ok(()),
        other => Err(format!("{test} gave {other:?}")),
    }
}

/// The value of an expression with its exact type, which JSON would lose.
fn capture(source: &str, variables: &Variables) -> Result<Variable, String> {
    let items = Expression::parse(&format!("[{source}\n]"))
        .unwrap()
        .evaluate_items(variables, &Budget::default());
    items.map(|mut items| items.value.remove(0)).map_err(|error| error.to_string())
}

/// CEL that is true if `subject` has the expected value, with the same types throughout.
fn identical(subject: &str, expected: &Node) -> String {
    let (kind, content) = &expected.fields[0];
    let parts: Vec<_> = match kind.as_str() {
        "list_value" => content
            .all("values")
            .enumerate()
            .map(|(index, item)| (index.to_string(), item))
            .collect(),
        "map_value" => content
            .all("entries")
            .map(|entry| (literal(entry.field("key")), entry.field("value")))
            .collect(),
        _ => Vec::new(),
    };
    let whole = format!("{subject} == {0} && type({subject}) == type({0})", literal(expected));
    parts.iter().fold(whole, |test, (key, item)| {
        format!("{test} && {}", identical(&format!("{subject}[{key}]"), item))
    })
}

fn literal(value: &Node) -> String {
    let (kind, content) = &value.fields[0];
    let bytes = || {
        content.scalar.iter().fold(String::new(), |mut escaped, byte| {
            write!(escaped, "\\x{byte:02x}").unwrap();
            escaped
        })
    };
    match kind.as_str() {
        "null_value" => "null".into(),
        "bool_value" | "int64_value" | "type_value" => content.text().into(),
        "uint64_value" => format!("{}u", content.text()),
        "double_value" => format!("double('{}')", content.text()),
        "bytes_value" => format!("b'{}'", bytes()),
        "string_value" => format!("string(b'{}')", bytes()),
        "list_value" => {
            format!("[{}]", content.all("values").map(literal).collect::<Vec<_>>().join(", "))
        }
        "map_value" => {
            let entry = |entry: &Node| {
                format!("{}: {}", literal(entry.field("key")), literal(entry.field("value")))
            };
            format!("{{{}}}", content.all("entries").map(entry).collect::<Vec<_>>().join(", "))
        }
        other => panic!("unknown kind of value {other}"),
    }
}

fn static_type(declared: &Node) -> Type {
    let (kind, content) = &declared.fields[0];
    match (kind.as_str(), content.text()) {
        ("primitive", "BOOL") => Type::Bool,
        ("primitive", "INT64") => Type::Int,
        ("primitive", "UINT64") => Type::Uint,
        ("primitive", "DOUBLE") => Type::Double,
        ("primitive", "STRING") => Type::String,
        ("primitive", "BYTES") => Type::Bytes,
        ("null", _) => Type::Null,
        ("list_type", _) => Type::list(static_type(content.field("elem_type"))),
        ("map_type", _) => Type::map(
            static_type(content.field("key_type")),
            static_type(content.field("value_type")),
        ),
        other => panic!("unknown type {other:?}"),
    }
}
