//! The macros that iterate.

use super::{Evaluated, Evaluator, Located, decide};
use crate::library::sort_by_keys;
use crate::meter::{Fault, Meter, Outcome};
use crate::syntax::{Loop, LoopKind, Node};
use crate::value::{Entries, Key, List, Map, Value};

/// What a loop runs over.
enum Range<'a> {
    List(List<'a>),
    Map(Map<'a>, Vec<Key<'a>>),
}

/// The loop variables of one iteration.
type Locals<'a> = (Value<'a>, Option<Value<'a>>);

impl<'a> Range<'a> {
    fn new(meter: &Meter, value: &Value<'a>, kind: LoopKind) -> Outcome<Self> {
        match value {
            Value::List(list) => Ok(Self::List(list.clone())),
            other if kind == LoopKind::SortBy => Err(other.is_not("a list")),
            Value::Map(map) => Ok(Self::Map(map.clone(), map.keys(meter)?)),
            other => Err(other.is_not("a list or a map")),
        }
    }

    fn len(&self) -> usize {
        match self {
            Self::List(list) => list.len(),
            Self::Map(_, keys) => keys.len(),
        }
    }

    fn locals(&self, meter: &Meter, index: usize, pairs: bool) -> Outcome<Locals<'a>> {
        Ok(match self {
            Self::List(list) if pairs => (Value::count(index), Some(list.get(meter, index)?)),
            Self::List(list) => (list.get(meter, index)?, None),
            Self::Map(map, keys) => {
                let key = keys[index].value();
                (
                    key.clone(),
                    if pairs { Some(map.get(meter, key)?.unwrap_or(Value::Null)) } else { None },
                )
            }
        })
    }
}

impl<'a> Evaluator<'a, '_> {
    pub(super) fn each(&mut self, each: &'a Loop, node: &'a Node) -> Evaluated<'a> {
        let meter = self.meter;
        let source = self.node(&each.range)?;
        let range = Range::new(meter, &source, each.kind).at(&each.range)?;
        let from_map =
            source.is_ordered_by_map() || (matches!(range, Range::Map(..)) && range.len() > 1);
        // With nothing filtered out, each result has its source's place.
        let ordered = |results: Vec<Value<'a>>| {
            let same_places = match &range {
                Range::List(list) if list.len() == results.len() => list.map_ordered(),
                _ => 0..0,
            };
            let list = Value::list(meter, results).at(node)?;
            Ok(list.partly_ordered_by_map(same_places).ordered_by_map(from_map))
        };
        let body = &each.body;
        // For each iteration that passes the filter: the first variable, and the body's value.
        let steps =
            (0..range.len()).filter_map(|index| self.iteration(each, &range, index).transpose());
        match each.kind {
            LoopKind::All | LoopKind::Exists => {
                decide(each.kind == LoopKind::Exists, steps.map(|step| step?.1.as_bool().at(body)))
                    .map(Value::Bool)
            }
            LoopKind::ExistsOne | LoopKind::Filter => {
                let mut kept = Vec::new();
                for step in steps {
                    let (item, verdict) = step?;
                    kept.extend(verdict.as_bool().at(body)?.then_some(item));
                }
                if each.kind == LoopKind::ExistsOne {
                    return Ok(Value::Bool(kept.len() == 1));
                }
                ordered(kept)
            }
            LoopKind::Map => ordered(steps.map(|step| Ok(step?.1)).collect::<Evaluated<_>>()?),
            LoopKind::SortBy => {
                let (sorted, tied) =
                    sort_by_keys(meter, steps.collect::<Evaluated<_>>()?).at(node)?;
                Ok(sorted.ordered_by_map(from_map && tied))
            }
            LoopKind::TransformMap | LoopKind::TransformMapEntry => {
                let mut entries = Entries::new();
                for step in steps {
                    add_entries(meter, &mut entries, each.kind, step?).at(body)?;
                }
                Value::map(meter, entries).at(node)
            }
        }
    }

    fn iteration(
        &mut self,
        each: &'a Loop,
        range: &Range<'a>,
        index: usize,
    ) -> Evaluated<'a, Option<(Value<'a>, Value<'a>)>> {
        let (first, second) = range.locals(self.meter, index, each.pairs).at(&each.range)?;
        self.with_locals(std::iter::once(first.clone()).chain(second).map(Ok), |this| {
            if let Some(filter) = &each.filter
                && !this.boolean(filter)?
            {
                return Ok(None);
            }
            Ok(Some((first, this.node(&each.body)?)))
        })
    }
}

fn add_entries<'a>(
    meter: &Meter,
    entries: &mut Entries<'a>,
    kind: LoopKind,
    (key, result): (Value<'a>, Value<'a>),
) -> Outcome<()> {
    if kind == LoopKind::TransformMap {
        entries.insert(Key::new(meter, key)?, result);
        return Ok(());
    }
    let Value::Map(map) = &result else { return Err(result.is_not("a map")) };
    for (key, value) in map.entries(meter)? {
        if entries.insert(key, value).is_some() {
            return Err(Fault::Invalid("two iterations produce the same key"));
        }
    }
    Ok(())
}
