//! Inferred types, and what a faulty expression is told.

use graph_cel::{Budget, CompileErrorKind, Type};

use crate::support::{assert_rows, check, declarations, parse, variables};

#[test]
fn types_are_inferred_as_cel_go_infers_them() {
    let table = "
        app.replicas + 1 => int
        app.data.password => bytes
        app.created - app.day => duration
        app.target => dyn
        app.target + 'x' => string
        app.extra.any.thing => dyn
        raw + raw => dyn
        app.?ports[0].name => optional(string)
        app.?absent.orValue('d') => string
        apps.map(a, a.labels) => list(map(string, string))
        app.labels.filter(k, true) => list(string)
        app.ports.transformMap(i, p, p.name) => map(int, string)
        true ? [] : app.zones => list(string)
        true ? optional.none() : app.?name => optional(string)
        true ? app.status : null => object
        true ? app.name : omit() => dyn
        [] => list(dyn)
        [1, 'a'] => list(dyn)
        [app.status, app.status] => list(dyn)
        {'a': [], 'b': [1]} => map(string, list(int))
        [[1]].flatten() => list(int)
        cel.bind(x, app.ratio, [x].max()) => double
        runtime.condition(app, 'Ready') => Condition
    ";
    assert_rows(table, |source, expected| match check(source) {
        Ok(found) if found.to_string() == expected => Ok(()),
        other => Err(format!("got {other:?}")),
    });
}

/// Each line is `expression => underlined text ~ message`.
fn assert_faults(kind: CompileErrorKind, table: &str) {
    assert_rows(table, |source, expected| match check(source) {
        Err(error)
            if error.kind == kind
                && format!("{} ~ {error}", &source[error.span.clone()]) == expected =>
        {
            Ok(())
        }
        other => Err(format!("got {other:?}")),
    });
}

#[test]
fn misspelt_names_are_underlined_with_a_suggestion() {
    assert_faults(
        CompileErrorKind::UnknownField,
        "
        'é' + app.replcias => replcias ~ unknown field `replcias`; did you mean `replicas`?
        apps.map(a, a.?ports[0]. Name) => Name ~ unknown field `Name`; did you mean `name`?
        has(app.zzzzzz) => zzzzzz ~ unknown field `zzzzzz`
        runtime.condition(app, 'A').staus => staus ~ unknown field `staus`; did you mean `status`?
        ",
    );
    assert_faults(
        CompileErrorKind::UnknownIdentifier,
        "1 + apq.name => apq ~ unknown identifier `apq`; did you mean `app`?",
    );
    assert_faults(
        CompileErrorKind::UnknownFunction,
        "
        app.name.lowerascii() => lowerascii ~ unknown function `lowerascii`; did you mean `lowerAscii`?
        app.zones.fliter(z, true) => fliter ~ unknown function `fliter`; did you mean `filter`?
        json.marshall(app) => json.marshall ~ unknown function `json.marshall`; did you mean `json.marshal`?
        trim(app.name) => trim ~ `trim` is called as `value.trim(…)`
        ",
    );
}

#[test]
fn wrong_types_are_named() {
    assert_faults(
        CompileErrorKind::Type,
        "
        size(('a') + (app.replicas)) => ('a') + (app.replicas) ~ `+` does not accept (string, int); convert with `string(…)`
        app.?name == 'a' => app.?name == 'a' ~ `==` does not accept (optional(string), string); give the optional a default with `.orValue(…)`
        true ? 1 : 'a' => true ? 1 : 'a' ~ the branches differ: int and string
        true && -1 => -1 ~ expected bool, found int
        app.name.length => length ~ cannot select `length`: string has no fields
        app.ports['a'] => app.ports['a'] ~ list(object) is indexed by int, not string
        app.name.map(c, c) => app.name ~ expected a list or a map, found string
        app.name.orValue('d') => app.name ~ expected an optional, such as `a.?b`, found string
        app.ports.sort() => app.ports.sort() ~ `sort` does not accept (list(object))
        'a)'.substring() => 'a)'.substring() ~ `substring` does not accept (string)
        ",
    );
}

#[test]
fn syntax_errors_point_at_the_fault() {
    assert_faults(
        CompileErrorKind::Syntax,
        r"
        'é' + * 2 => * ~ syntax error: unexpected `*`
        a b => b ~ syntax error: unexpected `b`
        a = 1 => = ~ syntax error: unexpected `=`
        f(a, => , ~ syntax error: the expression ends too soon
        1 + 'abc => ' ~ syntax error: the string is not closed on its line, or has an invalid escape
        namespace => namespace ~ syntax error: reserved identifier: namespace
        has(app) => app ~ `has` takes a field selection, as in `has(a.b)`
        [1].map(a.b, 1) => a.b ~ expected the name of a new variable
        [1].map(x) => map ~ `map` has the wrong number of arguments
        [1].all(x, x, true) => x ~ both variables are named `x`
        runtime.newCondition(app) => app ~ `runtime.newCondition` takes a map literal
        runtime.newCondition({'type': 'A'}) => 'type' ~ a condition's keys are written bare, as in `{type: 'Ready'}`
        runtime.newCondition({type: 'A'}) => {type: 'A'} ~ a condition needs a `status`
        runtime.newCondition({type: 'A', type: 'B'}) => type ~ `type` is given twice
        runtime.newCondition({type: 'A', status: 'Yes'}) => 'Yes' ~ a condition's status must be `True`, `False` or `Unknown`
        ",
    );
    assert_eq!(check("1 +\r\n  'é' ]").unwrap_err().span, 12..13);
    assert_eq!(check(" ").unwrap_err().message, "syntax error: the expression is empty");
}

#[test]
fn more_is_accepted_than_kro_accepts() {
    for source in
        ["true ? app.name : null", "app.?status.orValue({})", "size(app.status)", "app.ratio > 1"]
    {
        assert!(check(source).is_ok(), "{source}");
    }
    let untyped = check("raw.enabled").unwrap();
    assert!(untyped.can_be_bool() && untyped.can_be_conditions());
    assert_eq!(untyped.element(), Some(Type::Dyn));
    assert!(check("app.?name.optMap(n, true)").unwrap().can_be_bool());
    assert!(!Type::String.can_be_bool() && !Type::list(Type::String).can_be_conditions());
    assert_eq!(Type::String.element(), None);
}

#[test]
fn the_sum_of_no_elements_has_the_checked_type() {
    let expression = parse(
        "[[1.5].filter(x, false).sum() + 0.5, [1u].filter(x, false).sum() + 1u, \
         [duration('1s')].filter(x, false).sum(), [1].filter(x, false).sum() + 1]",
    );
    expression.check(&declarations()).unwrap();
    let result = expression.evaluate(&variables(), &Budget::default()).unwrap();
    assert_eq!(result.value, Some(serde_json::json!([0.5, 1, "0s", 1])));
}
