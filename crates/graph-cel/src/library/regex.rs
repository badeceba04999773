//! `matches`, `find` and `findAll`.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use regex_automata::meta::Regex;
use regex_automata::util::syntax;

use super::Pattern::{Bool, Int, List, Str};
use super::{Answer, Function, at_most, global, method, re2, texts};
use crate::Limit;
use crate::limits::with_deep_stack;
use crate::meter::{Fault, Meter, Outcome};
use crate::value::Value;

/// Longer patterns are refused unread: parsing alone can expand them a thousandfold.
const LONGEST_PATTERN: usize = 16 << 10;

const COMPILE_COST: usize = 500;
const COMPILE_COST_PER_BYTE: usize = 20;

const CACHED_PATTERNS: usize = 64;
const LARGEST_CACHED: usize = 256 << 10;

static CACHE: Mutex<BTreeMap<String, Arc<Regex>>> = Mutex::new(BTreeMap::new());

pub(super) const FUNCTIONS: &[Function] = &[
    global("matches", &[(&[Str, Str], Bool)], matches),
    method("matches", &[(&[Str, Str], Bool)], matches),
    method("find", &[(&[Str, Str], Str)], |meter, arguments| {
        let (text, pattern) = texts(arguments)?;
        Value::string(
            meter,
            prepare(meter, pattern, text)?.find(text).map_or("", |found| &text[found.range()]),
        )
    }),
    method("findAll", &[(&[Str, Str], List(&Str)), (&[Str, Str, Int], List(&Str))], find_all),
];

fn matches<'a>(meter: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    let (text, pattern) = texts(arguments)?;
    Ok(Value::Bool(prepare(meter, pattern, text)?.is_match(text)))
}

fn find_all<'a>(meter: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    let (text, pattern, limit) = match arguments {
        [Value::String(text), Value::String(pattern)] => (text, pattern, usize::MAX),
        [Value::String(text), Value::String(pattern), Value::Int(limit)] => {
            (text, pattern, at_most(*limit))
        }
        _ => return Err(Fault::NoOverload),
    };
    let regex = prepare(meter, pattern, text)?;
    let parts = regex.find_iter(&**text).take(limit).map(|found| {
        // Each search may read to the end before it settles for a short match.
        meter.charge(1 + (text.len() - found.start()) / 256)?;
        Value::string(meter, &text[found.range()])
    });
    Value::list(meter, parts.collect::<Outcome<_>>()?)
}

/// The compiled pattern, with one search of `text` paid for.
///
/// Each evaluation pays once for compiling, cached or not, so that results never depend on the cache.
fn prepare(meter: &Meter, pattern: &str, text: &str) -> Outcome<Arc<Regex>> {
    if pattern.len() > LONGEST_PATTERN {
        return Err(Fault::Limit(Limit::RegexSize));
    }
    let mut paid = meter.patterns.borrow_mut();
    let regex = if let Some(regex) = paid.get(pattern) {
        regex.clone()
    } else {
        meter.charge(COMPILE_COST + COMPILE_COST_PER_BYTE * pattern.len())?;
        let regex = cached(pattern)?;
        meter.allocate(regex.memory_usage())?;
        paid.insert(pattern.to_owned(), regex.clone());
        regex
    };
    // At worst, a search steps through the whole program for each byte.
    meter.charge(text.len().saturating_mul(regex.memory_usage()) / 8192)?;
    Ok(regex)
}

fn cached(pattern: &str) -> Outcome<Arc<Regex>> {
    let cache = || CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(regex) = cache().get(pattern) {
        return Ok(regex.clone());
    }
    let regex = compile(pattern)?;
    if regex.memory_usage() <= LARGEST_CACHED {
        let mut cache = cache();
        if cache.len() == CACHED_PATTERNS {
            cache.clear();
        }
        cache.insert(pattern.to_owned(), regex.clone());
    }
    Ok(regex)
}

fn compile(pattern: &str) -> Outcome<Arc<Regex>> {
    let config = Regex::config()
        .nfa_size_limit(Some(Limit::RegexSize.maximum()))
        .hybrid_cache_capacity(256 << 10)
        .onepass(false);
    let mut builder = Regex::builder();
    builder.configure(config).syntax(syntax::Config::new().octal(true));
    with_deep_stack(|| {
        builder.build(&re2::translate(pattern)).map(Arc::new).map_err(|error| {
            match error.size_limit() {
                Some(_) => Fault::Limit(Limit::RegexSize),
                None => Fault::Invalid("the pattern is not a valid regular expression"),
            }
        })
    })
}
