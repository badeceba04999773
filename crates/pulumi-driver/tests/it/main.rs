//! The driver, against the real CLI.

#![cfg(test)]

use std::fs;
use std::process::Command;

use pulumi_driver::{Cli, Error, Operation, Options, Setting};
use pulumi_testkit::Pulumi;
use serde_json::{Value, json};

fn project() -> (Pulumi, Cli) {
    let pulumi = Pulumi::install();
    let program = "name: demo\nruntime: yaml\nresources: {thing: {type: 'fixture:index:Thing'}}";
    fs::write(pulumi.scratch().join("Pulumi.yaml"), program).unwrap();
    let cli = Cli::new(pulumi.scratch(), pulumi.env());
    (pulumi, cli)
}

fn ask(pulumi: &Pulumi, arguments: &[&str]) -> Value {
    let mut command = Command::new("pulumi");
    command.args(arguments).arg("--json").current_dir(pulumi.scratch()).envs(pulumi.env());
    serde_json::from_slice(&command.output().unwrap().stdout).unwrap()
}

#[tokio::test]
async fn config_keys_and_values_stay_data() {
    let (pulumi, cli) = project();
    let stack = cli.stack("--help");
    assert!(matches!(stack.full_name().await, Err(Error::StackNotFound(_))));
    stack.create(None).await.unwrap();

    let plain = |key: &str, value| Setting { key: key.into(), path: false, secret: false, value };
    let exact = [
        plain("--secret", json!("--help")),
        plain("a=b", json!("c=d, \"e\" $(f)\n")),
        plain("text.dotted", json!("true")),
        plain("object.dotted[0]", json!({"list": [1, false, "x"]})),
        plain("other:count", json!(0)),
        plain("empty", json!("")),
        plain("large", json!("é\n".repeat(60_000))),
        Setting { secret: true, ..plain("-s", json!("-x\r\n")) },
    ];
    let nested = [
        plain("tree", json!("overwritten")),
        plain("demo:tree", json!({"a": "1"})),
        Setting { path: true, ..plain("tree.b[0]", json!("-x=y")) },
        Setting { path: true, secret: true, ..plain("tree.c", json!("hidden")) },
    ];
    let version = cli.version().await.unwrap();
    stack.set_config(&[&exact[..], &nested].concat(), &version).await.unwrap();

    let config = ask(&pulumi, &["config", "--stack=--help", "--show-secrets"]);
    for Setting { key, secret, value, .. } in exact {
        let stored = &config[if key.contains(':') { key.clone() } else { format!("demo:{key}") }];
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        assert!(stored["value"] == text && stored["secret"] == secret, "{key}: {stored}");
    }
    assert_eq!(config["demo:tree"]["objectValue"], json!({"a": "1", "b": ["-x=y"], "c": "hidden"}));

    let refusal = stack.add_environments(&["--help".into()]).await.unwrap_err();
    assert!(refusal.to_string().contains("does not support environments"), "{refusal}");
}

#[tokio::test]
async fn the_cli_takes_every_option_of_every_operation() {
    let (pulumi, cli) = project();
    let cli = cli.with_log_level(Some(1));
    let stack = cli.stack("-s");
    stack.create(Some("passphrase")).await.unwrap();
    let (report, verdict) = stack.run(Operation::Up { plan: None }, &Options::default()).await;
    verdict.unwrap();
    assert_eq!(report.counts["create"], 2);

    let thing = "urn:pulumi:-s::demo::fixture:index:Thing::thing";
    let options = Options {
        message: Some("--help 'me'".into()),
        parallel: Some(2),
        targets: vec![thing.into()],
        target_dependents: true,
        refresh: true,
        expect_no_changes: false,
        replace: vec![thing.into()],
        continue_on_error: true,
        run_program: true,
    };
    for (operation, expected) in [
        (Operation::Preview { save_plan: None }, &["replace"][..]),
        (Operation::Up { plan: None }, &["replace"]),
        (Operation::PreviewRefresh, &[]),
        (Operation::Refresh { clear_pending_creates: true }, &[]),
        (Operation::Destroy, &["delete"]),
    ] {
        let (report, verdict) = stack.run(operation, &options).await;
        verdict.unwrap();
        let ops: Vec<_> = report.changes.iter().map(|step| step.op.as_str()).collect();
        assert_eq!(ops, expected, "{operation:?}");
    }
    assert_eq!(ask(&pulumi, &["stack", "history", "--stack=-s"])[0]["message"], "--help 'me'");
}
