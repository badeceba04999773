use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{container::USER_AGENT_PREFIX, *};

const SIDECAR: Defaults = Defaults { placement: Placement::NativeSidecar, requested_image: None };

fn array(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn containers(pod_spec: &Value) -> impl Iterator<Item = &Value> {
    [INIT_CONTAINERS, CONTAINERS].into_iter().flat_map(|list| array(&pod_spec[list]))
}

fn pod() -> Value {
    json!({"metadata": {}, "spec": {"containers": [{"name": "app"}]}})
}

fn db() -> Proxy {
    Proxy::example("db", &json!({}))
}

fn try_inject(pod: &mut Value, proxies: &[&Proxy]) -> Result<Vec<Operation>, Refusal> {
    inject(pod, proxies, &SIDECAR, &Limits::default())
}

fn instances(name: &str, instances: &Value) -> Proxy {
    Proxy::example(name, &json!({"instances": instances}))
}

fn settings(settings: &Value) -> Proxy {
    Proxy::example("db", &json!({"authProxyContainer": settings}))
}

/// Also checks that the patch gives the same pod, and that a second injection is empty.
fn injected(original: &Value, proxies: &[&Proxy]) -> Value {
    let (mut pod, mut patched) = (original.clone(), original.clone());
    let patch = try_inject(&mut pod, proxies).unwrap();
    let patch: json_patch::Patch = serde_json::from_value(json!(patch)).unwrap();
    json_patch::patch(&mut patched, &patch).unwrap();
    assert_eq!(patched, pod);
    assert_eq!(try_inject(&mut patched, proxies).unwrap(), []);
    pod
}

#[test]
fn a_pod_from_another_namespace_loses_that_ones_proxy() {
    let production = Proxy { container_name: "csql-production-db".into(), ..settings(&json!({})) };
    let copy = injected(&injected(&pod(), &[&production]), &[&settings(&json!({}))]);
    assert_eq!(names(&copy["spec"]["initContainers"]), ["csql-ns-db"]);
}

fn refusal(mut pod: Value, proxies: &[&Proxy]) -> String {
    try_inject(&mut pod, proxies).unwrap_err().to_string()
}

fn sidecar(proxy: &Proxy) -> Value {
    injected(&pod(), &[proxy])["spec"]["initContainers"][0].clone()
}

fn env(container: &Value) -> Vec<String> {
    let show = |it: &Value| format!("{}={}", text(&it["name"]), text(&it["value"]));
    array(&container["env"]).iter().map(show).collect()
}

fn names(list: &Value) -> Vec<&str> {
    array(list).iter().map(|item| text(&item["name"])).collect()
}

#[test]
fn the_default_container() {
    let pod = injected(&pod(), &[&db()]);
    let mut container = pod["spec"]["initContainers"][0].clone();
    container.as_object_mut().unwrap().remove("env");
    let probe = |path, period, failures| json!({"httpGet": {"path": path, "port": 9801}, "periodSeconds": period, "timeoutSeconds": 10, "failureThreshold": failures});
    assert_eq!(
        container,
        json!({
            "name": "csql-ns-db", "image": DEFAULT_PROXY_IMAGE, "imagePullPolicy": "IfNotPresent", "restartPolicy": "Always",
            "args": ["p:r:i?port=5000"],
            "ports": [{"containerPort": 9801, "protocol": "TCP"}],
            "startupProbe": probe("/startup", 1, 60),
            "livenessProbe": probe("/liveness", 10, 3),
            "resources": {"requests": {"cpu": "1", "memory": "2Gi"}},
            "securityContext": {
                "runAsNonRoot": true, "readOnlyRootFilesystem": true, "allowPrivilegeEscalation": false,
                "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
            },
        }),
        "in particular, it has no preStop hook"
    );
    assert_eq!(
        env(&pod["spec"]["containers"][0]),
        ["DB_PORT=5000", "CSQL_PROXY_QUIT_URLS=http://localhost:9091/quitquitquit"]
    );
    assert_eq!(
        pod["metadata"]["annotations"]["cloudsql.cloud.google.com/db"],
        format!("1,{DEFAULT_PROXY_IMAGE}")
    );
}

#[test]
fn every_setting_becomes_its_variable() {
    let container = sidecar(&settings(&json!({
        "quiet": true, "refreshStrategy": "lazy", "sqlAdminAPIEndpoint": "http://127.0.0.1:1/",
        "maxConnections": 7, "maxSigtermDelay": 8, "minSigtermDelay": 0,
        "adminServer": {"port": 900, "enableAPIs": ["Debug"]},
        "authentication": {"impersonationChain": ["a", "b"]},
        "telemetry": {
            "httpPort": 800, "telemetrySampleRate": 0, "disableTraces": true, "disableMetrics": false,
            "prometheusNamespace": "", "telemetryProject": "t", "telemetryPrefix": "x", "quotaProject": "q",
        },
    })));
    let expected = format!(
        "HTTP_PORT=800 HTTP_ADDRESS=0.0.0.0 HEALTH_CHECK=true EXIT_ZERO_ON_SIGTERM=true QUITQUITQUIT=true ADMIN_PORT=900 \
         TELEMETRY_SAMPLE_RATE=0 DISABLE_TRACES=true PROMETHEUS=true PROMETHEUS_NAMESPACE= TELEMETRY_PROJECT=t \
         TELEMETRY_PREFIX=x QUOTA_PROJECT=q DEBUG=true IMPERSONATE_SERVICE_ACCOUNT=a,b USER_AGENT={USER_AGENT_PREFIX}{} \
         STRUCTURED_LOGS=true QUIET=true LAZY_REFRESH=true SQLADMIN_API_ENDPOINT=http://127.0.0.1:1/ MAX_CONNECTIONS=7 \
         MAX_SIGTERM_DELAY=8s DB_PORT=5000 QUIT_URLS=http://localhost:900/quitquitquit",
        env!("CARGO_PKG_VERSION")
    );
    assert_eq!(env(&container).join(" ").replace("CSQL_PROXY_", ""), expected);
}

#[test]
fn supplied_settings_replace_the_defaults_whole() {
    let proxy = settings(
        &json!({"image": "mine", "resources": {"limits": {"cpu": 2}}, "securityContext": {"runAsUser": 5}}),
    );
    let pod = injected(&pod(), &[&proxy]);
    let container = &pod["spec"]["initContainers"][0];
    assert_eq!(container["image"], "mine");
    assert_eq!(
        (&container["resources"], &container["securityContext"]),
        (&json!({"limits": {"cpu": 2}}), &json!({"runAsUser": 5}))
    );
    assert_eq!(pod["metadata"]["annotations"]["cloudsql.cloud.google.com/db"], "1,");
}

#[test]
fn private_ip_and_psc_never_appear_together() {
    for (private_ip, psc, query) in [
        (Some(false), None, "private-ip=false"),
        (None, Some(false), "psc=false"),
        (Some(true), Some(false), "private-ip=true"),
        (Some(false), Some(true), "psc=true"),
        (Some(false), Some(false), "private-ip=false"),
    ] {
        let instance = json!({"connectionString": "p:r:i", "port": 1, "autoIAMAuthN": true, "privateIP": private_ip, "psc": psc});
        assert_eq!(
            sidecar(&instances("db", &json!([instance])))["args"],
            json!([format!("p:r:i?auto-iam-authn=true&port=1&{query}")])
        );
    }
}

#[test]
fn named_ports_are_reserved_first_and_order_does_not_matter() {
    let a = Proxy::example("a", &json!({}));
    let b = instances("b", &json!([{"connectionString": "p:r:j", "port": 5000}]));
    let mut busy = pod();
    busy["spec"]["initContainers"] =
        json!([{"name": "setup", "ports": [{"containerPort": 5001}, {"containerPort": 9801}]}]);
    let pod = injected(&busy, &[&b, &a]);
    assert_eq!(pod, injected(&busy, &[&a, &b]));
    let sidecars = &pod["spec"]["initContainers"];
    assert_eq!(names(sidecars), ["csql-ns-a", "csql-ns-b", "setup"]);
    for (at, argument, port) in [(0, "p:r:i?port=5002", 9802), (1, "p:r:j?port=5000", 9803)] {
        assert_eq!(sidecars[at]["args"][0], argument);
        assert_eq!(sidecars[at]["ports"][0]["containerPort"], port);
    }
}

#[test]
fn a_repeated_instance_shares_its_listener_unless_it_differs() {
    let container = sidecar(&instances(
        "db",
        &json!([
            {"connectionString": "p:r:i", "portEnvName": "A"},
            {"connectionString": "p:r:i", "portEnvName": "B"},
            {"connectionString": "p:r:i", "portEnvName": "C", "autoIAMAuthN": true},
            {"connectionString": "p:r:i", "port": 6000},
        ]),
    ));
    assert_eq!(
        container["args"],
        json!(["p:r:i?port=5000", "p:r:i?auto-iam-authn=true&port=5001", "p:r:i?port=6000"])
    );
    assert!(env(&container).join(" ").contains("A=5000 B=5000 C=5001"));
}

#[test]
fn a_conflict_names_both_parties() {
    let both = |instance: Value| {
        refusal(pod(), &[&instances("b", &json!([instance])), &instances("a", &json!([instance]))])
    };
    assert_eq!(
        both(json!({"connectionString": "p:r:i", "port": 1})),
        "PortConflict: AuthProxyWorkload b needs port 1, which AuthProxyWorkload a also uses"
    );
    assert_eq!(
        both(json!({"connectionString": "p:r:i", "portEnvName": "X"})),
        "EnvVarConflict: AuthProxyWorkload b sets X, which AuthProxyWorkload a sets to another value"
    );
    assert!(
        both(json!({"connectionString": "p:r:i", "unixSocketPath": "/a/b"}))
            .starts_with("SocketConflict")
    );

    let mut busy = pod();
    busy["spec"]["containers"][0]["ports"] = json!([{"containerPort": 1}]);
    let proxy = instances("a", &json!([{"connectionString": "p:r:i", "port": 1}]));
    assert!(refusal(busy.clone(), &[&proxy]).ends_with("which a container of the pod also uses"));
    let scraped = injected(&busy, &[&settings(&json!({"telemetry": {"httpPort": 1}}))]);
    assert_eq!(scraped["spec"]["initContainers"][0]["ports"][0]["containerPort"], 1);
}

#[test]
fn sockets_get_one_volume_for_each_directory() {
    let socket = |connection, path| json!({"connectionString": connection, "unixSocketPath": path});
    let proxy = instances(
        "db",
        &json!([
            socket("p:r:i", "/a/1"),
            socket("p:r:j", "/a/2"),
            socket("p:r:i", "/b/1"),
            socket("db.example.com", "/c/1")
        ]),
    );
    let pod = injected(&pod(), &[&proxy]);
    let volumes = names(&pod["spec"]["volumes"]);
    assert_eq!((volumes.len(), volumes[0]), (3, "csql-db-unix-p-r-i"));
    assert!(volumes.iter().all(|name| crate::syntax::is_dns_label(name)));
    for container in containers(&pod["spec"]) {
        assert_eq!(names(&container["volumeMounts"]), volumes);
        assert_eq!(container["volumeMounts"][1]["mountPath"], "/b");
    }
}

#[test]
fn a_path_or_a_variable_cannot_set_a_flag() {
    let path = "/a/b&address=0.0.0.0#$(X)%41+";
    let instance = json!({"connectionString": "p:r:i", "unixSocketPath": path, "unixSocketPathEnvName": "CSQL_PROXY_CONFIG_FILE"});
    let pod = injected(&pod(), &[&instances("db", &json!([instance]))]);
    let (proxy, app) = (&pod["spec"]["initContainers"][0], &pod["spec"]["containers"][0]);
    assert_eq!(
        proxy["args"][0],
        "p:r:i?unix-socket-path=/a/b%26address%3D0.0.0.0%23%24%28X%29%2541%2B"
    );
    assert!(!names(&proxy["env"]).contains(&"CSQL_PROXY_CONFIG_FILE"));
    assert_eq!(app["env"][0]["value"], path.replace('$', "$$"));
}

#[test]
fn a_connection_string_admitted_under_looser_rules_cannot_set_a_flag() {
    for connection in ["p:r:i?address=0.0.0.0&x=", "--token=a:b:c", "p:r:$(X)"] {
        let proxy = instances("db", &json!([{"connectionString": connection, "port": 1}]));
        assert!(
            refusal(pod(), &[&proxy])
                .starts_with("AuthProxyWorkload db is invalid: spec.instances[0].connectionString")
        );
    }
}

#[test]
fn credentials_reach_only_the_proxy() {
    let pod = injected(
        &pod(),
        &[&settings(&json!({"authentication": {"credentialsSecret": {"name": "sa", "key": "k"}}}))],
    );
    let proxy = &pod["spec"]["initContainers"][0];
    assert_eq!(
        pod["spec"]["volumes"][0]["secret"],
        json!({"secretName": "sa", "items": [{"key": "k", "path": "credentials.json"}]})
    );
    assert_eq!(names(&proxy["volumeMounts"]), names(&pod["spec"]["volumes"]));
    assert!(env(proxy).contains(&format!(
        "CSQL_PROXY_CREDENTIALS_FILE={}/credentials.json",
        text(&proxy["volumeMounts"][0]["mountPath"])
    )));
    assert!(pod["spec"]["containers"][0]["volumeMounts"].is_null());
}

#[test]
fn a_supplied_container_is_copied_and_does_not_block_the_pod() {
    let container = sidecar(&settings(
        &json!({"container": {"name": "x", "image": "mine", "args": ["a"]}, "quiet": true}),
    ));
    let expected = json!({
        "name": "csql-ns-db", "image": "mine", "args": ["a"], "restartPolicy": "Always", "env": [{"name": "CSQL_PROXY_QUIT_URLS"}],
    });
    assert_eq!(container, expected);
}

#[test]
fn placement_follows_the_server_unless_it_is_stated() {
    let pod = injected(&pod(), &[&settings(&json!({"placement": "Container"}))]);
    assert_eq!(names(&pod["spec"]["containers"]), ["app", "csql-ns-db"]);
    assert!(
        pod["spec"]["containers"][1]["restartPolicy"].is_null()
            && pod["spec"]["initContainers"].is_null()
    );
    for (version, native) in [
        ("v1.28.9", false),
        ("v1.29.0-gke.1", false),
        ("v1.29.0+k3s1", true),
        ("v1.29.1-gke.1", true),
        ("v1.100.0", true),
    ] {
        assert_eq!(default_placement(version) == Placement::NativeSidecar, native, "{version}");
    }
}

#[test]
fn the_patch_touches_only_what_changes() {
    let mut pod = json!({
        "metadata": {"annotations": {"a": "b"}},
        "spec": {"future": 1, "initContainers": [{"name": "setup", "env": []}], "containers": [{
            "name": "app", "future": false, "env": [{"name": "KEEP"}, {"name": "DB_PORT", "valueFrom": {}}],
        }]},
    });
    let patch = json!(try_inject(&mut pod, &[&db()]).unwrap());
    let operations: Vec<_> = array(&patch)
        .iter()
        .map(|step| format!("{} {}", text(&step["op"]), text(&step["path"])))
        .collect();
    let expected = [
        "add /metadata/annotations/cloudsql.cloud.google.com~1db",
        "add /spec/initContainers/0",
        "add /metadata/annotations/fixpoint.dev~1proxies",
        "add /spec/initContainers/1/env/0",
        "add /spec/initContainers/1/env/1",
        "remove /spec/containers/0/env/1",
        "add /spec/containers/0/env/0",
        "add /spec/containers/0/env/1",
    ];
    assert_eq!(operations, expected);
}

#[test]
fn a_copied_pod_keeps_a_current_proxy_and_loses_an_old_one() {
    let proxy = db();
    let mut copy = injected(&pod(), &[&proxy]);
    copy["spec"]["initContainers"][0]["terminationMessagePolicy"] = "File".into();
    assert_eq!(injected(&copy, &[&proxy]), copy);

    let edited = Proxy { generation: 2, ..settings(&json!({"placement": "Container"})) };
    let pod = injected(&copy, &[&edited]);
    assert_eq!(
        (names(&pod["spec"]["initContainers"]), names(&pod["spec"]["containers"])),
        (vec![], vec!["app", "csql-ns-db"])
    );
}

#[test]
fn the_image_on_record_wins_over_the_one_inherited() {
    let mut stamped = pod();
    stamped["metadata"]["annotations"] = json!({"cloudsql.cloud.google.com/db": "1,inherited"});
    let proxy = db();
    assert_eq!(injected(&stamped, &[&proxy])["spec"]["initContainers"][0]["image"], "inherited");
    let proxy = Proxy { recorded_image: Some("recorded".into()), ..proxy };
    assert_eq!(injected(&stamped, &[&proxy])["spec"]["initContainers"][0]["image"], "recorded");
}

#[test]
fn a_copied_pod_loses_the_proxy_of_an_earlier_object_of_the_same_generation() {
    let copy = injected(&pod(), &[&settings(&json!({"image": "old"}))]);
    let pod = injected(&copy, &[&settings(&json!({"image": "new"}))]);
    assert_eq!(pod["spec"]["initContainers"][0]["image"], "new");
}

#[test]
fn injected_variables_come_first_also_if_the_container_has_its_own_of_that_name() {
    let own = json!([{"name": "URL", "value": "$(DB_PORT)"}, {"name": "DB_PORT", "value": "1"}]);
    let mut pod = pod();
    pod["spec"]["containers"][0]["env"] = own.clone();
    pod["spec"]["initContainers"] = json!([{"name": "migrate", "env": own}]);
    let supplied =
        Proxy::example("own", &json!({"authProxyContainer": {"container": {"env": own}}}));
    let pod = injected(&pod, &[&db(), &supplied]);
    for container in containers(&pod["spec"]).skip(1) {
        assert_eq!(names(&container["env"]), ["DB_PORT", "CSQL_PROXY_QUIT_URLS", "URL"]);
        assert_eq!(container["env"][0]["value"], "5000");
    }
}

#[test]
fn the_proxy_gets_a_user_of_its_own_only_where_it_would_be_root_and_must_not() {
    for (pod_user, context, expected) in [
        (Some(0), json!(null), Some(65532)),
        (Some(0), json!({"runAsNonRoot": true}), Some(65532)),
        (Some(0), json!({"runAsNonRoot": true, "runAsUser": 5}), Some(5)),
        (Some(0), json!({"privileged": false}), None),
        (Some(1000), json!(null), None),
        (None, json!(null), None),
    ] {
        let mut pod = pod();
        pod["spec"]["securityContext"] = json!({"runAsUser": pod_user});
        let pod = injected(&pod, &[&settings(&json!({"securityContext": context}))]);
        let user = &pod["spec"]["initContainers"][0]["securityContext"]["runAsUser"];
        assert_eq!(user.as_i64(), expected, "{pod_user:?} {context}");
    }
}

#[test]
fn a_scratch_volume_at_the_sockets_directory_is_shared_and_no_other_kind() {
    let proxy = instances("db", &json!([{"connectionString": "p:r:i", "unixSocketPath": "/a/b"}]));
    let own = json!([{"name": "own", "mountPath": "/tmp"}, {"name": "own", "mountPath": "/a/", "subPath": "s", "readOnly": true}]);
    let with = |source: &str| {
        let containers = json!([{"name": "app", "volumeMounts": own}, {"name": "other"}]);
        let spec = json!({"containers": containers, "volumes": [{"name": "own", source: {}}]});
        injected(&json!({"metadata": {}, "spec": spec}), &[&proxy])["spec"].take()
    };
    let (spec, mount) =
        (with("emptyDir"), json!([{"name": "own", "mountPath": "/a", "subPath": "s"}]));
    assert_eq!(
        (names(&spec["volumes"]), &spec["containers"][0]["volumeMounts"]),
        (vec!["own"], &own)
    );
    assert_eq!(spec["initContainers"][0]["volumeMounts"], mount);
    assert_eq!(spec["containers"][1]["volumeMounts"], mount);
    assert_eq!(
        names(&with("configMap")["initContainers"][0]["volumeMounts"]),
        ["csql-db-unix-p-r-i"]
    );
}

fn any_json() -> impl Strategy<Value = Value> {
    let keys = [
        "annotations",
        "containers",
        "initContainers",
        "volumes",
        "env",
        "ports",
        "name",
        "containerPort",
    ];
    let leaf =
        prop::sample::select(vec![json!(null), json!(5000), json!("csql-ns-db"), json!("DB_PORT")]);
    leaf.prop_recursive(5, 40, 4, move |inner| {
        let fields =
            prop::collection::vec((prop::sample::select(keys.to_vec()), inner.clone()), 0..4);
        prop_oneof![
            prop::collection::vec(inner, 0..3).prop_map(Value::from),
            fields.prop_map(Value::from_iter)
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_misshapen_pod_gets_a_patch_that_applies(annotations in any_json(), containers in any_json(), volumes in any_json()) {
        let proxy = instances("db", &json!([
            {"connectionString": "p:r:i", "portEnvName": "DB_PORT"},
            {"connectionString": "p:r:j", "unixSocketPath": "/a/b"},
        ]));
        let pod = json!({"metadata": {"annotations": annotations}, "spec": {"containers": containers, "volumes": volumes}});
        injected(&pod, &[&proxy]);
    }
}
