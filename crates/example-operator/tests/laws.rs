//! The nine laws, on a real API server.
#![cfg(test)]

use std::{fs, process::Command};

use reconcile_testkit::laws::{Accident, External, Law, Subject, Trial};
use reconcile_testkit::{Cluster, parse_yaml};
use serde_json::json;

const PROGRAM: &str = env!("CARGO_BIN_EXE_site-controller");

#[tokio::test]
async fn it_obeys_every_law() {
    let controller = |trial: &Trial| {
        let mut command = Command::new(PROGRAM);
        command.args(["--watch-namespaces", &trial.namespaces(), "--buckets"]);
        command.arg(trial.folder().join("cloud"));
        command
    };
    let site = |edit: usize| {
        let pages = json!({"home": "Welcome", format!("news-{edit:02}"): "Read all about it"});
        let spec = json!({"pages": pages, "tokenSecret": "login"});
        json!({"apiVersion": "example.com/v1", "kind": "Site", "metadata": {"name": "shop"}, "spec": spec})
    };
    let outage = |trial: &Trial, down: bool| {
        let [up, away] = ["cloud", "away"].map(|name| trial.folder().join(name));
        if down { fs::rename(up, away) } else { fs::rename(away, up) }.unwrap();
    };
    let crds = String::from_utf8(Command::new(PROGRAM).arg("crds").output().unwrap().stdout);
    let (crd, cluster) = (parse_yaml(&crds.unwrap()).remove(0), Cluster::start().await);
    cluster.install_crd(crd).await;
    // Or its garbage collector needs half a minute to notice the new kind.
    cluster.restart_controller_manager();
    let delete = json!({"metadata": {"annotations": {"fixpoint.dev/deletion-policy": "Delete"}}});
    let subject = Subject::new(controller, site)
        .secret("login", "token")
        .external(External::files("cloud").unreachable(outage).outage_says("the cloud is down"))
        .typo(|site| site["spec"]["pages"] = json!({"Home": "Welcome"}), "shop-Home")
        .may_stop(Accident::RESTORES, "is a restore or a copy", Some(delete))
        .concurrent(8);
    subject.assert(&cluster, Law::ALL).await;
}
