//! Seeded properties of fingerprints, status budgets and prune decisions.

use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    test_runner::{Config, RngSeed},
};
use reconcile_core::{
    fingerprint::{Fingerprint, Key},
    object::Object,
    prune::{ApplySet, Desired, PART_OF_LABEL, Verdict},
    status::{Bounded, Budget},
};
use serde_json::{Value, json};

/// Drawn from few enough parts that near misses are common.
fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (0..3).prop_map(Value::from),
        Just(json!(0.5)),
        "[sn1\\]]{0,2}".prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Value::from),
            btree_map("[ab]{0,2}", inner, 0..3).prop_map(Value::from_iter)
        ]
    })
}

#[test]
fn format_v1_is_fixed() {
    let input = json!({"b": [1.0, 0.5, null, true], "a": "é"});
    let fingerprint = Fingerprint::default().with("spec", &input).with_secret(
        "token",
        &json!("x"),
        &Key::from_bytes(&[7; 32]).unwrap(),
    );
    assert_eq!(
        fingerprint.to_string(),
        r#"v1:{"spec":"Yrfkb-Z9yRXtNfg8q_Vr","token":"kexq_X_cpgjZxYmVbCC_"}"#
    );
    assert_eq!(fingerprint.name("update"), "update-9tsw2gdzdfsc");
    assert!("v2:{}".parse::<Fingerprint>().is_err());
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn fingerprints_differ_exactly_where_inputs_do(
        old in btree_map("[a-c\"=]", any_json(), 0..4),
        new in btree_map("[a-c\"=]", any_json(), 0..4),
    ) {
        let stored = old.iter().fold(Fingerprint::default(), |all, (name, value)| all.with(name, value));
        let stored: Fingerprint = stored.to_string().parse().unwrap();
        let current = new.iter().rev().fold(Fingerprint::default(), |all, (name, value)| all.with(name, value));
        let names: std::collections::BTreeSet<_> = old.keys().chain(new.keys()).collect();
        let changed: Vec<_> = names.into_iter().filter(|name| old.get(*name) != new.get(*name)).collect();
        prop_assert_eq!(current.changed_since(&stored), changed);
        prop_assert_eq!(current.name("x") == stored.name("x"), old == new);
    }

    #[test]
    fn a_secret_digest_depends_on_its_key(value in any_json(), left in 0..3_u8, right in 0..3_u8) {
        let of = |byte| Fingerprint::default().with_secret("s", &value, &Key::from_bytes(&[byte; 32]).unwrap());
        prop_assert_eq!(of(left) == of(right), left == right);
        prop_assert_ne!(of(left), Fingerprint::default().with("s", &value));
    }

    #[test]
    fn names_fit_a_label_and_long_prefixes_stay_apart(prefix in "[a-z][a-z.é-]{0,90}") {
        let name = Fingerprint::default().name(&prefix);
        prop_assert!(name.len() <= 63 && name.starts_with(&prefix[..1]));
        prop_assert_ne!(name, Fingerprint::default().name(&format!("{prefix}x")));
    }

    #[test]
    fn a_bounded_list_is_the_start_of_the_sorted_one(mut items in vec(0..50_u8, 0..40), cap in 0..20_usize) {
        let bounded = Bounded::smallest(items.clone(), cap);
        prop_assert_eq!(bounded.total, items.len());
        items.sort_unstable();
        items.truncate(cap);
        prop_assert_eq!(bounded.items, items);
    }

    #[test]
    fn a_status_fits_its_budget_and_loses_no_more_than_it_must(
        list in vec(any_json(), 0..30),
        message in "[a\"é]{0,400}",
        limit in 0..1200_usize,
    ) {
        let whole = json!({"conditions": [{"type": "Ready", "message": message}], "list": list, "total": 3});
        let (budget, mut status) = (Budget::new(limit).shortening("/list"), whole.clone());
        let result = budget.fit(&mut status);
        let kept = status["list"].as_array().unwrap().clone();
        prop_assert!(list.starts_with(&kept) && status["total"] == 3 && status["conditions"][0]["type"] == "Ready");
        let size = status.to_string().len();
        if let Ok(bytes) = result {
            prop_assert!(bytes == size && size <= limit);
            prop_assert_eq!(status == whole, whole.to_string().len() <= limit);
            if kept.len() < list.len() {
                status["list"] = list[..=kept.len()].into();
                prop_assert!(status.to_string().len() > limit);
            }
        } else {
            prop_assert!(kept.is_empty() && size > limit);
        }
    }

    #[test]
    fn only_our_own_apply_of_the_label_lets_an_object_be_deleted(
        ours_labelled: bool,
        entries in vec((prop_oneof!["me", "other"], prop_oneof!["Apply", "Update"], any::<bool>()), 0..3),
        controller in proptest::option::of(prop_oneof!["parent", "templated", "stranger"]),
        policy in proptest::option::of(prop_oneof!["Delete", "Orphan", "orphan"]),
        terminating: bool,
        wanted: bool,
    ) {
        let parent = Object::new(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "p", "uid": "parent"}}));
        let set = ApplySet::of(&parent, "me");
        let managed: Vec<_> = entries.iter().map(|(manager, operation, owns_label)| {
            let label = if *owns_label { format!("f:{PART_OF_LABEL}") } else { "f:other".to_owned() };
            let fields = json!({"f:labels": {label: {}}, "f:ownerReferences": {r#"k:{"uid":"templated"}"#: {}}});
            json!({"manager": manager, "operation": operation, "fieldsV1": {"f:metadata": fields}})
        }).collect();
        let object = Object::new(json!({"metadata": {
            "uid": "child",
            "labels": {PART_OF_LABEL: if ours_labelled { set.id() } else { "another" }},
            "annotations": {"fixpoint.dev/deletion-policy": policy},
            "deletionTimestamp": terminating.then_some("2026-01-01T00:00:00Z"),
            "ownerReferences": [{"uid": controller, "controller": controller.is_some()}],
            "managedFields": managed,
        }}));

        let applied = entries.iter().find(|(manager, operation, _)| manager == "me" && operation == "Apply");
        let proven = ours_labelled && applied.is_some_and(|(.., owns_label)| *owns_label);
        let unclaimed = controller.as_deref() != Some("stranger") && policy.is_none_or(|policy| policy == "Delete");
        prop_assert_eq!(set.judge(&object) == Verdict::Spare, !proven);
        prop_assert_eq!(set.judge(&object) == Verdict::Delete, proven && unclaimed && !terminating);

        let desired = Desired::complete(wanted.then_some(&object));
        prop_assert_eq!(set.unwanted([object.clone()], &desired).len(), usize::from(ours_labelled && !wanted));
        prop_assert!(set.unwanted([object], &Desired::incomplete()).is_empty());
    }
}
