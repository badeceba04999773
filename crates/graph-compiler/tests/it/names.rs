//! Hashes and names that must equal kro's. Hashes are from Go's `encoding/json` and `hash/fnv`, plurals from flect.

use graph_compiler::{Gvk, plural, revision_name};
use serde_json::{Value, json};

use crate::support::{config_map, definition, with};

fn hash(spec: Value) -> String {
    definition(spec).hash()
}

#[test]
fn the_hash_is_of_the_json_that_go_writes() {
    assert_eq!(hash(json!({})), "6945382de5a35326");
    let selector = json!({ "matchExpressions": [{ "key": "k", "operator": "Exists", "values": [] }], "matchLabels": { "k": "v" } });
    let full = json!({
        "schema": {
            "spec": { "b": "string", "a": "integer" },
            "status": {},
            "scope": "Cluster",
            "additionalPrinterColumns": [{ "name": "N", "type": "string", "priority": 1, "jsonPath": ".x", "format": "" }],
            "shortNames": ["b", "a"],
            "metadata": { "labels": {} },
        },
        "resources": [
            {
                "id": "b",
                "template": { "s": "<é>&\u{2028}\n\"\u{1}", "n": [1.0, 0.5, 1e21, 1e-7, 9_007_199_254_740_993_i64, -3] },
                "readyWhen": ["${y}", "${x > 1}"],
                "forEach": [{ "z": "${z}" }, { "y": "${y}" }],
            },
            { "id": "a", "externalRef": { "apiVersion": "v1", "kind": "Pod", "metadata": { "namespace": "", "selector": selector } } },
        ],
    });
    assert_eq!(hash(full), "f0a0fed8de3a04e5");
}

#[test]
fn the_hash_ignores_defaults_but_not_the_order_of_dimensions() {
    let explicit = json!({ "schema": { "group": "kro.run", "scope": "Namespaced", "categories": null }, "resources": [] });
    assert_eq!(hash(explicit), hash(json!({ "schema": { "group": "" } })));
    let looped = |dimensions| {
        hash(json!({ "resources": [with(config_map("a", json!({})), "forEach", dimensions)] }))
    };
    assert_ne!(
        looped(json!([{ "x": "1" }, { "y": "2" }])),
        looped(json!([{ "y": "2" }, { "x": "1" }]))
    );
}

#[test]
fn a_revision_name_is_cut_only_when_it_would_not_fit() {
    let a = |count| "a".repeat(count);
    assert_eq!(revision_name("web", 3), "web-r00003");
    assert_eq!(revision_name("web", 123_456), "web-r123456");
    assert_eq!(revision_name(&a(246), 1), a(246) + "-r00001");
    assert_eq!(revision_name(&a(253), 1), a(237) + "-r00001-df1f7590");
    assert_eq!(
        revision_name(&format!("{}.{}", a(236), "b".repeat(16)), 1),
        a(236) + "-r00001-33e907bd"
    );
}

#[test]
fn plurals_are_those_of_flect() {
    let kinds = "WebApp Policy Gateway PruneBugRepro Database Cache Index Status Ingress Person Metadata Redis \
                 ResourceQuota TenantBox Ox Shelf Medium SSH ACL Analysis Photo Human Octopus";
    let expected = "webapps policies gateways prunebugreproes databases caches indices statuses ingresses people metadata redis \
                    resourcequotas tenantboxes oxen shelves media sshs acls analyses photos humans octupuses";
    assert_eq!(kinds.split(' ').map(plural).collect::<Vec<_>>().join(" "), expected);
}

#[test]
fn required_kinds_are_distinct_and_safe_in_a_url() {
    let of = |api_version: &str| json!({ "id": "x", "template": { "apiVersion": api_version, "kind": "Job" } });
    let external = json!({ "id": "y", "externalRef": { "apiVersion": "v1", "kind": "Pod", "metadata": { "name": "p" } } });
    let resources = [
        of("batch/v1"),
        external,
        of("batch/v1"),
        of("../v1"),
        of("a/b/c"),
        of("v1?x"),
        of("${v}"),
    ];
    let kinds = definition(json!({ "resources": resources })).required_kinds();
    assert_eq!(kinds, [Gvk::new("", "v1", "Pod"), Gvk::new("batch", "v1", "Job")]);
}
