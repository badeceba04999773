//! Faults, and where they are shown.

use std::process::Command;

use crate::support::{FIXPOINT, SITE, definition, graph, graph_with, run};

#[test]
fn the_misspelt_field_is_underlined_in_every_style_of_scalar() {
    let styles = [
        "é ${schema.spec.imagee}",
        "é\n            ü ${schema.spec.imagee} # é",
        "'it''s é ${schema.spec.imagee}'",
        r#""\"\n\u00e9\t\x20 ${schema.spec.imagee}" # é"#,
        "\"a\\\n            b ${schema.spec.imagee}\"",
        "|- # note\n            é\n\n              ${schema.spec.imagee}\n            more",
        "&a !!str >2\n             é\n            ${'ü' +\n            schema.spec.imagee}",
    ];
    for (style, line_end) in styles.iter().flat_map(|style| [(style, "\n"), (style, "\r\n")]) {
        let text = SITE.replace("${schema.spec.image}", style);
        let outcome = graph("validate", text.replace('\n', line_end)).exits(1);
        let (index, line) = text.lines().enumerate().find(|(_, l)| l.contains("imagee")).unwrap();
        let column = line.split("imagee").next().unwrap().chars().count();
        outcome
            .says(&format!("<stdin>:{}:{}", index + 1, column + 1))
            .says(&format!("| {}^^^^^^ ", " ".repeat(column)))
            .says("did you mean `image`?");
    }
}

#[test]
fn each_fault_has_its_place_and_a_suggestion() {
    let cases = [
        (
            "includeWhen",
            "includeWen",
            "44:7: error: spec.resources[3].includeWen: unknown field (did you mean `includeWhen`?)",
        ),
        (
            "stringData",
            "stringDta",
            "21:9: error: unknown field \"stringDta\" (did you mean `stringData`?)",
        ),
        (
            "image: nginx",
            "image: 1",
            "67:10: error: spec.image: expected a string, found a number (put it in quotes)",
        ),
        ("image: nginx", "replicas: 0", "spec.replicas: must be at least 1"),
        ("image: nginx", "replicas: 1", "the required field `image` is missing"),
        ("default=2", "default=0", "11:17: error: spec.replicas: the default is not allowed"),
        ("\nkind: Site", "\nkind: Sitte", "kind `Site`?"),
        ("GraphDefinition", "GraphDefiniton", "kind `ResourceGraphDefinition`?"),
        ("name: shop", "name: Shop", "a name has a-z"),
    ];
    for (good, bad, message) in cases {
        graph("validate --short", SITE.replace(good, bad)).exits(1).says(message);
    }
}

#[test]
fn definitions_and_crds_provide_kinds_in_any_order() {
    let child = "[{id: a, template: {apiVersion: kro.run/v1alpha1, kind: Site, metadata: {name: a}, spec: {image: x}}}]";
    let (outer, crd) = (definition("Outer", "{}", child), graph("crd", SITE).exits(0).out);
    graph("validate", &outer).exits(1).says("kro.run/v1alpha1 Site is not known").says("--crd");
    let both = graph("validate", format!("{outer}---\n{SITE}")).exits(0);
    assert!(both.out.contains("outer is valid") && both.out.contains("Site shop is valid"));
    for provider in [SITE, &crd] {
        let files = [("kinds/deep/site.yml", provider), ("kinds/values.yaml", "a: 1")];
        let alone = graph_with(&files, "validate --crd kinds", &outer).exits(0);
        assert_eq!(alone.out, "ResourceGraphDefinition outer is valid\n");
        graph_with(&files, "validate --crd kinds", outer.replace("image", "imag"))
            .exits(1)
            .says("`image`");
    }
    graph("validate", format!("{SITE}---\n{SITE}")).exits(1).says("the other is at <stdin>:2");
}

#[test]
fn forms_that_only_some_releases_of_kro_accept_are_valid_with_a_warning() {
    let text = "apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata: {name: booth}
spec:
  schema:
    apiVersion: v1
    kind: Booth
    status:
      conditions: ${front.status.conditions}
  resources:
  - id: front
    template:
      apiVersion: v1
      kind: Service
      metadata:
        name: front
        annotations:
          kro.run/after: x
";
    graph("validate --short", text)
        .exits(0)
        .says("<stdin>:9:21: warning: conditions as a single expression are ignored")
        .says("<stdin>:18:11: warning: the annotation is applied");
    graph("validate --deny-warnings", text).exits(1);
}

#[test]
fn nothing_to_check_is_a_fault_and_no_way_to_check_is_another_code() {
    graph("validate", "# empty\n").exits(1).says("no ResourceGraphDefinition");
    graph("validate absent.yaml", "").exits(2).says("cannot read absent.yaml");
    graph("validate --kubeconfig absent", SITE).exits(2).says("cannot use the kubeconfig");
    graph("crd --definition other", SITE).exits(2).says("the files have: site");
}

#[test]
fn completions_know_the_flags_and_a_closed_pipe_is_no_error() {
    for shell in ["bash", "zsh", "fish"] {
        let script = run(Command::new(FIXPOINT).args(["completions", shell]), "").exits(0).out;
        assert!(script.contains("observed"), "{shell}");
    }
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output =
        Command::new(FIXPOINT).args(["completions", "bash"]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}
