//! How variables are seen, and what results become.

use graph_cel::EvalErrorKind::{Fatal, Pending};
use graph_cel::{
    Budget, CompileError, Declarations, EvalError, Expression, Schema, Type, Variables,
};
use serde_json::json;

use crate::support::{app, assert_errors, assert_results, assert_rows, evaluate, parse, variables};

#[test]
fn values_follow_their_schema_and_raw_json_does_not() {
    assert_results(
        r#"
        [string(app.data.password), raw.data.password] => ["hunter2", "aHVudGVyMg=="]
        [app.ratio / 4.0, raw.ratio / 4, app.target, app.extra.count + 1] => [0.5, 0, "http", 2]
        [app.day, app.timeout, raw.timeout] => ["2024-03-10T00:00:00Z", "25h30m0s", "1d 90m"]
        [has(app.unset), has(raw.unset), has(app.extra.nothing), size(raw) - size(app)] => [false, true, true, 1]
        [app.namespace, app.__namespace__, app.max__dash__size, app.`max-size`] => ["prod", "prod", 7, 7]
        [size(apps), apps[1].ratio / 4.0, apps.map(a, a.name)] => [2, 0.5, ["web", "web"]]
        "#,
    );
}

#[test]
fn set_and_map_lists_compare_and_concatenate_as_in_validation_rules() {
    assert_results(
        r#"
        [app.zones == ['a', 'b'], app.zones == ['a', 'a'], raw.zones == ['a', 'b']] => [true, false, false]
        [app.zones + ['a', 'c'] + ['c'], raw.zones + ['a']] => [["b", "a", "c"], ["b", "a", "a"]]
        app.ports == app.ports.reverse() => true
        (app.ports + [{'name': 'http', 'port': 8080}, {'name': 'dns', 'port': 53}]).map(p, p.port) => [8080, 443, 53]
        "#,
    );
}

#[test]
fn an_object_passed_on_whole_keeps_its_json() {
    assert_eq!(evaluate("app").unwrap().as_ref(), Some(&*app()));
}

#[test]
fn omit_drops_the_enclosing_key_or_element() {
    assert_eq!(evaluate("app.?absent.orValue(omit())"), Ok(None));
    assert_eq!(evaluate("{'a': omit(), 'b': [1, omit()]}"), Ok(Some(json!({"b": [1]}))));
    assert_errors(Fatal, "omit() == 1 => cannot be compared \n 'a' + omit() => does not accept");
}

#[test]
fn missing_data_is_pending() {
    assert_errors(
        Pending,
        "
        app.absent => no such key
        app.unset => no such key
        app.labels['x'] => no such key
        raw.unset.deeper => no such key
        app.ports[2].name => index out of bounds
        app.ports[-1] => index out of bounds
        unbound.name => no such attribute
        app.ports.all(p, p.port > 0 && app.absent == '') => no such key
        ",
    );
    let error = evaluate("'x' + (app.labels).missing + 'y'").unwrap_err();
    assert_eq!(
        (error.message.as_str(), error.span),
        ("no such key, at `(app.labels).missing`", 6..26)
    );
}

#[test]
fn results_without_a_json_form_are_fatal() {
    assert_errors(
        Fatal,
        "
        app.data.password => base64.encode
        {1: 'a'} => string keys
        18446744073709551615u => too large
        [url('/')] => found kubernetes.URL
        int => found type
        ",
    );
}

#[test]
fn maps_iterate_in_key_order() {
    assert_results(
        r#"
        app.labels.map(k, k) => ["app", "tier"]
        {'c': 1, 'a': 2, 'b': 3}.transformList(k, v, v) => [2, 3, 1]
        {10: 0, 9u: 0, -1: 0}.filter(k, true) => [-1, 9, 10]
        "#,
    );
}

#[test]
fn a_result_says_whether_its_order_came_from_a_map() {
    let table = "
        app.labels.map(k, k) => true
        {'env': [app.labels.transformList(k, v, v).filter(v, v != '')]} => true
        ['x'] + app.labels.map(k, k).distinct() => true
        [app.labels.map(k, k)].flatten() => true
        app.labels.map(k, k).sortBy(k, 0) => true
        app.labels.map(k, k).sortBy(k, k) => false
        app.labels.map(k, k).sort() => false
        app.labels.transformMap(k, v, [k, v]) => false
        app.zones.filter(z, app.labels.exists(k, k != z)) => false
        {'only': 1}.map(k, k) => false
    ";
    assert_rows(table, |source, expected| {
        let found =
            parse(source).evaluate(&variables(), &Budget::default()).unwrap().order_from_map;
        if found.to_string() == expected { Ok(()) } else { Err(format!("got {found}")) }
    });
    assert!(
        parse("app.labels.map(k, k)")
            .evaluate_items(&variables(), &Budget::default())
            .unwrap()
            .order_from_map
    );
}

#[test]
fn items_keep_their_types() {
    let table = "
        apps => item.ratio / 4.0 == 0.5 && item.data.password == b'hunter2'
        [app] => item.created.getHours() == 10
        [app.zones] => item == ['a', 'b']
        [{'at': app.created, 1: [2.0, 3u]}] => item.at == app.created && item[1][0] / 4.0 == 0.5 && item[1][1] + 1u == 4u
        [[quantity('1k'), b'x', app.?name, app.timeout]] => item[0].asInteger() == 1000 && item[1] == b'x' && item[2].hasValue() && item[3] == app.timeout
    ";
    assert_rows(table, |items, condition| {
        let (mut variables, budget) = (variables(), Budget::default());
        let item = parse(items).evaluate_items(&variables, &budget).unwrap().value.remove(0);
        variables.insert("item", item);
        match parse(condition).evaluate_bool(&variables, &budget) {
            Ok(true) => Ok(()),
            other => Err(format!("got {other:?}")),
        }
    });
}

#[test]
fn an_empty_optional_is_false_and_has_no_items() {
    let (variables, budget) = (variables(), Budget::default());
    assert_eq!(parse("raw.?missing").evaluate_bool(&variables, &budget), Ok(false));
    assert_eq!(parse("optional.of(true)").evaluate_bool(&variables, &budget), Ok(true));
    assert!(parse("raw.?missing").evaluate_items(&variables, &budget).unwrap().value.is_empty());
    assert_eq!(parse("raw.name").evaluate_bool(&variables, &budget).unwrap_err().kind, Fatal);
    assert_eq!(parse("raw.name").evaluate_items(&variables, &budget).unwrap_err().kind, Fatal);
}

#[test]
fn conditions_are_built_and_read() {
    let source = "[runtime.condition(app, 'Ready'), runtime.newCondition({type: app.name, status: 'False', message: 'm'})]";
    let conditions = parse(source).evaluate_conditions(&variables(), &Budget::default()).unwrap();
    let fields: Vec<_> = conditions
        .iter()
        .map(|c| format!("{}/{}/{}/{}", c.type_, c.status, c.reason, c.message))
        .collect();
    assert_eq!(fields, ["Ready/True/Up/", "web/False//m"]);
    assert_eq!(
        parse("{'type': 'A'}")
            .evaluate_conditions(&variables(), &Budget::default())
            .unwrap_err()
            .kind,
        Fatal
    );
    assert_results(
        r#"[runtime.condition(app, 'Ready').status, runtime.condition(app, 'X').type, runtime.condition({}, 'X').status] => ["True", "", ""]"#,
    );
    assert_errors(
        Fatal,
        "
        runtime.newCondition({type: 'A', status: app.name}) => status must be
        runtime.newCondition({type: '' + '', status: 'True'}) => must not be empty
        runtime.newCondition({type: 'A', status: 'True', reason: raw.replicas}) => found int
        ",
    );
}

#[test]
fn everything_can_be_shared_between_threads() {
    fn share<T: Send + Sync>() {}
    share::<(Expression, Variables, Declarations, Schema, Type, Budget, EvalError, CompileError)>();
    let (expression, variables, budget) =
        (parse("app.replicas + 1"), variables(), Budget::default());
    let evaluate = || expression.evaluate(&variables, &budget).unwrap().value;
    std::thread::scope(|scope| assert_eq!(scope.spawn(evaluate).join().unwrap(), Some(json!(4))));
}

#[test]
fn half_a_surrogate_pair_in_json_is_a_replacement_character() {
    assert_results(
        r#"json.unmarshal(r'["\ud800", "\udc00a", "\ud83d\ude00", "\\ud800"]') => ["\ufffd", "\ufffda", "😀", "\\ud800"]"#,
    );
}
