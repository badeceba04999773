//! Law 2: nothing grows with history.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::object::Id;
use super::{Run, Verdict};

/// Sizes and counts by what they measure.
type Measures = BTreeMap<String, usize>;

pub(super) async fn check(run: &mut Run<'_>) -> Verdict {
    run.create().await;
    // The first half fills whatever history the controller keeps on purpose.
    let edits = run.subject.edits;
    let points = [edits / 2, edits * 3 / 4, edits];
    let mut measured = Vec::new();
    for edit in 1..=edits {
        run.edit(edit, &format!("after edit {edit}")).await?;
        if points.contains(&edit) {
            run.settle().await;
            measured.push(measure(run).await);
        }
    }
    let growing = growing(&measured, edits - points[0]);
    if !growing.is_empty() {
        return Err(format!(
            "after {points:?} edits, these kept growing:\n  {}",
            growing.join("\n  ")
        ));
    }

    run.id.delete(&run.scope).await;
    run.gone("after its deletion").await?;
    let labels = [run.scope.name(), &run.id.name].map(|value| format!("=\"{value}\""));
    let forgotten = async || {
        let metrics = run.metrics().await;
        let stale = metrics.lines().find(|line| labels.iter().all(|label| line.contains(label)));
        stale.map_or(Ok(()), |series| Err(format!("the metrics still have {series}")))
    };
    run.wait("after the object was deleted", forgotten).await?;
    let count = measured.last().map_or(0, BTreeMap::len);
    Ok(format!("none of {count} sizes and counts kept growing from edit {} to {edits}", points[0]))
}

async fn measure(run: &Run<'_>) -> Measures {
    let mut measures = Measures::new();
    let object = run.id.find(&run.scope).await.unwrap_or_default();
    for part in ["metadata", "status"] {
        for (field, value) in object[part].as_object().into_iter().flatten() {
            measures.insert(format!("bytes in {part}.{field} of {}", run.id), bytes(value));
        }
    }
    for object in run.made().await {
        let kind = Id::of(&object).kind;
        *measures.entry(format!("objects of kind {kind}")).or_default() += 1;
        *measures.entry(format!("bytes in objects of kind {kind}")).or_default() += bytes(&object);
    }
    for line in run.metrics().await.lines().filter(|line| !line.starts_with('#')) {
        let name = line.split(['{', ' ']).next().unwrap_or_default();
        *measures.entry(format!("series of the metric {name}")).or_default() += 1;
    }
    if run.subject.external.is_some() {
        measures.insert("external things".to_owned(), run.things().len());
    }
    measures
}

/// The size as JSON, without the resource version, which lengthens as the cluster ages.
fn bytes(value: &Value) -> usize {
    value.to_string().len() - value["metadata"]["resourceVersion"].as_str().map_or(0, str::len)
}

/// Describes what rose from each measurement to the next, by at least one for every two `edits`.
fn growing(measured: &[Measures], edits: usize) -> Vec<String> {
    let names: BTreeSet<_> = measured.iter().flat_map(BTreeMap::keys).collect();
    let describe = |name: &String| {
        let values: Vec<_> = measured.iter().map(|at| at.get(name).copied().unwrap_or(0)).collect();
        let steady = values.is_sorted_by(|a, b| a < b);
        (steady && (values.last()? - values.first()?) * 2 >= edits)
            .then(|| format!("{name}: {values:?}"))
    };
    names.into_iter().filter_map(describe).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_steady_growth_counts() {
        let grows = |values: [usize; 3]| {
            growing(&values.map(|value| Measures::from([("it".to_owned(), value)])), 10)
        };
        assert_eq!(grows([10, 15, 20]), ["it: [10, 15, 20]"]);
        for bounded in [[10, 15, 15], [10, 10, 90], [10, 11, 12], [30, 20, 10]] {
            assert!(grows(bounded).is_empty(), "{bounded:?}");
        }
    }
}
