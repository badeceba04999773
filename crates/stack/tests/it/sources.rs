//! Git repositories and Flux artifacts, served on loopback.

use axum::{Router, routing::get};
use flate2::{Compression, write::GzEncoder};
use pulumi_testkit::Pulumi;
use reconcile_testkit::crd;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    git_servers::{Repository, generate_key},
    rig::{Rig, cluster, count, last, secret_ref, serve, with},
};

fn project(value: &str) -> String {
    json!({"name": "app", "runtime": "yaml", "outputs": {"value": value}}).to_string()
}

#[tokio::test]
async fn a_branch_is_followed_over_http_and_a_bad_credential_heals() {
    let rig = Rig::start().await;
    let repository = Repository::create(rig.path("repository"));
    let first = repository.commit("app");
    let url = repository.over_http(&["git:right", "git:rotated"], true).await;
    rig.secret("git", json!({"token": "wrong"})).await;
    let auth = json!({"accessToken": secret_ref("git", "token")});
    let spec =
        |branch| json!({"projectRepo": url, "branch": branch, "repoDir": "app", "gitAuth": auth});
    rig.stack("dev", spec("--upload-pack=x")).await;
    rig.says("dev", "Stalled", "SpecInvalid", "Authentication failed").await;
    rig.secret("git", json!({"token": "right"})).await;
    rig.says("dev", "Stalled", "SourceUnavailable", "has no branch or tag").await;
    rig.stack("dev", spec("main")).await;
    assert_eq!(last(&rig.ready_after(1).await)["lastSuccessfulCommit"], first);

    let mark = rig.settle().await;
    rig.secret("git", json!({"token": "rotated"})).await;
    rig.assert_quiet_since(mark).await;

    // Nothing but the poll's timer tells of this.
    rig.write("repository/app/Pulumi.yaml", &project("second"));
    repository.git(&["commit", "--all", "--message=second"]);
    let stack = rig.ready_after(2).await;
    assert_eq!(last(&stack)["lastSuccessfulCommit"], repository.git(&["rev-parse", "HEAD"]));
    assert_eq!((count(&stack), &stack["status"]["outputs"]["value"]), (2, &json!("second")));
    assert_eq!(last(&stack)["changedInputs"], json!(["revision"]));
}

#[tokio::test]
async fn a_checkout_beyond_the_limit_is_named() {
    let flags = ["--git-max-size-bytes=10000"];
    let rig = Rig::with(cluster().await, Pulumi::install(), &flags).await;
    let repository = Repository::create(rig.path("repository"));
    let commit = repository.commit("app");
    let url = repository.over_http(&["git:token"], true).await;
    rig.secret("git", json!({"accessToken": "token"})).await;
    rig.stack("dev", json!({"projectRepo": url, "commit": commit, "gitAuthSecret": "git"})).await;
    rig.says("dev", "Stalled", "SourceUnavailable", "exceeds its limit of 10000 bytes").await;
}

#[tokio::test]
async fn a_commit_is_deployed_over_ssh() {
    let rig = Rig::start().await;
    let repository = Repository::create(rig.path("repository"));
    let pinned = repository.commit("app");
    repository.commit("later");
    let key = generate_key(&rig.path("key"), "");
    let (url, known_hosts) = repository.over_ssh(&rig.path("key.pub")).await;
    rig.secret("git", json!({"sshPrivateKey": key, "known_hosts": known_hosts})).await;
    rig.stack("dev", json!({"projectRepo": url, "commit": pinned, "repoDir": "app", "shallow": true, "gitAuthSecret": "git"})).await;
    assert_eq!(rig.ready_after(1).await["status"]["projectInfo"]["name"], "app");
}

/// Serves an archive of one file, and returns its description.
async fn artifact(revision: &str, file: &str, content: &str) -> Value {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..file.len()].copy_from_slice(file.as_bytes());
    header.set_size(content.len() as u64);
    header.set_mode(0o644);
    header.set_cksum();
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    archive.append(&header, content.as_bytes()).unwrap();
    let bytes = archive.into_inner().unwrap().finish().unwrap();
    let digest = format!("sha256:{}", hex::encode(Sha256::digest(&bytes)));
    let url = serve(Router::new().fallback(get(|| async { bytes }))).await + "/latest.tar.gz";
    json!({"revision": revision, "url": url, "digest": digest})
}

#[tokio::test]
async fn a_flux_source_runs_once_for_each_revision_and_a_bad_artifact_is_named() {
    const FLUX: &str = "source.toolkit.fluxcd.io/v1";
    let rig =
        Rig::with(cluster().await, Pulumi::install(), &["--flux-max-untar-size-bytes=10000"]).await;
    rig.cluster.install_crd(crd("source.toolkit.fluxcd.io", "Bucket")).await;
    rig.stack("dev", json!({"fluxSource": {"sourceRef": {"apiVersion": FLUX, "kind": "Bucket", "name": "b"}, "dir": "app"}})).await;
    rig.says("dev", "Stalled", "SourceUnavailable", r#"Bucket "b" does not exist"#).await;
    rig.create(json!({"apiVersion": FLUX, "kind": "Bucket", "metadata": {"name": "b"}})).await;
    rig.says("dev", "Stalled", "SourceUnavailable", "has no artifact").await;

    let publish = async |artifact: Value| {
        drop(rig.patch_status(FLUX, "Bucket", "b", json!({"artifact": artifact})).await);
    };
    let mut tampered = artifact("r1", "app/Pulumi.yaml", &project("one")).await;
    tampered["digest"] = format!("sha256:{}", "0".repeat(64)).into();
    let cases = [
        (tampered, "DigestMismatch"),
        (artifact("r2", "../escaped", "x").await, "SourceInvalid"),
        (artifact("r3", "app/big", &"x".repeat(20_000)).await, "SourceTooLarge"),
    ];
    for (artifact, cause) in cases {
        publish(artifact).await;
        rig.says("dev", "Stalled", "SourceUnavailable", cause).await;
    }
    for (run, value) in [(1, "one"), (2, "two")] {
        publish(artifact(value, "app/Pulumi.yaml", &project(value)).await).await;
        assert_eq!(rig.ready_after(run).await["status"]["outputs"]["value"], value);
    }
    let mark = rig.settle().await;
    publish(artifact("two", "app/Pulumi.yaml", &project("rebuilt")).await).await;
    rig.assert_quiet_since(mark).await;
}

#[tokio::test]
async fn a_program_that_is_replaced_runs_although_its_generation_is_the_same() {
    let rig = Rig::start().await;
    rig.deploy("one", json!({})).await;
    rig.delete(crate::rig::V1, "Program", "app").await;
    rig.says("dev", "Stalled", "SourceUnavailable", r#"there is no Program "app""#).await;
    let body = rig.thing("no: é\u{85}😀");
    rig.create(json!({"apiVersion": crate::rig::V1, "kind": "Program", "metadata": {"name": "app"}, "program": body})).await;
    rig.ready_after(2).await;
    assert_eq!(rig.read("thing"), "no: é\u{85}😀");
}

#[tokio::test]
async fn a_folder_without_a_project_stalls_and_config_merges_over_the_checked_in() {
    let rig = Rig::start().await;
    let (repository, source) = rig.repository().await;
    let outputs = json!({"own": "${own}", "db": "${db}", "cache": "${cache}"});
    let project =
        json!({"name": "app", "runtime": "yaml", "stackConfigDir": "stacks", "outputs": outputs});
    repository.commit_files(&[
        ("Pulumi.yaml", &project.to_string()),
        ("stacks/Pulumi.dev.yaml", "config:\n  app:own: kept\n"),
    ]);
    rig.stack("dev", with(&source, &json!({"repoDir": "stacks"}))).await;
    rig.says("dev", "Stalled", "SourceUnavailable", "there is no Pulumi.yaml").await;

    rig.secret("login", json!({"password": "007", "cache": r#"{"key": "s3cret"}"#})).await;
    let settings = json!({
        "config": {"db": {"host": "db", "port": 5432}, "cache": {"host": "cache"}},
        "secretsRef": {"db.password": secret_ref("login", "password"), "cache": secret_ref("login", "cache")},
        "writeOutputsToSecret": {"name": "all"},
    });
    rig.stack("dev", with(&source, &settings)).await;
    let shown = rig.ready_after(1).await["status"]["outputs"].take();
    assert_eq!(shown, json!({"own": "kept", "db": "[secret]", "cache": "[secret]"}));
    let all = rig.get("v1", "Secret", "all").await;
    let read = |key| serde_json::from_str::<Value>(&crate::rig::entry(&all, key)).unwrap();
    assert_eq!(read("db"), json!({"host": "db", "port": 5432, "password": "007"}));
    assert_eq!(read("cache"), json!({"host": "cache", "key": "s3cret"}));
}
