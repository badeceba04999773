//! cel-go's extensions and kro's own functions.

use graph_cel::EvalErrorKind::Fatal;
use graph_cel::go_json;
use serde_json::json;

use crate::support::{assert_errors, assert_results};

#[test]
fn strings() {
    assert_results(
        r#"
        ['abc'.contains('b'), 'abc'.startsWith('b'), 'abc'.endsWith('c')] => [true, false, true]
        ['héllo'.charAt(1), 'a'.charAt(1), 'héllo'.substring(2), 'héllo'.substring(1, 3)] => ["é", "", "llo", "él"]
        ['éaba'.indexOf('a'), 'éaba'.indexOf('a', 2), 'a'.indexOf('a', 9), 'a'.indexOf('', 9)] => [1, 3, -1, 1]
        ['éaba'.lastIndexOf('a'), 'éaba'.lastIndexOf('a', 2), 'a'.lastIndexOf('a', 1), 'ab'.lastIndexOf('')] => [3, 1, -1, 2]
        ['ÉaB'.lowerAscii(), 'éaB'.upperAscii(), ' \ta \n'.trim(), 'aé'.reverse()] => ["Éab", "éAB", "a", "éa"]
        ['aaa'.replace('a', 'b'), 'aaa'.replace('a', 'b', 2), 'ab'.replace('', '-')] => ["bbb", "bba", "-a-b-"]
        ['a,b,'.split(','), 'a,b,c'.split(',', 2), 'a'.split(',', 0), 'aéc'.split('', 2), ''.split(',')] => [["a", "b", ""], ["a", "b,c"], [], ["a", "éc"], [""]]
        [['a', 'b'].join(), ['a', 'b'].join(', '), strings.quote('a"\n\\')] => ["ab", "a, b", "\"a\\\"\\n\\\\\""]
        '%s %d %.2f %e %b %o %x %X %%'.format(['a', -1, 2.675, 1234.5, 5, 8, -255, 'hi?']) => "a -1 2.67 1.234500e+03 101 10 -ff 68693F %"
        '%s'.format([{'b': [1.0, null, 1e21], 'a': duration('1m'), 'c': app.created}]) => "{a: 60s, b: [1, null, 1000000000000000000000], c: 2024-03-10T10:30:45.5Z}"
        "#,
    );
    assert_errors(
        Fatal,
        "
        'a'.charAt(2) => outside the string
        'abc'.substring(2, 1) => after the end
        'a'.indexOf('a', -1) => outside the string
        dyn([1]).join() => found int
        '%d'.format(['a']) => found string
        '%s %s'.format([1]) => more clauses
        '%5d'.format([1]) => must be one of
        '%.999999999f'.format([1.0]) => precision
        ",
    );
}

#[test]
fn lists() {
    assert_results(
        r#"
        [[1, 2, 3].slice(1, 3), [1, 2].reverse(), lists.range(3), lists.range(0)] => [[2, 3], [2, 1], [0, 1, 2], []]
        [[[1], [[2]]].flatten(), [[1], [[2]]].flatten(2), [1, [2]].flatten()] => [[1, [2]], [1, 2], [1, 2]]
        [['b', 'a'].sort(), [2, 1, 2].distinct(), [[1], 1, [1], 1.0].distinct()] => [["a", "b"], [2, 1], [[1], 1]]
        [[1, 1, 2].isSorted(), [2, 1].isSorted(), [2, 1, 3].min(), ['a', 'b'].max()] => [true, false, 1, "b"]
        [[1, 2].sum(), [0.5, 1.0].sum(), [duration('1s'), duration('1m')].sum(), [].sum()] => [3, 1.5, "1m1s", 0]
        [[7, 8, 7].indexOf(7), [7, 8, 7].lastIndexOf(7), [7].indexOf(1)] => [0, 2, -1]
        [lists.setAtIndex([1, 2], 1, 9), lists.insertAtIndex([1], 1, 9), lists.removeAtIndex([1, 2], 0)] => [[1, 9], [1, 9], [2]]
        "#,
    );
    assert_errors(
        Fatal,
        "
        [1].slice(0, 2) => outside the list
        [[1]].flatten(-1) => negative
        [1, 'a'].sort() => one type
        [1.0, 0.0 / 0.0].sort() => one type
        [].min() => empty
        lists.setAtIndex([1], 1, 9) => outside the list
        lists.insertAtIndex([1], 2, 9) => outside the list
        lists.removeAtIndex([1], -1) => outside the list
        ",
    );
}

#[test]
fn maps() {
    assert_results(
        r#"
        app.labels.merge({'app': 'x', 'new': 'y'}) => {"app": "x", "new": "y", "tier": "front"}
        {'a': {'x': 1}}.merge({'a': {'y': 2}}) => {"a": {"y": 2}}
        {'a': {'x': 1, 'l': [1]}, 'b': 1}.deepMerge({'a': {'l': [2]}, 'b': {}}) => {"a": {"x": 1, "l": [2]}, "b": {}}
        {}.deepMerge(app.data) => {"password": "aHVudGVyMg=="}
        "#,
    );
}

#[test]
fn encoders() {
    assert_results(
        r#"
        [base64.encode(b'hi'), string(base64.decode('aGk=')), string(base64.decode('aGk'))] => ["aGk=", "hi", "hi"]
        json.marshal({'b': [1.0, 1.5, 1e21, 1e-7, b'hi', null], 'a': '<&>\u2028'}) => "{\"a\":\"\\u003c\\u0026\\u003e\\u2028\",\"b\":[1,1.5,1e+21,1e-7,\"aGk=\",null]}"
        json.marshal([app.created, duration('1h'), app.?absent, 18446744073709551615u]) => "[\"2024-03-10T10:30:45Z\",\"1h0m0s\",null,18446744073709551615]"
        json.encode([duration('1h'), 9007199254740993, 1, {'b': b'hi'}]) => "[\"3600s\",\"9007199254740993\",1,{\"b\":\"aGk=\"}]"
        cel.bind(v, json.unmarshal('{"a": [1, null]}'), [v, type(v.a[0]) == double]) => [{"a": [1, null]}, true]
        "#,
    );
    assert_errors(
        Fatal,
        "
        base64.decode('!') => not base64
        json.unmarshal('{') => not JSON
        json.marshal({1: 2}) => string keys
        json.marshal(1.0 / 0.0) => no JSON form
        ",
    );
}

#[test]
fn seeded_values_and_hashes_are_kros() {
    assert_results(
        r#"
        [random.seededString(12, 'seed'), random.seededInt(10, 100, 'seed')] => ["qakd42wvqakd", 52]
        random.seededInt(-9223372036854775808, 9223372036854775807, 'seed') < 0 => true
        '%x'.format([hash.sha256('abc')]) => "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
        '%x %x'.format([hash.md5('abc'), hash.fnv64a('a')]) => "900150983cd24fb0d6963f7d28e17f72 af63dc4c8601ec8c"
        "#,
    );
    assert_errors(
        Fatal,
        "random.seededString(0, 's') => positive \n random.seededInt(1, 1, 's') => less than",
    );
}

#[test]
fn go_json_escapes_and_formats_as_go_does() {
    let value = json!({"z": [2.0, 1e20, 1.5e300, 0.000_001, -0.0], "a": "\u{8}\u{1}\u{7f}é\"\n"});
    assert_eq!(
        go_json::to_string(&value),
        "{\"a\":\"\\b\\u0001\u{7f}é\\\"\\n\",\"z\":[2,100000000000000000000,1.5e+300,0.000001,-0]}"
    );
}

/// An empty list here would prune a whole collection.
#[test]
fn a_range_of_negative_size_is_an_error() {
    assert_errors(Fatal, "lists.range(-1) => must not be negative");
}
