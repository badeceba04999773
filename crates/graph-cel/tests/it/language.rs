//! Standard CEL, its macros and optionals.

use graph_cel::EvalErrorKind::Fatal;

use crate::support::{assert_errors, assert_results, parse};

#[test]
fn operators() {
    assert_results(
        r#"
        [1 + 2 * 3, 7 / -2, -7 % 2, -(1 - 3)] => [7, -3, -1, 2]
        [5u - 2u, 7u / 2u, 7u % 2u, 1.5 * 3.0, -(0.5 - 1.0)] => [3, 3, 1, 4.5, 0.5]
        ['a' + 'b', string(b'a' + b'b'), [1] + [2]] => ["ab", "ab", [1, 2]]
        [1 == 1.0, 1u != 1, 1 < 1.5, 2u <= 2, 'b' > 'a', false >= true, !true] => [true, false, true, true, true, false, false]
        [{'a': [1]} == {'a': [1]}, [1, 2] == [2, 1], dyn('1') == 1, dyn(null) == null] => [true, false, false, true]
        [2 in [1, 2], 'x' in {'a': 1}, dyn(1u) in {1: 'a'}] => [true, false, true]
        [size('héllo'), size(b'\xff'), [1].size(), size({'a': 1})] => [5, 1, 1, 1]
        [false && 1 / 0 == 1, 1 / 0 == 1 && false, app.absent == '' || true] => [false, false, true]
        true ? 'a' : app.absent => "a"
        {'a': 1, 'a': 2} => {"a": 2}
        "#,
    );
    assert_errors(
        Fatal,
        "
        1 / 0 => division by zero
        1u % 0u => division by zero
        9223372036854775807 + 1 => out of range
        -(-9223372036854775808) => out of range
        -9223372036854775808 % -1 => out of range
        0u - 1u => out of range
        raw.name + 1 => `+` does not accept (string, int)
        raw.name ? 1 : 2 => expected bool, found string
        0.0 / 0.0 < 1.0 => NaN
        {1.5: 1} => as a key
        ",
    );
}

#[test]
fn conversions_format_numbers_as_go_does() {
    assert_results(
        r#"
        [1.0, 0.1, 999999.0, 1e6, 123456789.0, 0.0001, 0.00001, -2.5e100].map(d, string(d)) => ["1", "0.1", "999999", "1e+06", "1.23456789e+08", "0.0001", "1e-05", "-2.5e+100"]
        [string(1.0 / 0.0), string(0.0 / 0.0), string(true), string(-1), string(1u)] => ["+Inf", "NaN", "true", "-1", "1"]
        [int('-12'), int(2.9), int(-2.9), int(3u), uint(4), uint('5'), uint(6.5)] => [-12, 2, -2, 3, 4, 5, 6]
        [double('1.5'), double(1) / 2.0, bool('True'), bool('0'), size(bytes('é'))] => [1.5, 0.5, true, false, 2]
        [type(1) == int, type('') == string, type([]) == list, type(app) == map, type(int) == type] => [true, true, true, true, true]
        type(app.created) == google.protobuf.Timestamp => true
        "#,
    );
    assert_errors(
        Fatal,
        r"
        int('1.5') => cannot be converted
        int(1e19) => cannot be converted
        uint(-1) => cannot be converted
        double('1e999') => cannot be converted
        bool('yes') => not a bool
        string(b'\xff') => not UTF-8
        timestamp('2024-03-10') => RFC 3339
        timestamp('2024-02-30T00:00:00Z') => RFC 3339
        duration('1d') => not a duration
        duration('') => not a duration
        timestamp('9999-12-31T23:59:59Z') + duration('1s') => out of range
        app.created.getHours('Mars/Olympus') => unknown time zone
        ",
    );
}

#[test]
fn times() {
    assert_results(
        r#"
        [app.created, string(app.created), int(app.created)] => ["2024-03-10T10:30:45Z", "2024-03-10T12:30:45.5+02:00", 1710066645]
        [timestamp(0) + duration('36h'), timestamp(60) - duration('1m'), timestamp(90) - timestamp(0)] => ["1970-01-02T12:00:00Z", "1970-01-01T00:00:00Z", "1m30s"]
        ['1h', '-1.5s', '0', '1500us', '1us', '7ns'].map(d, duration(d)) => ["1h0m0s", "-1.5s", "0s", "1.5ms", "1µs", "7ns"]
        [string(duration('1h') + duration('.5s') - duration('1m')), int(duration('1us'))] => ["3540.5s", 1000]
        cel.bind(t, app.created, [t.getFullYear(), t.getMonth(), t.getDate(), t.getDayOfMonth(), t.getDayOfYear(), t.getDayOfWeek()]) => [2024, 2, 10, 9, 69, 0]
        cel.bind(t, app.created, [t.getHours(), t.getMinutes(), t.getSeconds(), t.getMilliseconds()]) => [10, 30, 45, 500]
        [app.created.getHours('America/New_York'), app.created.getMinutes('-02:30')] => [6, 0]
        cel.bind(d, duration('2h3s'), [d.getHours(), d.getMinutes(), d.getSeconds(), d.getMilliseconds()]) => [2, 120, 7203, 7203000]
        [app.day < app.created, app.timeout > duration('25h')] => [true, true]
        "#,
    );
}

#[test]
fn macros() {
    assert_results(
        r#"
        [has(app.name), has(app.absent), has(app.labels.tier), has(app.?extra.x.y)] => [true, false, true, false]
        [[1, 2].all(x, x > 0), [1, 2].exists(x, x > 2), [1, 2].exists_one(x, x > 1), [1, 2].existsOne(x, x > 0)] => [true, false, true, false]
        [[0, 1].exists(x, 1 / x == 1), [0, 1].all(x, 1 / x == 0)] => [true, false]
        [[1, 2, 3].filter(x, x != 2), [1, 2].map(x, x * 2), [1, 2].map(x, x > 1, -x)] => [[1, 3], [2, 4], [-2]]
        [[5, 6].all(i, v, v == i + 5), app.labels.exists(k, v, v == 'web'), [5, 6].existsOne(i, v, i == 0)] => [true, true, true]
        [[5, 6].transformList(i, v, i + v), [5, 6].transformList(i, v, i > 0, v)] => [[5, 7], [6]]
        app.labels.transformMap(k, v, k != 'app', v + '!') => {"tier": "front!"}
        app.ports.transformMapEntry(i, p, {p.name: p.port}) => {"http": 80, "https": 443}
        app.ports.sortBy(p, -p.port).map(p, p.name) => ["https", "http"]
        cel.bind(x, 1, cel.bind(x, x + 1, [x].map(app, app + x + .app.replicas))) => [7]
        cel.bind(unused, app.absent, 'lazy') => "lazy"
        "#,
    );
    assert_errors(Fatal, "[1, 2].transformMapEntry(i, v, {'k': v}) => same key");
}

#[test]
fn optionals() {
    assert_results(
        r#"
        [app.?name.orValue('d'), app.?absent.orValue('d'), raw.?a.b[0].c.orValue('d')] => ["web", "d", "d"]
        [app.labels[?'x'], app.ports[?9], app.ports[?0].port, [1].first(), [1, 2].last(), [].first()] => [null, null, 80, 1, 2, null]
        {?'a': app.?absent, ?'b': app.?name, 'c': [?app.?absent, ?optional.of('x')]} => {"b": "web", "c": ["x"]}
        [app.?name.hasValue(), app.?name.value(), app.?absent.or(app.?name), app.?name.orValue(app.absent)] => [true, "web", "web", "web"]
        [0, '', [], {}, null, 1].map(v, optional.ofNonZeroValue(v).hasValue()) => [false, false, false, false, false, true]
        [app.?name.optMap(n, n + '!'), app.?absent.optMap(n, n), app.?labels.optFlatMap(l, l.?x)] => ["web!", null, null]
        [optional.unwrap([optional.of(1), optional.none()]), [app.?absent, app.?name].unwrapOpt()] => [[1], ["web"]]
        "#,
    );
    assert_errors(Fatal, "app.?absent.value() => the optional is empty");
}

#[test]
fn free_variables_leave_out_locals_libraries_and_types() {
    let source = "'é' + a.b.map(x, x + y) + cel.bind(z, z, z) + json.marshal(lists.first(), ip.ip(), x) + string(int)";
    let expression = parse(source);
    let found: Vec<_> =
        expression.free_variables().iter().map(|variable| variable.name.as_str()).collect();
    assert_eq!(found, ["a", "y", "z", "lists", "ip", "x"]);
    for variable in expression.free_variables() {
        assert_eq!(source[variable.span.clone()], variable.name);
    }
}

#[test]
fn restricted_functions_are_reported_with_their_literals() {
    let source = "[runtime.newCondition({type: 'Up', status: runtime.condition(schema, 'Ready').status}), \
                  runtime.newCondition({type: name, status: 'True'}), runtime.condition(other, 'X'), omit()]";
    let expression = parse(source);
    let features = expression.features();
    assert_eq!(&source[features.omit.clone().unwrap()], "omit()");
    assert!(features.runtime.is_some());
    assert_eq!(
        features.new_condition_types.iter().map(|found| &found.name).collect::<Vec<_>>(),
        ["Up"]
    );
    assert_eq!(
        features.schema_condition_types.iter().map(|found| &found.name).collect::<Vec<_>>(),
        ["Ready"]
    );
    assert_eq!(
        expression.free_variables().iter().map(|found| &found.name).collect::<Vec<_>>(),
        ["schema", "name", "other"]
    );
    assert_eq!(*parse("a.omit + 'omit()'").features(), graph_cel::Features::default());
}

#[test]
fn strings_become_numbers_as_in_go() {
    assert_results(
        "['1_000', '0x1p-2', '-0X1.8P1', '0x_1p0'].map(s, double(s)) => [1000, 0.25, -3, 1]",
    );
    assert_errors(
        Fatal,
        "
        uint('+1') => cannot be converted
        double('1__0') => cannot be converted
        double('_1') => cannot be converted
        double('0x1') => cannot be converted
        double('10x1p0') => cannot be converted
        double('0x1p9999') => cannot be converted
        ",
    );
}
