//! A plan that an earlier release saved still runs.

#[path = "../../../../e2e/releases/read.rs"]
mod read;

use serde_json::json;
use stack_agent::protocol::{Operation, Reason, Source};

use crate::rig::{Rig, assert_contains, from_source, outputs, plain};

#[tokio::test]
async fn a_saved_plan_runs_with_its_own_program_and_config_only() {
    for release in read::releases() {
        let (rig, stack) = (Rig::start().await, release.one("Stack", "held"));
        let mut project = release.one("Program", "app")["program"].take();
        (project["name"], project["runtime"]) = ("app".into(), "yaml".into());
        let plan = stack["status"]["plan"]["savedAs"].as_str().map(Into::into);
        let mut up = from_source(Operation::Up { plan }, Source::Program(format!("{project:#}\n")));
        up.plan_copy =
            release.one("Secret", "held-plan-")["data"]["plan.v1"].as_str().map(Into::into);
        (up.stack, up.setup.stacks[0].name) = ("held".into(), "held".into());

        up.setup.stacks[0].config = vec![plain("greeting", "another")];
        assert_contains(
            &rig.fail(&up, Reason::PlanUnavailable).await.message,
            "another stack or config",
        );
        up.setup.stacks[0].config = vec![plain("greeting", "approved")];
        assert_eq!(outputs(rig.succeed(&up).await), json!({"value": "approved"}));
    }
}
