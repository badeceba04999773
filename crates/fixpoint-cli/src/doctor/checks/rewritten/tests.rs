use serde_json::{Value, json};

use super::*;
use crate::doctor::fixtures::{object, with_document};

const WIDGET: &str = "example.com/v1 Widget";

/// The finding after `count` versions, `pause` seconds apart.
fn after(count: i64, pause: Time, version: impl Fn(i64) -> Value) -> Option<Finding> {
    let mut rewrites = Rewrites::default();
    for index in 0..count {
        with_document(&version(index), |document| rewrites.record(document, 1000 + index * pause));
    }
    rewrites.findings().next()
}

fn first_field(finding: Option<Finding>) -> Value {
    finding.unwrap().evidence["fields"][0].take()
}

fn owned(manager: &str, set: &Value) -> Value {
    json!({"managedFields": [{"manager": manager, "fieldsV1": set}]})
}

fn side(index: i64) -> &'static str {
    if index % 2 == 0 { "left" } else { "right" }
}

#[test]
fn a_fight_names_the_field_its_values_and_both_managers_however_slow() {
    let version = |index| {
        let set = json!({"f:spec": {"f:containers": {r#"k:{"name":"web"}"#: {"f:image": {}}}}});
        let containers =
            json!([{"name": "log", "image": "l"}, {"name": "web", "image": side(index)}]);
        let rest =
            json!({"metadata": owned(side(index), &set), "spec": {"containers": containers}});
        object("v1 Pod", "a", rest)
    };
    assert!(after(4, 600, version).is_none());
    assert_eq!(
        after(5, 600, version).unwrap().evidence["fields"],
        json!([{
            "path": "spec.containers[name=web].image", "pattern": "fight", "changes": 4,
            "managers": ["left", "right"], "values": ["\"right\"", "\"left\""],
        }])
    );
}

#[test]
fn the_owner_of_an_atomic_list_owns_what_is_in_it() {
    let field = first_field(after(5, 1, |index| {
        let metadata = owned(side(index), &json!({"f:rules": {}}));
        object(WIDGET, "a", json!({"metadata": metadata, "rules": [{"verbs": [side(index)]}]}))
    }));
    assert_eq!((&field["path"], &field["pattern"]), (&json!("rules[0].verbs"), &json!("fight")));
}

#[test]
fn a_field_that_comes_and_goes_flips_unless_it_is_rare() {
    let version = |index: i64| {
        let labels = if index % 2 == 0 { json!({"x": "y"}) } else { json!({"x": "y", "a/b": "c"}) };
        object(WIDGET, "a", json!({"metadata": {"labels": labels}}))
    };
    let field = first_field(after(5, 120, version));
    assert_eq!(field["path"], r#"metadata.labels["a/b"]"#);
    assert_eq!(
        (&field["pattern"], &field["values"]),
        (&json!("flip"), &json!(["\"c\"", "(absent)"]))
    );
    assert!(after(50, 121, version).is_none());
}

#[test]
fn a_shuffled_list_flips_and_a_growing_one_does_not() {
    let list = |names: Vec<String>| {
        let env: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
        object(WIDGET, "a", json!({"spec": {"env": env}}))
    };
    let shuffled = after(5, 1, |index| list(vec![side(index).into(), side(index + 1).into()]));
    assert_eq!(first_field(shuffled)["path"], "spec.env (order)");
    assert!(
        after(90, 1, |index| list((0..=index).rev().map(|i| i.to_string()).collect())).is_none()
    );
}

#[test]
fn a_value_that_is_always_new_churns_if_it_is_fast() {
    let version = |index| object(WIDGET, "a", json!({"status": {"seen": format!("at {index}")}}));
    assert!(after(10, 8, version).is_none());
    assert_eq!(first_field(after(11, 8, version))["pattern"], "churn");
    assert!(after(100, 10, version).is_none());
    let unchanged = after(11, 1, |_| object(WIDGET, "a", json!({})));
    assert_eq!(first_field(unchanged)["path"], "metadata.resourceVersion");
}

#[test]
fn a_time_written_as_a_number_is_no_progress() {
    let times: [fn(i64) -> Value; 2] =
        [|n| json!(1_766_638_453 + n), |n| json!(format!("0.{n}1").parse::<f64>().unwrap())];
    for time in times {
        let finding =
            after(12, 1, |index| object(WIDGET, "a", json!({"status": {"synced": time(index)}})));
        assert_eq!(first_field(finding)["pattern"], "churn");
    }
}

#[test]
fn slow_writes_that_arrive_in_a_burst_stay_slow() {
    let version = |index: i64| {
        let time = jiff::Timestamp::from_second(index * 10).unwrap();
        let metadata = json!({"managedFields": [{"manager": "m", "time": time}]});
        object(WIDGET, "a", json!({"metadata": metadata, "spec": {"seen": time}}))
    };
    assert!(after(50, 0, version).is_none());
}

#[test]
fn progress_is_no_loop_until_it_races() {
    let rollout = |kind: &'static str| {
        move |index: i64| {
            let message = format!("{index} are ready");
            let status =
                json!({"updated": index / 2, "unavailable": index % 2, "message": message});
            object(kind, "a", json!({"status": status}))
        }
    };
    assert!(after(100, 1, rollout(WIDGET)).is_none());
    assert!(after(101, 1, rollout(WIDGET)).is_some());
    assert!(after(500, 0, rollout("apps/v1 Deployment")).is_none());
}

#[test]
fn what_follows_pods_or_the_clock_needs_a_fight() {
    let leader =
        |index| json!({"annotations": {"control-plane.alpha.kubernetes.io/leader": index}});
    let beat = |index| json!({"conditions": [{"type": "Ready", "lastHeartbeatTime": index}]});
    for index in 0..5 {
        let version = |n: i64| match index {
            0 => object("v1 Node", "a", json!({"status": beat(n.to_string())})),
            1 => object(WIDGET, "a", json!({"status": beat(n.to_string())})),
            2 => object("v1 ConfigMap", "a", json!({"metadata": leader(n.to_string())})),
            3 => object("apps/v1 ReplicaSet", "a", json!({"spec": {"replicas": n}})),
            _ => object("discovery.k8s.io/v1 EndpointSlice", "a", json!({"ready": n % 2})),
        };
        assert!(after(200, 1, version).is_none(), "{}", version(0));
    }
    let fought = after(5, 1, |index| {
        let metadata = owned(side(index), &json!({"f:status": {"f:ip": {}}}));
        object("v1 Service", "a", json!({"metadata": metadata, "status": {"ip": side(index)}}))
    });
    assert_eq!(first_field(fought)["pattern"], "fight");
}

#[test]
fn text_is_not_shown_and_nothing_of_a_secret_is() {
    for (kind, place) in [
        ("v1 Secret", "/data/key"),
        ("v1 Secret", "/metadata/labels/key"),
        (WIDGET, "/metadata/annotations/key"),
        (WIDGET, "/spec/manifest/stringData/containers/image"),
        (WIDGET, "/spec/password"),
    ] {
        let finding = after(5, 1, |index| {
            let nest = |inner, name: &str| json!({name: inner});
            object(
                kind,
                "a",
                place[1..].rsplit('/').fold(json!(format!("canary{}", index % 2)), nest),
            )
        });
        assert!(!json!(finding.unwrap()).to_string().contains("canary"), "{kind} {place}");
    }
}

#[test]
fn many_fields_that_changed_once_do_not_hide_a_later_loop() {
    let finding = after(8, 1, |index| {
        let once: BTreeMap<_, _> = (0..200).map(|key| (format!("k{key}"), index.min(1))).collect();
        object(WIDGET, "a", json!({"spec": {"once": once, "loop": side(index.max(1))}}))
    });
    assert_eq!(first_field(finding)["path"], "spec.loop");
}

#[test]
fn memory_is_bounded_and_idle_objects_make_room() {
    let mut rewrites = Rewrites::default();
    let mut write = |name: &str, now| {
        with_document(&object(WIDGET, name, json!({})), |document| rewrites.record(document, now));
        // As if each were a large object.
        rewrites.weight += BUDGET / 2;
        (rewrites.histories.len(), rewrites.passed_over)
    };
    assert_eq!([write("a", 0), write("b", 0), write("c", 0)], [(1, 0), (2, 0), (2, 1)]);
    assert_eq!(write("c", IDLE), (1, 1));
}
