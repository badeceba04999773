//! Up, preview, plans, drift and destroy.

use serde_json::json;
use stack_agent::protocol::{MAX_MESSAGE_BYTES, Operation, ProjectInfo, Reason, Source};

use crate::rig::{Rig, UP, assert_contains, from_source, plain, request, script, secret};

const THING: &str = "urn:pulumi:dev::demo::fixture:index:Thing::thing";

#[tokio::test]
async fn a_stack_is_deployed_checked_for_drift_and_destroyed_without_its_source() {
    let mut rig = Rig::start().await;
    let with = |operation| rig.thing(operation, json!({"value": "one"}));
    let created = rig.succeed(&with(UP)).await;
    assert_eq!(rig.read("thing"), "one");
    assert_eq!(created.pulumi_version.as_deref(), Some("3.277.0"));
    assert_eq!((created.counts["create"], created.changes.len()), (2, 2));
    assert_eq!(rig.succeed(&with(Operation::DetectDrift)).await.changed(), 0);

    rig.write("thing", "edited by hand");
    let state = rig.state();
    let drift = rig.succeed(&with(Operation::DetectDrift)).await;
    assert_eq!(drift.changed(), 1);
    assert_eq!(json!(drift.changes), json!([{"op": "update", "urn": THING}]));
    assert_eq!((rig.read("thing").as_str(), rig.state()), ("edited by hand", state));
    rig.succeed(&with(Operation::Refresh)).await;
    assert_contains(&rig.state(), "edited by hand");

    rig.relaunch("another").await;
    let project = created.project.unwrap();
    assert_eq!(project, ProjectInfo { name: "demo".into(), runtime: "yaml".into() });
    let destroy = from_source(Operation::Destroy { remove: true }, Source::Project(project));
    rig.write("thing.fail-delete", "still in use");
    assert_eq!(rig.fail(&destroy, Reason::UpdateFailed).await.message, "still in use");
    rig.remove("thing.fail-delete");
    rig.succeed(&destroy).await;
    assert!(!rig.path("thing").exists());
    assert_eq!(rig.state(), "");
}

#[tokio::test]
async fn only_the_saved_plan_may_run() {
    let rig = Rig::start().await;
    let with = |operation, value| rig.thing(operation, json!({"value": value}));
    let preview = rig.succeed(&with(Operation::Preview { save_plan: true }, "one")).await;
    assert_eq!(preview.changed(), 2);
    assert!(preview.changes.iter().any(|change| change.urn == THING));
    let approved = || Operation::Up { plan: preview.plan.clone() };

    let unknown = with(Operation::Up { plan: Some("../draft".into()) }, "one");
    rig.fail(&unknown, Reason::PlanUnavailable).await;
    let failure = rig.fail(&with(approved(), "two"), Reason::PlanUnavailable).await;
    assert_contains(&failure.message, "another source");
    let mut reconfigured = with(approved(), "one");
    reconfigured.setup.stacks[0].config = vec![plain("extra", "1")];
    rig.fail(&reconfigured, Reason::PlanUnavailable).await;
    assert_eq!(rig.read("thing.calls"), "");

    let mut rotated = with(approved(), "one");
    rotated.setup.secret_env.insert("CLOUD_LOGIN".into(), "rotated".into());
    rig.succeed(&rotated).await;
    assert_eq!(rig.read("thing"), "one");
    assert!(
        rig.take_commands().iter().any(|line| line.starts_with("up") && line.contains("--plan="))
    );
    rig.fail(&rotated, Reason::PlanUnavailable).await;
}

#[tokio::test]
async fn a_plan_outlives_its_agent_and_its_copy_its_workspace_and_it_binds_the_up() {
    let mut rig = Rig::start().await;
    let value = json!({"fn::join": [" ", ["${token}", {"fn::readFile": rig.path("input")}]]});
    let mut up = rig.thing(Operation::Preview { save_plan: true }, json!({"value": value}));
    up.setup.stacks[0].config = vec![secret("token", "hunter22")];
    rig.write("input", "other");
    let other = rig.succeed(&up).await;
    rig.write("input", "planned");
    let preview = rig.succeed(&up).await;
    up.operation = Operation::Up { plan: preview.plan };

    rig.agent.kill().await.unwrap();
    rig.relaunch("agent").await;
    rig.write("input", "changed since");
    assert_contains(&rig.fail(&up, Reason::UpdateFailed).await.message, "violates plan");
    rig.write("input", "planned");

    rig.relaunch("another").await;
    assert_contains(&rig.fail(&up, Reason::PlanUnavailable).await.message, "was lost");
    up.plan_copy = other.plan_copy;
    assert_contains(&rig.fail(&up, Reason::PlanUnavailable).await.message, "was altered");
    assert_eq!(rig.read("thing.calls"), "");
    up.plan_copy = preview.plan_copy;
    rig.succeed(&up).await;
    assert_eq!(rig.read("thing"), "hunter22 planned");
}

#[tokio::test]
async fn a_failure_names_its_resource_bounded_and_redacted() {
    let rig = Rig::start().await;
    rig.write("thing.fail-create", &format!("login hunter22 refused {}", "é".repeat(100_000)));
    let mut up = rig.thing(UP, json!({"logBytes": 2_000_000}));
    up.setup.secret_env.insert("LOGIN".into(), "hunter22".into());
    let failure = rig.fail(&up, Reason::UpdateFailed).await;
    assert_eq!(failure.resource.as_deref(), Some(THING));
    assert!(failure.message.starts_with("login [secret] refused éé"), "{failure}");
    assert!(failure.message.len() <= MAX_MESSAGE_BYTES);
    let log = rig.read("agent/agent.log");
    assert_contains(&log, "error: login [secret] refused");
    assert!(!log.contains("hunter22"));

    let named = json!({"resources": {"hunter22": {"type": "fixture:index:Thing"}}});
    up.setup.source = request(UP, named).setup.source;
    assert!(rig.succeed(&up).await.changes[0].urn.ends_with("Thing::[secret]"));

    let broken = request(UP, json!({"outputs": {"x": "${nowhere}"}}));
    assert_contains(&rig.fail(&broken, Reason::UpdateFailed).await.message, "nowhere");
}

#[tokio::test]
async fn a_missing_stack_is_created_only_when_allowed() {
    let rig = Rig::start().await;
    let mut up = request(UP, json!({}));
    up.setup.stacks[0].create = false;
    assert_contains(&rig.fail(&up, Reason::StackNotFound).await.message, "'dev'");
    up.setup.stacks.clear();
    rig.fail(&up, Reason::StackNotFound).await;
    up.stack.clear();
    rig.fail(&up, Reason::InitializationFailed).await;
    assert_eq!(rig.state(), "");
}

#[tokio::test]
async fn oversize_or_deep_outputs_are_reported_and_do_not_fail_the_run() {
    let rig = Rig::start().await;
    let big = json!({"variables": {"a": "x".repeat(1100)}, "outputs": {"big": vec!["${a}"; 1000]}});
    let outcome = rig.succeed(&request(UP, big)).await;
    assert_eq!(outcome.outputs, None);
    assert_eq!(outcome.warnings, ["the outputs exceed 1048576 bytes"]);

    // The first could be read here but not within an answer, and the second not at all.
    for depth in [125, 140] {
        let wrap = |level| (format!("v{level}"), json!([format!("${{v{}}}", level + 1)]));
        let mut variables: serde_json::Value = (0..depth).map(wrap).collect();
        variables[format!("v{depth}")] = "core".into();
        let deep = json!({"variables": variables, "outputs": {"deep": "${v0}"}});
        let outcome = rig.succeed(&request(UP, deep)).await;
        assert_eq!(outcome.warnings, ["the outputs are nested more than 64 levels deep"]);
    }
}

/// The pinned CLI is not old, so a script stands in.
#[tokio::test]
async fn an_old_cli_is_reported_and_a_failed_install_is_tried_again() {
    let rig = Rig::start().await;
    let old = r#"#!/bin/sh
        case $3 in
        version) echo v3.121.0;;
        install) mkdir "$0.tried" 2>/dev/null && echo 'error: registry down' >&2 && exit 1;;
        esac
        exit 0"#;
    script(&rig.path("bin/pulumi"), old);
    let node = Source::Program("name: demo\nruntime: {name: nodejs}".into());
    let mut prepare = from_source(Operation::Prepare, node);
    assert_eq!(rig.fail(&prepare, Reason::InstallationFailed).await.message, "registry down");
    assert_contains(&rig.succeed(&prepare).await.warnings[0], "use 3.131.0 or later");
    prepare.setup.stacks[0].config = vec![plain("count", 1)];
    assert_contains(&rig.fail(&prepare, Reason::PulumiVersionTooLow).await.message, "3.202.0");

    std::fs::remove_dir(rig.path("bin/pulumi.tried")).unwrap();
    let bare = Source::Project(ProjectInfo { name: "demo".into(), runtime: "nodejs".into() });
    rig.succeed(&from_source(Operation::Prepare, bare)).await;
}
