//! Killed at any point, the controller neither doubles a resource nor loses one silently.

use std::process::Command;

use serde_json::json;

use crate::world::{API, EXTERNAL_NAME, PENDING, RESOURCE, World, id, object, resource};

#[tokio::test]
async fn the_controller_may_die_during_any_call_of_a_create_or_a_replacement() {
    let mut world = World::start().await;
    let steps = [
        ("check", false),
        ("create", true),
        ("diff", false),
        ("create", false),
        ("create", true),
        ("delete", false),
        ("delete", true),
    ];
    for (round, (call, after)) in steps.into_iter().enumerate() {
        let hold = format!("all.hold-{}{call}", if after { "after-" } else { "" });
        let (calls, objects) = (world.cloud.count(call), world.cloud.ids().len());
        world.cloud.steer(&hold, "");
        // The first two rounds create, and the others replace.
        let name = if round == 0 { "first" } else { "second" };
        world
            .apply(resource(
                "Item",
                name,
                json!({"protect": false, "properties": {"key": round.to_string()}}),
            ))
            .await;
        world.cloud.wait_for(call, calls + 1).await;
        if after {
            world.cloud.wait_for_objects(objects + usize::from(call == "create")).await;
        }
        world.controller.kill();
        world.cloud.release(&hold);
        world.restart().await;
        let settled = world.synced(name).await;
        assert_eq!(world.cloud.ids().len(), (round + 1).min(2), "{hold}");
        assert_eq!(world.cloud.object(id(&settled))["key"], round.to_string());
        assert_eq!(
            (world.cloud.count("create"), world.cloud.count("delete")),
            (round + 1, round.saturating_sub(1)),
            "{hold}"
        );
    }
}

/// An admission policy refuses every write after the first few, which is all that a crash looks
/// like from the cluster. The controller is then killed before it is let through again.
#[tokio::test]
async fn the_controller_may_die_before_any_write_of_a_create() {
    let mut world = World::alone(&[]).await;
    let refusals = [
        format!("'{PENDING}' in object.metadata.?annotations.orValue({{}})"),
        "request.kind.kind == 'Secret' && request.operation == 'UPDATE'".to_owned(),
        format!("'{EXTERNAL_NAME}' in object.metadata.?annotations.orValue({{}})"),
        "request.?subResource.orValue('') == 'status'".to_owned(),
    ];
    let api = "admissionregistration.k8s.io/v1";
    let binding = json!({"policyName": "crash", "validationActions": ["Deny"]});
    world.cluster.apply(json!({"apiVersion": api, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": "crash"}, "spec": binding})).await;
    for (round, refusal) in refusals.iter().enumerate() {
        let (name, probe) = (format!("r{round}"), format!("probe-{round}"));
        let rule = json!({"apiGroups": ["", "do.pulumi.com"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": ["secrets", "doresources", "doresources/status", "dousages"]});
        let expression = format!("object.metadata.name != '{probe}' && !({refusal})");
        let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression, "message": format!("crash {round}")}]});
        world.cluster.apply(json!({"apiVersion": api, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": "crash"}, "spec": spec})).await;
        let usage = object("DoUsage", &probe, &json!({"of": {"name": "nothing"}}));
        wait_until_refused(&world, &usage, true).await;
        world.apply(resource("Item", &name, json!({}))).await;
        world.controller.wait_for_log(&format!("crash {round}")).await;
        world.controller.kill();
        world.cluster.delete(api, "ValidatingAdmissionPolicy", "crash").await;
        wait_until_refused(&world, &usage, false).await;
        world.restart().await;
        let made = world.synced(&name).await;
        assert_eq!(made["metadata"]["annotations"][EXTERNAL_NAME], id(&made));
        assert_eq!(
            (world.cloud.count("create"), world.cloud.ids().len()),
            (round + 1, round + 1),
            "{refusal}"
        );
    }
}

async fn wait_until_refused(world: &World, probe: &serde_json::Value, refused: bool) {
    reconcile_testkit::eventually("the policy to take effect", || async {
        let answer = world.try_apply(probe.clone()).await;
        if answer.is_err() == refused { Ok(()) } else { Err(format!("{answer:?}")) }
    })
    .await;
}

#[tokio::test]
async fn a_create_with_no_known_outcome_stops_until_a_person_answers() {
    let mut world = World::start().await;
    world.cloud.steer("made.crash-after-create", "");
    world.apply(resource("Item", "made", json!({"properties": {"name": "made"}}))).await;
    world.reason("made", "Synced", "CreatePending").await;
    world.cloud.steer("unmade.crash-create", "");
    world.apply(resource("Item", "unmade", json!({"properties": {"name": "unmade"}}))).await;
    world.reason("unmade", "Synced", "CreatePending").await;
    world.assert_quiet_restart().await;
    let [leaked] = &world.cloud.ids()[..] else { panic!("{:?}", world.cloud.ids()) };

    world.annotate("unmade", PENDING, json!(null)).await;
    let remade = world.synced("unmade").await;
    world.delete(API, RESOURCE, "made").await;
    world.reason("made", "Synced", "CreatePending").await;
    world.annotate("made", EXTERNAL_NAME, leaked.as_str()).await;
    world.wait_until_gone(API, RESOURCE, "made").await;
    assert_eq!(world.cloud.ids(), [id(&remade)]);
}

#[tokio::test]
async fn a_create_that_the_provider_calls_cut_short_is_not_repeated() {
    let world = World::start().await;
    world.cloud.steer("all.abort-after-create", "");
    world.apply(resource("Item", "a", json!({}))).await;
    world.reason("a", "Synced", "CreatePending").await;
    assert_eq!(world.cloud.mutations(), ["create"]);
}

#[tokio::test]
async fn the_runner_may_die_during_any_call_of_a_replacement() {
    let world = World::start().await;
    let spec = |key: &str| json!({"protect": false, "properties": {"key": key}});
    let mut old = world.provision(resource("Item", "a", spec("first"))).await;
    for step in ["diff", "create", "after-create", "delete", "after-delete"] {
        let (call, hold) = (step.trim_start_matches("after-"), format!("all.hold-{step}"));
        let calls = world.cloud.count(call);
        world.cloud.steer(&hold, "");
        world.apply(resource("Item", "a", spec(step))).await;
        world.cloud.wait_for(call, calls + 1).await;
        if call != step {
            world.cloud.wait_for_objects(1 + usize::from(call == "create")).await;
        }
        kill_runner(&world, &world.cloud.of(call)[calls]["pid"].to_string()).await;
        world.cloud.release(&hold);
        if call == "create" {
            world.reason("a", "Synced", "CreatePending").await;
            let made = world.cloud.ids().into_iter().find(|other| other != id(&old));
            assert_eq!(made.is_some(), step == "after-create");
            world.annotate("a", if made.is_some() { EXTERNAL_NAME } else { PENDING }, made).await;
        }
        old = world.synced("a").await;
        assert_eq!(world.cloud.ids(), [id(&old)], "{step}");
        assert_eq!(world.cloud.object(id(&old))["key"], step);
    }
}

/// Kills the plugin's ancestor that our own controller started, and waits for the plugin to end.
async fn kill_runner(world: &World, plugin: &str) {
    let field = |pid: &str, name: &str| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        Some(status.lines().find_map(|line| line.strip_prefix(name))?.trim().to_owned())
    };
    let mut ancestors = std::iter::successors(Some(plugin.to_owned()), |pid| field(pid, "PPid:"));
    let runner =
        ancestors.find(|pid| field(pid, "PPid:") == Some(world.controller.id().to_string()));
    let kill = Command::new("sh").args(["-c", "kill -9 $0", &runner.unwrap()]).status();
    assert!(kill.unwrap().success());
    reconcile_testkit::eventually("the plugin to end with its runner", || async {
        field(plugin, "State:").filter(|state| !state.starts_with('Z')).map_or(Ok(()), Err)
    })
    .await;
}

#[tokio::test]
async fn a_hung_provider_holds_up_only_its_own_resources() {
    let world =
        World::with(&["--max-concurrent-reconciles=3", "--max-concurrent-per-provider=2"]).await;
    world.cloud.steer("all.hold-create", "");
    for at in 0..6 {
        world.apply(resource("Item", &format!("stuck-{at}"), json!({}))).await;
    }
    world.cloud.wait_for("create", 2).await;
    world.provision(object(RESOURCE, "free", &json!({"type": "fixture:index:Item"}))).await;
    assert_eq!(world.events("ProviderNotPinned").await.len(), 1);
    world.cloud.release("all.hold-create");
    world.cloud.wait_for_objects(6).await;
}
