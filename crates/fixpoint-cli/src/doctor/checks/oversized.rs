//! Objects near the size at which writes to them are refused.

use serde_json::json;

use super::{Check, Finding};
use crate::doctor::{
    document::Document,
    observation::Seen,
    raw::{self, MAX_DEPTH, Raw},
};

/// etcd's default.
const ETCD_LIMIT: usize = 1536 << 10;
/// The API server's, for the data of a Secret or ConfigMap.
const DATA_LIMIT: usize = 1 << 20;
const NEAR_PERCENT: usize = 70;

pub struct Bulk {
    bytes: usize,
    limit: usize,
    field: String,
    /// The field's share of the object's JSON.
    percent: usize,
    entries: usize,
}

impl Bulk {
    pub fn of(document: &Document) -> Option<Self> {
        let is_near = |&(bytes, limit): &(usize, usize)| bytes * 100 >= limit * NEAR_PERCENT;
        let whole = document.text.get().len();
        if !is_near(&(whole, DATA_LIMIT)) {
            return None;
        }
        let (as_json, as_stored) = data_bytes(document);
        let sizes = [(whole - as_json + as_stored, ETCD_LIMIT), (as_stored, DATA_LIMIT)];
        let fullest = sizes.into_iter().max_by_key(|(bytes, limit)| bytes * 100 / limit);
        let (bytes, limit) = fullest.filter(is_near)?;
        let (field, value) = blame(document.text);
        let entries = raw::members(value).len() + raw::items(value).len();
        Some(Self { bytes, limit, field, percent: value.get().len() * 100 / whole, entries })
    }
}

/// The size of a Secret's or ConfigMap's values in JSON, and without base64 and escapes.
fn data_bytes(document: &Document) -> (usize, usize) {
    let parts: &[_] = match (&*document.kind.group, &*document.kind.name) {
        ("", "Secret") => &[("data", true)],
        ("", "ConfigMap") => &[("data", false), ("binaryData", true)],
        _ => &[],
    };
    let (mut as_json, mut as_stored) = (0, 0);
    for &(part, is_base64) in parts {
        for value in
            document.parts.get(part).into_iter().flat_map(|map| raw::members(map).into_values())
        {
            let length = raw::parse::<String>(value).map_or(0, |text| text.len());
            as_json += value.get().len();
            as_stored += if is_base64 { length / 4 * 3 } else { length };
        }
    }
    (as_json, as_stored)
}

/// Follows the largest part for as long as it is most of what holds it.
fn blame(object: &Raw) -> (String, &Raw) {
    let (mut path, mut value) = (String::new(), object);
    for depth in 0..MAX_DEPTH {
        let member = raw::members(value).into_iter().max_by_key(|(_, part)| part.get().len());
        let item =
            raw::items(value).into_iter().enumerate().max_by_key(|(_, part)| part.get().len());
        let member = member.map(|(name, part)| (raw::join(&path, &name), part));
        match member.or(item.map(|(index, part)| (format!("{path}[{index}]"), part))) {
            Some(largest) if depth == 0 || largest.1.get().len() * 2 > value.get().len() => {
                (path, value) = largest;
            }
            _ => break,
        }
    }
    (path, value)
}

pub fn finding(seen: &Seen) -> Option<Finding> {
    let Bulk { bytes, limit, field, percent, entries } = seen.observation.bulk.as_deref()?;
    let full = bytes * 100 / limit;
    let whose = if *limit == ETCD_LIMIT { "etcd's default limit" } else { "the limit on its data" };
    let holding = if *entries > 0 { format!(", in {entries} entries") } else { String::new() };
    Some(Finding {
        check: Check::Oversized,
        object: seen.subject(),
        summary: format!("at {full}% of its size limit"),
        details: vec![
            format!("{} KiB, where {whose} is {} KiB", bytes >> 10, limit >> 10),
            format!("{field} is {percent}% of the object{holding}"),
        ],
        evidence: json!({
            "bytes": bytes, "limit": limit, "field": field, "fieldPercent": percent,
            "fieldEntries": entries,
        }),
        advice: "At the limit, every write that adds to it fails. If the field records history, \
                 have its controller cap it; if it is content, split it or keep it elsewhere.",
        gravity: full as u64,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::doctor::fixtures::{object, world_of};

    fn evidence(kind: &str, rest: Value) -> Option<Value> {
        world_of(&[object(kind, "a", rest)]).findings(0).pop().map(|finding| finding.evidence)
    }

    #[test]
    fn a_long_list_is_blamed_as_a_whole() {
        let status =
            |pods| json!({"status": {"ready": true, "pods": vec!["x".repeat(1021); pods]}});
        assert_eq!(evidence("example.com/v1 Proxy", status(1070)), None);
        let found = evidence("example.com/v1 Proxy", status(1080)).unwrap();
        assert_eq!(
            (&found["field"], &found["fieldEntries"]),
            (&json!("status.pods"), &json!(1080))
        );
        assert_eq!(found["limit"], ETCD_LIMIT);
    }

    #[test]
    fn data_is_measured_as_stored_against_its_own_limit() {
        let data =
            |text: &str, kib: usize| json!({"data": {"a": "", "b.c": text.repeat(kib << 10)}});
        assert_eq!(evidence("v1 Secret", data("A", 900)), None);
        assert_eq!(evidence("v1 ConfigMap", data("\n", 700)), None);
        let found = evidence("v1 Secret", data("A", 1000)).unwrap();
        assert_eq!((&found["bytes"], &found["limit"]), (&json!(750 << 10), &json!(DATA_LIMIT)));
        assert_eq!(found["field"], r#"data["b.c"]"#);
    }
}
