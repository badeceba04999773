//! The testkit's law checks. `explore` has law 7, and law 5 needs children, which authproxy does not make.

use std::{process::Command, sync::Mutex};

use reconcile_testkit::laws::{Accident, Law, Subject, Trial};
use serde_json::{Value, json};

use crate::{
    objects::*,
    rig::{PROGRAM, Rig, unregistered},
};

#[tokio::test]
async fn an_auth_proxy_workload_obeys_the_laws() {
    let rig = Rig::new().await;
    // So that its garbage collector knows our kind.
    rig.restart_controller_manager();
    // As with the chart's two replicas, admission goes on while the one that reconciles is down.
    let _admitter = rig.start(&["--watch-label-selector=matches-nothing"]).await;
    let ports = Mutex::default();
    let controller = move |trial: &Trial| {
        let mut command = Command::new(PROGRAM);
        command.args(["--watch-namespaces", &trial.namespaces()]);
        unregistered(command, trial.folder(), &ports)
    };
    let manifest = |edit: usize| {
        let identity = json!({"credentialsSecret": {"name": "key", "key": "json"}});
        let spec = json!({
            "instances": [{"connectionString": format!("p:r:db-{edit:02}"), "portEnvName": "DB_PORT"}],
            "authProxyContainer": {"authentication": identity},
        });
        proxy_for("StatefulSet", &spec)
    };
    // An earlier proxy's stamp makes the first rollout certain, even if the pod is born with the new one.
    let mut app = rolling("StatefulSet");
    app["spec"]["template"]["metadata"]["annotations"] =
        json!({STAMP: format!("1-deleted-2026-01-01T00:00:00Z,{IMAGE}")});
    let effects = |given: &Value| {
        let stamp = template_stamp(given);
        let has_proxy = !stamp.is_empty() && !stamp.contains("-deleted-");
        Vec::from_iter(has_proxy.then(|| format!("the proxy of {}", name(given))))
    };
    let subject = Subject::new(controller, manifest)
        .given(app)
        .secret("key", "json")
        .effects(effects)
        .typo(
            |db| db["spec"]["instances"][0]["connectionString"] = json!("p:r"),
            "connectionString",
        )
        .typo(|db| db["spec"]["workloadSelector"]["name"] = json!("ap"), "workloadSelector")
        .may_stop(&[Accident::CopyRenamed], "DB_PORT", None)
        .edits(8)
        .concurrent(8);
    let applies = |law: &Law| !matches!(law, Law::ForgetsWhatIsGone | Law::CrashAnywhere);
    let laws: Vec<_> = Law::ALL.iter().copied().filter(applies).collect();
    subject.assert(&rig, laws).await;
}
