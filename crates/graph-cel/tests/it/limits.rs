//! Oversized input ends in an error that names the limit. Tests run on 2 MiB stacks.

use std::sync::Arc;

use graph_cel::{
    Budget, CompileErrorKind, EvalErrorKind, Expression, Limit, Schema, Type, Variable, Variables,
};
use serde_json::json;

use crate::support::{check, evaluate, parse, variables};

/// Ways to nest: what goes before and after the core `1`, once for each level.
const NESTINGS: [(&str, &str); 9] = [
    ("(", ")"),
    ("-(", ")"),
    ("int(", ")"),
    ("1 + ", ""),
    ("false ? 0 : ", ""),
    ("cel.bind(x, 1, ", ")"),
    ("[0, 1][", "]"),
    ("", ".?a"),
    ("[1].map(x, ", ")"),
];

fn nest(before: &str, core: &str, after: &str, levels: usize) -> String {
    format!("{}{core}{}", before.repeat(levels), after.repeat(levels))
}

#[track_caller]
fn assert_stopped(source: &str, limit: Limit) {
    let error = evaluate(source).map(|_| ()).expect_err(source);
    assert_eq!(error.kind, EvalErrorKind::Limit(limit), "{error}");
    assert!(error.message.contains(&limit.to_string()) && error.message.len() < 400, "{error}");
}

#[test]
fn expression_length_is_limited() {
    let text = |length: usize| format!("'é{}'", "e".repeat(length - 3));
    assert!(Expression::parse(&text(100_000)).is_ok());
    assert_eq!(
        Expression::parse(&text(100_001)).unwrap_err().kind,
        CompileErrorKind::Limit(Limit::ExpressionLength)
    );
}

#[test]
fn nesting_past_the_limit_is_refused() {
    for (before, after) in NESTINGS {
        for levels in [260, 5000] {
            let error = Expression::parse(&nest(before, "1", after, levels)).unwrap_err();
            assert_eq!(
                error.kind,
                CompileErrorKind::Limit(Limit::ExpressionNesting),
                "{before}{after}: {error}"
            );
        }
    }
}

#[test]
fn nesting_up_to_the_limit_works() {
    for (before, after) in &NESTINGS[..7] {
        let source = nest(before, "1", after, 248);
        assert_eq!(check(&source), Ok(Type::Int), "{before}{after}");
        assert!(evaluate(&source).unwrap().unwrap().is_i64(), "{before}{after}");
    }
    assert_eq!(evaluate(&nest("[1].all(x, ", "true", ")", 248)), Ok(Some(json!(true))));
    assert_eq!(evaluate(&nest("false || ", "true", "", 2000)), Ok(Some(json!(true))));
}

#[test]
fn minus_signs_are_limited() {
    assert_eq!(evaluate(&nest("-", "1", "", 1000)), Ok(Some(json!(1))));
    assert_eq!(evaluate(&nest("!", "true", "", 5001)), Ok(Some(json!(false))));
    assert!(Expression::parse(&nest("'", &"-".repeat(2000), "'", 1)).is_ok());
    let error = Expression::parse(&nest("[", &"-1,".repeat(30_000), "]", 240)).unwrap_err();
    assert_eq!(error.kind, CompileErrorKind::Limit(Limit::MinusSigns));
}

#[test]
fn cost_is_limited_and_no_operator_hides_that() {
    let costly =
        "cel.bind(s, random.seededString(1000000, ''), lists.range(1000).all(i, !s.contains('!')))";
    assert_stopped(costly, Limit::Cost);
    assert_stopped(&format!("{costly} || true"), Limit::Cost);
    assert_stopped(&format!("cel.bind(x, {costly}, 1)"), Limit::Cost);
}

#[test]
fn shared_structure_cannot_multiply_work() {
    let doubled = |result: &str| {
        format!("cel.bind(x, 1, {})", nest("cel.bind(x, {'a': x, 'b': x}, ", result, ")", 60))
    };
    assert!(check(&doubled("x")).is_ok());
    for result in ["x", "x == x", "'%s'.format([x])", "json.marshal(x)", "x.deepMerge(x)"] {
        let error =
            parse(&doubled(result)).evaluate(&variables(), &Budget::new(50_000)).unwrap_err();
        assert_eq!(error.kind, EvalErrorKind::Limit(Limit::Budget), "{result}");
    }
    let error =
        parse(&doubled("[x]")).evaluate_items(&variables(), &Budget::new(50_000)).unwrap_err();
    assert_eq!(error.kind, EvalErrorKind::Limit(Limit::Budget));
}

#[test]
fn a_budget_is_shared_between_evaluations() {
    let (expression, variables, budget) =
        (parse("lists.range(100).map(i, i)"), variables(), Budget::new(1000));
    let outcomes = [(); 3]
        .map(|()| expression.evaluate(&variables, &budget).map(|_| ()).map_err(|error| error.kind));
    assert_eq!(outcomes[0], Ok(()));
    assert_eq!(outcomes[2], Err(EvalErrorKind::Limit(Limit::Budget)));
    assert_eq!(budget.remaining(), 0);
}

#[test]
fn reading_a_field_costs_the_same_however_large_the_object() {
    let cost = |entries: usize| {
        let object = json!({"name": "a", "bulk": vec!["x"; entries]});
        let (mut variables, budget) = (Variables::new(), Budget::default());
        variables.insert("big", Variable::json(Arc::new(object), None));
        parse("big.name + big.bulk[0]").evaluate(&variables, &budget).unwrap();
        budget.spent()
    };
    assert_eq!(cost(1), cost(100_000));
}

#[test]
fn filtering_a_large_collection_shares_its_members() {
    let member = Arc::new(json!({"name": "a", "bulk": "x".repeat(1 << 20)}));
    let mut variables = Variables::new();
    variables.insert("all", Variable::collection(vec![member.clone(); 1000], None));
    let items = parse("all.filter(m, m.name == 'a')")
        .evaluate_items(&variables, &Budget::default())
        .unwrap()
        .value;
    assert_eq!((items.len(), Arc::strong_count(&member)), (1000, 2001));
}

#[test]
fn sizes_are_limited() {
    assert_stopped(
        &format!("cel.bind(x, 'ab', {})", nest("cel.bind(x, x + x, ", "x", ")", 60)),
        Limit::Cost,
    );
    assert_stopped("random.seededString(9223372036854775807, '')", Limit::Memory);
    assert_stopped("cel.bind(s, random.seededString(100000, ''), s.replace('', s))", Limit::Memory);
    assert_stopped(
        "lists.range(1000).map(i, '').join(random.seededString(1000000, ''))",
        Limit::Memory,
    );
    assert_stopped("random.seededString(5000000, '')", Limit::ResultSize);
    assert_stopped("lists.range(1000001)", Limit::ListLength);
    assert_eq!(evaluate("size(lists.range(1000000))"), Ok(Some(json!(1_000_000))));
}

#[test]
fn value_nesting_is_limited() {
    assert!(evaluate(&nest("[", "1", "]", 100)).is_ok());
    assert_stopped(&format!("[1]{}", ".map(x, [[[[x]]]])".repeat(30)), Limit::ValueNesting);
    assert_stopped(&nest("optional.of(", "1", ")", 110), Limit::ValueNesting);
    for levels in [110, 40_000] {
        assert_stopped(
            &format!("json.unmarshal('{}')", nest("[", "1", "]", levels)),
            Limit::ValueNesting,
        );
    }
}

#[test]
fn regular_expressions_are_limited() {
    assert_stopped("'a'.matches('((a{100}){100}){100}')", Limit::RegexSize);
    assert_stopped("'a'.matches(random.seededString(20000, ''))", Limit::RegexSize);
    assert_eq!(
        evaluate(&format!("'a'.matches('{}')", nest("(", "a", ")+", 120))),
        Ok(Some(json!(true)))
    );
    assert_eq!(
        evaluate(&format!("'a'.matches('{}')", nest("(", "a", ")", 5000))).unwrap_err().kind,
        EvalErrorKind::Fatal
    );
}

#[test]
fn a_loop_pays_once_for_each_pattern() {
    let run = |source| {
        parse(source).evaluate_bool(&variables(), &Budget::new(20_000)).map_err(|error| error.kind)
    };
    assert_eq!(run("lists.range(1000).all(i, string(i).matches('^[0-9]+$'))"), Ok(true));
    assert_eq!(
        run("lists.range(1000).all(i, string(i).matches(string(i)))"),
        Err(EvalErrorKind::Limit(Limit::Budget))
    );
}

#[test]
fn a_chain_of_references_cannot_make_a_schema_too_deep() {
    let link = |index: usize| json!({"type": "object", "properties": {"next": {"$ref": format!("#/{}", index + 1)}}});
    let components = (0..20_000).map(|index| (index.to_string(), link(index))).collect();
    let schema = Schema::from_openapi_with(&link(0), &components);
    let depth = std::iter::successors(Some(&schema), |schema| schema.property("next")).count();
    assert!((20..=100).contains(&depth), "{depth}");
    assert!(Type::from_schema(&schema).fits(&schema).is_ok());
}
