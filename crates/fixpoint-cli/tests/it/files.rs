//! Files as people save them, with kubectl as the judge of what YAML means.

use std::process::Command;

use reconcile_testkit::tools::{self, Tool};
use serde_json::{Value, json};

use crate::support::{SITE, definition, graph, run};

fn kubectl_reads(yaml: &str) -> Value {
    let mut kubectl = Command::new(tools::path(Tool::KUBECTL).unwrap());
    kubectl.args(["label", "--local", "-f", "-", "-o", "json", "read=true"]);
    run(kubectl.env("KUBECONFIG", "/dev/null"), yaml).exits(0).objects().remove(0)
}

#[test]
fn every_way_to_save_a_file_gives_the_same_children() {
    let expected = graph("render", SITE).exits(0).out;
    let objects: Vec<_> = SITE.split("---\n").map(kubectl_reads).collect();
    let list = json!({ "apiVersion": "v1", "kind": "List", "items": objects });
    let windows = format!("\u{FEFF}{}", SITE.replace('\n', "\r\n"));
    let variants: [Vec<u8>; 7] = [
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into(),
        format!("---\n# nothing\n---\n{}...\n", SITE.replace("---\n", "---\n\u{FEFF}")).into(),
        list.to_string().into(),
        format!("{list:#}").replace("  ", "\t").into(),
        format!("{:#}\n{:#}\n", objects[0], objects[1]).into(),
    ];
    for variant in variants {
        assert_eq!(graph("render", variant).exits(0).out, expected);
    }
}

#[test]
fn yaml_is_read_as_kubectl_reads_it_and_survives_being_printed() {
    let instance =
        format!("{}    ? {}\n    : long\n", include_str!("../data/scalars.yaml"), "k".repeat(1100));
    let copy = "[{id: a, template: {apiVersion: kro.run/v1, kind: Inner, metadata: {name: a}, spec: {any: '${schema.spec.any}'}}}]";
    let [inner, outer] =
        [("Inner", "[]"), ("Outer", copy)].map(|(k, r)| definition(k, "{any: object}", r));
    let files = format!("{inner}---\n{outer}---\n{instance}");
    let expected = &kubectl_reads(&instance)["spec"];
    let read = graph("render -o json", &files).exits(0);
    assert_eq!(&read.objects()[0]["spec"], expected);
    read.says("duplicate key \"twice\"").says("reads this key as \"true\"");
    assert_eq!(&kubectl_reads(&graph("render", &files).out)["spec"], expected);
    graph("validate --deny-warnings", &files).exits(1);
}

#[test]
fn bad_files_are_refused_with_the_cause() {
    let aliases = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]", n - 1));
    let cases: [(Vec<u8>, &str); 10] = [
        ("a:\u{A0}1\nb: 2".into(), "U+00A0"),
        ("```yaml\na: 1\n```".into(), "Markdown fence"),
        (
            format!("a0: &a0 x\n{}", aliases.collect::<Vec<_>>().join("\n")).into(),
            "limit of 16 MiB",
        ),
        (format!("{}x", "- ".repeat(200)).into(), "limit of 128 levels"),
        (vec![b' '; (32 << 20) + 1], "limit of 32 MiB"),
        (b"a: 1\nb: caf\xe9\n".into(), "2:7: error: the text is not UTF-8"),
        ("a: &a [*a]".into(), "its own anchor"),
        ("a: .inf".into(), "JSON cannot hold .inf"),
        ("a: ${b ? c : d}".into(), "quote an expression"),
        ("apiVersion: v1\n".into(), "no `kind`"),
    ];
    for (bytes, cause) in cases {
        graph("validate --short", bytes).exits(1).says(cause);
    }
}
