//! What an approver sees, and `fixpoint stack plan` and `approve`.

use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use crate::{
    approval::next_plan,
    command::{Approver, answer},
    rig::{AUTO, Rig, V1, secret_ref},
};

const THING: &str = "fixture:index:Thing";

#[tokio::test]
async fn the_plan_that_was_shown_is_the_one_that_is_approved() {
    let rig = Rig::start().await;
    let approver = Approver::of(&rig).await;
    rig.deploy("one", json!({})).await;
    assert!(approver.run("plan dev", 1).await.err.contains("the stack is up to date"));
    assert!(approver.run("plan other", 2).await.err.contains("there is no Stack other"));

    let program = |key: &str| {
        let mut program = rig.thing("two\u{1b}[2J");
        program["resources"]["thing"]["properties"]["key"] = key.into();
        for number in 0..25 {
            let properties = json!({"value": format!("extra-{number}")});
            program["resources"][format!("e{number}")] =
                json!({"type": THING, "properties": properties});
        }
        program
    };
    rig.stack("dev", json!({"requireApproval": true, "suspend": true})).await;
    rig.says("dev", "Ready", "Suspended", "").await;
    rig.program(program("first")).await;
    rig.wait_for(V1, "Program", "app", |it| it["status"]["observedGeneration"] == 2).await;
    rig.stack("dev", json!({"requireApproval": true})).await;
    let first = next_plan(&rig, "").await;
    let diff = rig.until(|_| true).await["status"]["plan"]["diff"].clone();
    assert_eq!((diff["properties"].as_array().unwrap().len(), &diff["total"]), (20, &json!(27)));
    let urn = format!("urn:pulumi:dev::app::{THING}::thing");
    let forcing =
        json!({"resource": urn, "path": "key", "new": "\"first\"", "forcesReplacement": true});
    assert_eq!(diff["properties"][0], forcing);

    let shown = approver.run("plan dev", 0).await;
    let replaced = format!(
        "replace {urn}\n    + key: \"first\"  (forces replacement)\n    ~ value: \"one\" => \"two\\u001b[2J\"\n"
    );
    assert!(
        shown.out.contains(&replaced) && shown.out.matches("extra-").count() == 25,
        "{shown:?}"
    );
    assert!(shown.err.contains(&format!("--plan {first}")), "{shown:?}");
    assert!(approver.run("approve dev", 1).await.err.contains("was not approved"));

    // The plan changes while the question is open.
    let mut asking = approver.spawn("approve dev");
    asking.stderr.as_mut().unwrap().read_u8().await.unwrap();
    rig.program(program("second")).await;
    let second = next_plan(&rig, &first).await;
    let late = answer(asking, "yes\n").await;
    assert!(late.code == 1 && late.err.contains("is not the plan that waits"), "{late:?}");
    approver.run(&format!("approve dev --plan {first}"), 1).await;
    let stack = rig.until(|_| true).await;
    assert!(stack["metadata"]["annotations"].is_null() && rig.read("thing") == "one");

    let name = stack["status"]["plan"]["diff"]["configMap"].as_str().unwrap();
    rig.delete("v1", "ConfigMap", name).await;
    let forged = json!({"diff.v1.gz": "aGFybWxlc3M="});
    rig.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "binaryData": forged})).await;
    let agreed = answer(approver.spawn("approve dev"), "y\r\n").await;
    assert!(
        agreed.err.contains("was altered") && agreed.out.contains("key: [unset] => \"second\"")
    );
    assert!(agreed.code == 0 && agreed.out.ends_with(&format!("approved {second}\n")));
    assert!(approver.run("logs dev --follow", 0).await.out.contains("Updating (dev)"));
    assert_eq!(rig.read("thing"), "two\u{1b}[2J");
}

/// The secrets come from config, from the environment, and from the program by way of the state.
#[tokio::test]
async fn no_plan_log_diff_or_status_has_a_secret() {
    let rig = Rig::start().await;
    let approver = Approver::of(&rig).await;
    let program = |size: &str| {
        let thing = |value: Value| json!({"type": THING, "properties": {"value": value}});
        let mut program = rig.thing("${password}");
        program["configuration"] = json!({"password": {"type": "String", "secret": true}});
        program["resources"]["own"] = thing(json!({"fn::secret": "state-canary"}));
        program["resources"]["size"] = thing(size.into());
        program
    };
    let deploy = async |plan: &str| approver.run(&format!("approve dev --plan {plan}"), 0).await;
    rig.secret("db", json!({"password": "first-canary", "token": "env-canary"})).await;
    rig.program(program("small")).await;
    let spec = json!({
        "requireApproval": true, "retryLimit": 0,
        "secretsRef": {"password": secret_ref("db", "password")}, "envRefs": {"API": secret_ref("db", "token")},
    });
    rig.stack("dev", spec).await;
    let first = next_plan(&rig, "").await;
    let mut seen = vec![approver.run("plan dev", 0).await];
    assert!(seen[0].out.contains("+ value: [secret]"), "{seen:?}");
    deploy(&first).await;
    rig.ready_after(2).await;

    rig.secret("db", json!({"password": "second-canary", "token": "env-canary"})).await;
    let second = next_plan(&rig, &first).await;
    seen.push(approver.run("plan dev", 0).await);
    assert!(seen[1].out.contains("~ value: [secret] => [secret]"), "{seen:?}");
    rig.program(program("env-canary and state-canary")).await;
    let third = next_plan(&rig, &second).await;
    seen.push(approver.run("plan dev", 0).await);
    assert!(seen[2].out.contains(r#"[secret] => "[secret] and [secret]""#), "{seen:?}");
    let mut objects = vec![rig.until(|_| true).await];

    rig.write("thing.fail-update", "first-canary second-canary env-canary state-canary\u{1b}[2J");
    deploy(&third).await;
    objects.push(rig.says("dev", "Stalled", "UpdateFailed", "[secret] [secret]\\u{1b}[2J").await);
    seen.push(approver.run("logs dev", 0).await);
    assert!(seen[3].out.contains("[secret] [secret] [secret] [secret]\\u{1b}[2J"), "{seen:?}");
    for (version, kind) in
        [(AUTO, "Update"), (AUTO, "Workspace"), ("v1", "ConfigMap"), ("v1", "Event")]
    {
        objects.extend(rig.list(version, kind).await);
    }
    let agent = std::fs::read_to_string(rig.folder("dev").join(stack_agent::LOG_FILE)).unwrap();
    let all = format!("{seen:?}\n{}\n{agent}\n{}", json!(objects), rig.controller.log());
    let leak =
        all.find("-canary").map(|at| &all[all.floor_char_boundary(at.saturating_sub(300))..at]);
    assert_eq!(leak, None);
}
