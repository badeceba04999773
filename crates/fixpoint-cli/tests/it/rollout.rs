//! `fixpoint graph rollout`, and the promise of `Progressive`.

use std::{collections::BTreeSet, time::Duration};

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::fleet::{Fleet, definition, instance, resource};

const INSTANCES: usize = 100;
const MAX_UNAVAILABLE: usize = 7;

fn app(text: &str) -> Value {
    let mut page = resource("page", "ConfigMap", "page", &json!({"text": text}));
    page["readyWhen"] = json!(["${page.data.text != 'bad'}"]);
    let rollout = json!({"strategy": "Progressive", "maxUnavailable": MAX_UNAVAILABLE, "progressDeadlineSeconds": 600});
    definition(json!({"rollout": rollout, "schema": {}, "resources": [page]}))
}

async fn pages_with(fleet: &Fleet, text: &str) -> usize {
    fleet.list("v1", "ConfigMap").await.iter().filter(|it| it["data"]["text"] == text).count()
}

#[tokio::test]
async fn a_bad_revision_reaches_only_a_few_of_a_hundred_despite_kills_and_undo_restores_them() {
    let mut fleet = Fleet::start().await;
    fleet.define(&app("good"), "Complete").await;
    let names: Vec<String> = (0..INSTANCES).map(|number| format!("app-{number:03}")).collect();
    let add = async |name: &String| {
        fleet.apply(instance(name, &json!({}))).await;
        fleet.judged(name).await;
    };
    stream::iter(&names).for_each_concurrent(8, add).await;
    let (audit, rollout) = (fleet.cluster.audit(), |fleet: &Fleet, words: &str| {
        fleet.run(&format!("rollout {words}"), &Value::Null)
    });
    let mark = audit.settle(&fleet.user).await;

    // It also adds fields, which an undo must get past.
    let mut bad = app("bad");
    bad["spec"]["schema"]["spec"] = json!({"added": "string"});
    bad["spec"]["schema"]["status"] = json!({"text": "${page.data.text}"});
    bad["spec"]["rollout"]["progressDeadlineSeconds"] = 2.into();
    fleet.apply(bad).await;
    let mut random = fastrand::Rng::with_seed(21);
    for _ in 0..6 {
        tokio::time::sleep(Duration::from_millis(random.u64(0..400))).await;
        fleet.controller.restart();
        fleet.controller.wait_until_ready().await;
    }
    let halted = rollout(&fleet, "status app").exits(1);
    assert!(halted.out.contains("Halted: revision 2"), "{halted:?}");
    audit.settle(&fleet.user).await;
    assert_eq!(pages_with(&fleet, "bad").await, MAX_UNAVAILABLE);

    let lenient = json!({"spec": {"rollout": {"progressDeadlineSeconds": 600}}});
    fleet.patch(crate::fleet::KRO, "ResourceGraphDefinition", "app", lenient).await;
    rollout(&fleet, "pause rgd/app").exits(0);
    rollout(&fleet, "undo app").exits(0).says("the fields of instances stay").says("is paused");
    fleet.rollout_is("Paused").await;
    rollout(&fleet, "status app --watch=false").exits(3);
    rollout(&fleet, "undo app").exits(2).says("already goes back to 1");
    assert_eq!(pages_with(&fleet, "bad").await, MAX_UNAVAILABLE);
    rollout(&fleet, "resume app").exits(0);
    assert!(
        rollout(&fleet, "status app --timeout 5m")
            .exits(0)
            .out
            .ends_with("revision 3 has been rolled out\n")
    );
    assert_eq!(pages_with(&fleet, "good").await, INSTANCES);

    let quiet = audit.settle(&fleet.user).await;
    let writes = audit
        .since(mark)
        .await
        .mutating()
        .matching(|it| it.resource == "configmaps" && it.user == fleet.user);
    assert_eq!(writes.iter().map(|it| &it.name).collect::<BTreeSet<_>>().len(), MAX_UNAVAILABLE);
    fleet.controller.restart();
    fleet.controller.wait_until_ready().await;
    audit.settle(&fleet.user).await;
    audit.assert_quiet(quiet, &fleet.user).await;

    let history = rollout(&fleet, "history app").exits(0).out;
    let last: Vec<&str> = history.lines().last().unwrap().split_whitespace().collect();
    assert_eq!([last[0], last[2]], ["3", "100"], "{history}");
    rollout(&fleet, "undo app --to-revision 9").exits(2).says("these do: 1, 2, 3");
    rollout(&fleet, "status ap").exits(2).says("does not exist");
}
