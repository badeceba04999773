//! Config and the environment.

use std::fs;

use serde_json::json;
use stack_agent::protocol::{ConfigItem, ConfigValue, Operation, Reason, Source};

use crate::rig::{Rig, UP, assert_contains, from_source, outputs, plain, request, secret};

#[tokio::test]
async fn secrets_stay_off_command_lines_and_a_warm_workspace_redoes_only_what_changed() {
    let mut rig = Rig::start().await;
    let program = json!({
        "config": {"token": {"type": "string", "secret": true}, "size": {"type": "string", "default": "none"}},
        "outputs": {"nested": {"token": "${token}"}, "size": "${size}"},
    });
    let token = "--hunter22\r\n\n";
    let mut up = request(UP, program);
    up.setup.stacks[0].config = vec![secret("token", token), plain("size", "small")];
    let outcome = rig.succeed(&up).await;
    let marks: Vec<_> = outcome.outputs.iter().flatten().map(|(_, output)| output.secret).collect();
    assert_eq!(marks, [true, false]);
    assert!(!format!("{up:?}{outcome:?}").contains("hunter22"));
    assert_eq!(outputs(outcome), json!({"nested": {"token": token}, "size": "small"}));
    let commands = rig.take_commands().join("\n");
    assert_contains(&commands, "--secret -- token");
    for place in [commands, rig.read("agent/agent.log"), rig.state()] {
        assert!(!place.contains("hunter22"), "{place}");
    }

    let large = "--yes, \"a=b\" $(c) 007";
    up.setup.stacks[0].config[1] = plain("size", large);
    // The second run finds the value where the first has left it.
    for _ in 0..2 {
        let outputs = rig.succeed(&up).await.outputs.unwrap();
        assert_eq!((&outputs["size"].value, outputs["size"].secret), (&json!(large), false));
        assert!(outputs["nested"].secret);
        assert_eq!(rig.take_verbs(), ["up", "stack output"]);
    }

    up.setup.stacks[0].config.pop();
    assert_eq!(outputs(rig.succeed(&up).await)["size"], "none");

    let salt = |state: String| state.split("\"salt\"").nth(1).unwrap()[..40].to_owned();
    let before = salt(rig.state());
    rig.relaunch("another").await;
    assert_eq!(outputs(rig.succeed(&up).await)["nested"]["token"], token);
    assert_eq!(salt(rig.state()), before, "a new workspace must keep the stack's encryption");
}

#[tokio::test]
async fn preparing_leaves_a_simple_edit_to_whichever_run_comes_next() {
    let rig = Rig::start().await;
    let program = json!({"config": {"size": {"type": "string"}}, "outputs": {"size": "${size}"}});
    let run = async |operation, size| {
        let mut run = request(operation, program.clone());
        run.setup.stacks[0].config = vec![plain("size", size)];
        (rig.succeed(&run).await, rig.take_verbs())
    };
    run(UP, "small").await;
    assert!(run(Operation::Prepare, "large").await.1.is_empty());
    let (outcome, verbs) = run(UP, "large").await;
    assert_eq!(verbs, ["up", "stack output"]);
    assert_eq!(outputs(outcome)["size"], "large");

    run(Operation::Prepare, "huge").await;
    let (_, mut verbs) = run(Operation::Preview { save_plan: false }, "huge").await;
    // These two read the secrets to mask, at the same time.
    verbs[1..3].sort();
    assert_eq!(verbs, ["config set-all", "config", "stack export", "preview"]);
    assert_eq!(outputs(run(UP, "huge").await.0)["size"], "huge");
}

#[tokio::test]
async fn an_edit_is_not_lost_when_the_up_that_should_set_it_fails_first() {
    let rig = Rig::start().await;
    let program = json!({"config": {"size": {"type": "string"}}, "outputs": {"size": "${size}"}});
    let mut up = request(UP, program);
    up.setup.stacks[0].config = vec![plain("size", "small")];
    rig.succeed(&up).await;

    up.setup.stacks[0].config = vec![plain("size", "007")];
    let (file, state) = ("backend/.pulumi/stacks/demo/dev.json", rig.state());
    rig.write(file, "damaged");
    rig.fail(&up, Reason::UpdateFailed).await;
    rig.write(file, &state);
    assert_eq!(outputs(rig.succeed(&up).await)["size"], "007");

    up.setup.stacks[0].config = vec![plain("size", "008")];
    assert_eq!(outputs(rig.succeed(&up).await)["size"], "008");
}

#[tokio::test]
async fn values_come_from_files_variables_and_the_projects_own_settings() {
    let rig = Rig::start().await;
    let settings = "\u{feff}# Mine\r\nconfig:\r\n  demo:own: kept\r\n  demo:file: lost\r\n";
    let project = "\u{feff}name: demo\r\nruntime: yaml\r\nstackConfigDir: stacks\r\n\
        outputs:\r\n  all: [\"${own}\", \"${file}\", \"${variable}\"]\r\n";
    fs::create_dir_all(rig.path("my project/stacks")).unwrap();
    rig.write("my project/Pulumi.yaml", project);
    let mut up = from_source(Operation::Prepare, Source::Local(rig.path("my project")));
    rig.succeed(&up).await;
    assert!(!rig.path("my project/stacks/Pulumi.dev.yaml").exists());
    rig.write("my project/stacks/Pulumi.dev.yaml", settings);

    let from = |key, value| ConfigItem { value, ..plain(key, "") };
    up.operation = UP;
    up.setup.stacks[0].config = vec![
        from("file", ConfigValue::File { path: rig.path("value"), json: true }),
        from("variable", ConfigValue::Env { name: "REGION".into(), json: false }),
    ];
    let message = || async { rig.fail(&up, Reason::InitializationFailed).await.message };
    assert_contains(&message().await, "config key \"file\": cannot read");
    rig.write("value", "hunter22");
    assert_contains(&message().await, "not JSON");
    rig.write("value", "\u{feff}[\"a\"]\r\n");
    assert_contains(&message().await, "REGION is not set");

    up.setup.env.insert("REGION".into(), "north".into());
    assert_eq!(outputs(rig.succeed(&up).await)["all"], json!(["kept", ["a"], "north"]));
    assert_eq!(rig.read("my project/stacks/Pulumi.dev.yaml"), settings);
}

#[tokio::test]
async fn a_source_without_a_project_is_named() {
    let rig = Rig::start().await;
    let with = |source| from_source(UP, source);
    let missing = rig.fail(&with(Source::Local(rig.path("gone"))), Reason::SourceUnavailable).await;
    assert_contains(&missing.message, "gone");
    let empty = rig.fail(&with(Source::Local(rig.path("bin"))), Reason::SourceInvalid).await;
    assert_contains(&empty.message, "no Pulumi.yaml");
    let nameless = with(Source::Program("runtime: yaml".into()));
    assert_contains(&rig.fail(&nameless, Reason::SourceInvalid).await.message, "name");
}

#[tokio::test]
async fn the_cli_finds_the_config_of_a_fetched_project_by_itself() {
    let rig = Rig::start().await;
    let mut up = request(UP, json!({"outputs": {"size": "${size}"}}));
    up.setup.stacks[0].config = vec![plain("size", "small")];
    assert_eq!(outputs(rig.succeed(&up).await)["size"], "small");
    assert!(!rig.take_commands().concat().contains("--config-file"));
    assert!(!rig.path("agent/source/Pulumi.dev.yaml").exists());
}
