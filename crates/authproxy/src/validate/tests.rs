use serde_json::{Value, json};

use super::*;

fn spec(changes: &Value) -> AuthProxyWorkloadSpec {
    let mut spec = json!({
        "workloadSelector": {"kind": "Deployment", "name": "app"},
        "instances": [{"connectionString": "p:r:i", "port": 5432}],
    });
    json_patch::merge(&mut spec, changes);
    serde_json::from_value(spec).unwrap()
}

fn paths(faults: Vec<FieldError>) -> Vec<String> {
    faults.into_iter().map(|fault| fault.path.trim_start_matches("spec.").to_owned()).collect()
}

#[test]
fn each_rule_names_its_field() {
    let instance = |changes: Value| {
        let mut instance = json!({"connectionString": "p:r:i", "port": 1});
        json_patch::merge(&mut instance, &changes);
        json!({"instances": [instance]})
    };
    let socket = |path: &str| instance(json!({"port": null, "unixSocketPath": path}));
    let admin = |server: Value| json!({"authProxyContainer": {"adminServer": server}});
    let labels =
        |selector: Value| json!({"workloadSelector": {"name": null, "selector": selector}});
    let settings = |settings: Value| json!({"authProxyContainer": settings});
    let requirement =
        |operator: &str| labels(json!({"matchExpressions": [{"key": "a", "operator": operator}]}));
    for (changes, path) in [
        (json!({"workloadSelector": {"kind": "Rollout"}}), "workloadSelector.kind"),
        (json!({"workloadSelector": {"name": null}}), "workloadSelector"),
        (json!({"workloadSelector": {"selector": {}}}), "workloadSelector"),
        (labels(json!({"matchLabels": {"a": "b c"}})), "workloadSelector.selector.matchLabels"),
        (requirement("In"), "workloadSelector.selector.matchExpressions[0].values"),
        (requirement("Like"), "workloadSelector.selector.matchExpressions[0].operator"),
        (json!({"instances": []}), "instances"),
        (
            json!({"instances": vec![json!({"connectionString": "p:r:i", "port": 1}); 501]}),
            "instances",
        ),
        (instance(json!({"port": null})), "instances[0]"),
        (
            instance(json!({"connectionString": "p:r:i?address=::"})),
            "instances[0].connectionString",
        ),
        (instance(json!({"port": 65536})), "instances[0].port"),
        (instance(json!({"port": null, "portEnvName": "1X"})), "instances[0].portEnvName"),
        (instance(json!({"privateIP": true, "psc": true})), "instances[0].psc"),
        (instance(json!({"unixSocketPath": "/a/b"})), "instances[0].unixSocketPath"),
        (socket("a/b"), "instances[0].unixSocketPath"),
        (socket("/a/../b"), "instances[0].unixSocketPath"),
        (socket("/a/b\n"), "instances[0].unixSocketPath"),
        (socket(&format!("/a/{}", "b".repeat(105))), "instances[0].unixSocketPath"),
        (settings(json!({"placement": "Init"})), "authProxyContainer.placement"),
        (settings(json!({"minSigtermDelay": -1})), "authProxyContainer.minSigtermDelay"),
        (settings(json!({"telemetry": {"httpPort": 0}})), "authProxyContainer.telemetry.httpPort"),
        (admin(json!({"port": 1})), "authProxyContainer.adminServer.enableAPIs"),
        (admin(json!({"enableAPIs": ["Debug"]})), "authProxyContainer.adminServer.port"),
        (
            admin(json!({"port": 1, "enableAPIs": ["x"]})),
            "authProxyContainer.adminServer.enableAPIs[0]",
        ),
        (
            settings(json!({"authentication": {"credentialsSecret": {"name": "a"}}})),
            "authProxyContainer.authentication.credentialsSecret.key",
        ),
    ] {
        assert_eq!(paths(faults("a", &spec(&changes), None)), [path], "{changes}");
    }
    assert_eq!(paths(faults(&"a".repeat(64), &spec(&json!({})), None)), ["metadata.name"]);
    assert_eq!(faults("a.b", &spec(&json!({})), None), []);
}

#[test]
fn the_selector_and_the_rollout_strategy_cannot_change() {
    let old = spec(&json!({}));
    let new = spec(&json!({
        "workloadSelector": {"kind": "Job", "name": null, "selector": {}},
        "authProxyContainer": {"rolloutStrategy": "None"},
    }));
    assert_eq!(
        paths(faults("a", &new, Some(&old))),
        [
            "workloadSelector.kind",
            "workloadSelector.name",
            "workloadSelector.selector",
            "authProxyContainer.rolloutStrategy"
        ]
    );
    let spelt_out = spec(&json!({"authProxyContainer": {"rolloutStrategy": "Workload"}}));
    assert_eq!(faults("a", &spelt_out, Some(&old)), []);
}

#[test]
fn an_unchanged_spec_passes_however_bad() {
    let old = spec(&json!({"instances": [{"connectionString": "p:r:i?x=", "port": 1}]}));
    assert_eq!(faults("a", &old, Some(&old)), []);
    assert!(fatal_fault(&old).unwrap().starts_with("spec.instances[0].connectionString"));
}

#[test]
fn a_new_socket_path_leaves_room_for_what_postgres_appends() {
    let socket = |length: usize, end: &str, quiet: bool| {
        let path = format!("/a/{}{end}", "b".repeat(length - 3));
        let instances = json!([{"connectionString": "p:r:i", "unixSocketPath": path}]);
        spec(&json!({"instances": instances, "authProxyContainer": {"quiet": quiet}}))
    };
    for end in ["", "/.s.PGSQL.5432"] {
        assert_eq!(faults("a", &socket(93, end, false), None), []);
        assert_eq!(
            paths(faults("a", &socket(94, end, false), None)),
            ["instances[0].unixSocketPath"]
        );
    }
    assert_eq!(faults("a", &socket(107, "", true), Some(&socket(107, "", false))), []);
}
