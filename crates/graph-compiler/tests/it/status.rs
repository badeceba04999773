//! Status fields and the author's conditions.

use graph_compiler::{AuthorConditions, Condition};
use serde_json::{Value, json};

use crate::support::{apply, evaluation, graph, yaml};

const FIELDS: &str = r"
schema:
  status:
    name: ${schema.metadata.name}
    state: ${schema.metadata.name}
    pod: {ip: '${pod.status.podIP}', url: 'http://${pod.status.podIP}'}
    addresses: ['${pod.status.hostIP}', '${pod.status.podIP}']
    phase: ${pod.status.?phase}
    number: ${int(pod.status.message)}
resources:
  - {id: pod, template: {apiVersion: v1, kind: Pod, metadata: {name: p}}}
";

#[test]
fn a_field_appears_once_it_has_a_value_and_a_failure_costs_only_itself() {
    let graph = graph(yaml(FIELDS));
    let mut pass = evaluation(&graph, json!({}));
    let status = pass.status();
    assert_eq!((Value::from(status.fields), status.errors), (json!({ "name": "app" }), vec![]));

    apply(&mut pass, &graph, "pod", &json!({ "podIP": "10.0.0.1", "message": "x" }));
    let status = pass.status();
    let expected = json!({ "name": "app", "pod": { "ip": "10.0.0.1", "url": "http://10.0.0.1" }, "addresses": ["10.0.0.1"] });
    assert_eq!(Value::from(status.fields), expected);
    assert_eq!(
        status.errors.iter().map(|error| error.path.to_string()).collect::<Vec<_>>(),
        ["spec.schema.status.number"]
    );
}

const CONDITIONS: &str = r"
schema:
  spec: {extra: '[]string'}
  status:
    conditions:
      - '${runtime.newCondition({type: ''Ready'', status: runtime.condition(schema, ''ResourcesReady'').status, reason: ''Copied''})}'
      - '${runtime.newCondition({type: ''Up'', status: pod.status.message})}'
      - '${schema.spec.extra.map(name, runtime.newCondition({type: name, status: ''True''}))}'
resources:
  - {id: pod, template: {apiVersion: v1, kind: Pod, metadata: {name: p}}}
";

fn conditions(extra: &[&str], pod_status: &Value) -> (String, AuthorConditions) {
    let condition = |name: &str, status: &str| Condition {
        r#type: name.into(),
        status: status.into(),
        ..Condition::default()
    };
    let graph = graph(yaml(CONDITIONS));
    assert!(graph.has_author_conditions());
    let mut pass = evaluation(&graph, json!({ "extra": extra }));
    apply(&mut pass, &graph, "pod", pod_status);
    let previous =
        [condition("Up", "Unknown"), condition("Old", "True"), condition("Ready", "True")];
    let result = pass.conditions(&[condition("ResourcesReady", "False")], &previous);
    let summary: Vec<_> = result
        .conditions
        .iter()
        .map(|condition| format!("{}={}", condition.r#type, condition.status))
        .collect();
    (summary.join(" "), result)
}

#[test]
fn complete_conditions_replace_the_previous_ones() {
    let (summary, result) = conditions(&["A"], &json!({ "message": "True" }));
    assert_eq!((summary.as_str(), result.errors), ("Ready=False Up=True A=True", vec![]));
    assert_eq!(result.conditions[0].reason, "Copied");
}

#[test]
fn previous_conditions_stay_while_an_expression_is_pending_or_fails() {
    for (status, errors) in [(json!({}), 0), (json!({ "message": "maybe" }), 1)] {
        let (summary, result) = conditions(&[], &status);
        assert_eq!(
            (summary.as_str(), result.errors.len()),
            ("Ready=False Up=Unknown Old=True", errors)
        );
        assert_eq!(result.carried_over, ["Up", "Old"]);
    }
}

#[test]
fn a_type_produced_twice_is_an_error_and_keeps_its_previous_value() {
    let (summary, result) = conditions(&["Up"], &json!({ "message": "True" }));
    assert_eq!(summary, "Ready=False Up=Unknown Old=True");
    assert_eq!(result.errors[0].message, "condition type \"Up\" is produced twice");
}
