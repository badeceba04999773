//! Seeded random expressions.

use graph_cel::{Budget, Expression, Span, Type};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::support::{declarations, parse, variables};

const ATOMS: &str = "0 1 -1 9223372036854775807 -9223372036854775808 2u 0.5 1e308 '' 'é,a' '%.1é' '1e-2147483648' '\\\\p{é' \
    'a://[é%' '-1.é' b'\\xff' true null [] {} [1,2] ['a'] app app.name app.ports app.labels app.zones app.created \
    app.timeout app.?absent app.data.password raw.extra quantity('1e2147483647') quantity('-1n') omit()";
const FORMS: &str = "(A+B) (A-B) (A*B) (A/B) (A%B) (A<B) (A==B) (A||B) -(A) (A)[B] (A)[?B] [A,B] {A:B} (A?B:A) size(A) int(A) \
    uint(A) double(A) string(A) timestamp(A) duration(A) quantity(A) url(A).getQuery() semver(A,true) cidr(A) (A).add(B) \
    (A).asInteger() (A).charAt(B) (A).substring(B) (A).indexOf(A,B) (A).lastIndexOf(A,B) (A).split(B) (A).replace(A,B) \
    (A).format([B]) (A).findAll(B) (A).join(B) (A).slice(0,B) (A).flatten() (A).sort() (A).sum() (A).max() (A).distinct() \
    (A).merge(B) (A).deepMerge(B) (A).orValue(B) (A).getHours(B) (A).map(x,B) (A).filter(x,B) (A).sortBy(x,x) \
    (A).transformMap(k,v,B) json.marshal(A) json.unmarshal(A) lists.insertAtIndex(A,B,A) random.seededInt(A,B,'')";

fn expression() -> impl Strategy<Value = String> {
    let words = |text: &'static str| select(text.split_whitespace().collect::<Vec<_>>());
    words(ATOMS).prop_map(str::to_owned).prop_recursive(3, 12, 2, move |inner| {
        (words(FORMS), inner.clone(), inner).prop_map(|(form, a, b)| {
            form.split('A').map(|part| part.replace('B', &b)).collect::<Vec<_>>().join(&a)
        })
    })
}

fn is_within(source: &str, span: &Span) -> bool {
    source.get(span.clone()).is_some()
}

fn runtime_name(of: &Type) -> Option<String> {
    match of {
        Type::Bool | Type::Int | Type::Uint | Type::Double | Type::String | Type::Bytes => {
            Some(of.to_string())
        }
        Type::List(_) => Some("list".into()),
        Type::Map(..) | Type::Object(_) => Some("map".into()),
        _ => None,
    }
}

proptest! {
    #![proptest_config(Config { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_text_parses_or_fails_at_a_place_in_it(source in r#"[a1é .,:?()\[\]{}'"`\\/\n+!r-]{0,12}"#) {
        match Expression::parse(&source).and_then(|expression| expression.check(&declarations())) {
            Ok(_) => prop_assert!(!source.trim().is_empty()),
            Err(error) => prop_assert!(is_within(&source, &error.span) && !error.message.contains("cannot be parsed"), "{error:?}"),
        }
    }

    #[test]
    fn evaluation_repeats_and_agrees_with_the_checker(source in expression()) {
        let Ok(expression) = Expression::parse(&source) else { return Err(TestCaseError::reject("not CEL")) };
        let (variables, budget) = (variables(), Budget::default());
        let result = expression.evaluate(&variables, &budget);
        prop_assert_eq!(&result, &expression.evaluate(&variables, &budget));
        match (result, expression.check(&declarations()).ok().as_ref().and_then(runtime_name)) {
            (Err(error), _) => prop_assert!(is_within(&source, &error.span)),
            (Ok(_), Some(name)) => {
                prop_assert_eq!(parse(&format!("type({source}) == {name}")).evaluate_bool(&variables, &budget), Ok(true));
            }
            (Ok(_), None) => {}
        }
    }
}
