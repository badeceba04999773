//! Archives from a loopback server, through `init` and through requests.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering};

use aws_lc_rs::digest::{self, Algorithm, SHA256, SHA384, SHA512};
use axum::Router;
use axum::routing::get;
use flate2::write::GzEncoder;
use http::StatusCode;
use stack_agent::protocol::{Artifact, Failure, Reason, Source};
use tar::EntryType::{self, Link, Regular, Symlink};
use tokio::process::Command;

use crate::rig::{AGENT, Rig, assert_contains, fetch, serve};

const PROJECT: (&str, EntryType, &str) =
    ("./app/Pulumi.yaml", Regular, "name: demo\nruntime: yaml");

/// Each entry is a name, a kind, and the content or the link's target.
fn archive(entries: &[(&str, EntryType, &str)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for &(name, kind, text) in entries {
        let mut header = tar::Header::new_old();
        // The builder's own methods refuse the names that matter here.
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_mode(0o4755);
        let content =
            if kind == Regular { text } else { header.set_link_name(text).map(|()| "").unwrap() };
        header.set_size(content.len() as u64);
        header.set_cksum();
        tar.append(&header, content.as_bytes()).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

fn hash(algorithm: &'static Algorithm, bytes: &[u8]) -> String {
    hex::encode(digest::digest(algorithm, bytes))
}

async fn publish(bytes: Vec<u8>) -> Artifact {
    let digest = format!("sha256:{}", hash(&SHA256, &bytes));
    let url = serve(Router::new().route("/a.tar.gz", get(|| async { bytes }))).await + "/a.tar.gz";
    Artifact { url, digest, dir: "app".into(), max_bytes: None }
}

#[tokio::test]
async fn every_digest_algorithm_is_checked() {
    let rig = Rig::start().await;
    let bytes = archive(&[PROJECT]);
    let artifact = publish(bytes.clone()).await;
    let with = |digest: &str| {
        fetch(Source::Artifact(Artifact { digest: digest.into(), ..artifact.clone() }))
    };
    let digests = [
        ("", hash(&SHA256, &bytes).to_uppercase()),
        ("sha384:", hash(&SHA384, &bytes)),
        ("sha512:", hash(&SHA512, &bytes)),
        ("blake3:", blake3::hash(&bytes).to_string()),
    ];
    for (prefix, hex) in &digests {
        let wrong = with(&format!("{prefix}{}", "0".repeat(hex.len())));
        assert_contains(
            &rig.fail(&wrong, Reason::DigestMismatch).await.message,
            &hex.to_lowercase(),
        );
    }
    for malformed in ["", "sha256:", "md5:00", "sha256:xyz"] {
        assert_contains(&rig.fail(&with(malformed), Reason::SourceInvalid).await.message, "digest");
    }
    assert!(!rig.path("agent/source").exists());
    for (prefix, hex) in &digests {
        assert_eq!(
            rig.succeed(&with(&format!("{prefix}{hex}"))).await.project.unwrap().name,
            "demo"
        );
    }
}

#[tokio::test]
async fn an_archive_stays_within_its_folder_and_its_limit() {
    let rig = Rig::start().await;
    let (outside, victim) = (rig.pulumi.scratch().display().to_string(), rig.path("victim"));
    let victim = victim.to_str().unwrap();
    let links = [
        PROJECT,
        ("app/out", Symlink, &outside),
        ("app/out/victim", Regular, "x"),
        ("hard", Link, victim),
    ];
    let good = publish(archive(&links)).await;
    rig.succeed(&fetch(Source::Artifact(good.clone()))).await;
    assert!(!rig.path("agent/source/hard").exists());
    let mode = fs::metadata(rig.path("agent/workspace/out/victim")).unwrap().permissions().mode();
    assert_eq!(mode & 0o7100, 0o100, "executable, but not set-user-id");

    let refuse = async |artifact, reason, words| {
        assert_contains(&rig.fail(&fetch(Source::Artifact(artifact)), reason).await.message, words);
    };
    for name in ["../../victim", "app/../../../victim", victim] {
        let escaping = publish(archive(&[PROJECT, (name, Regular, "x")])).await;
        refuse(escaping, Reason::SourceInvalid, "outside its folder").await;
    }
    let within = |dir: &str| Artifact { dir: dir.into(), ..good.clone() };
    refuse(within("../.."), Reason::SourceInvalid, "leads outside").await;
    refuse(within("other"), Reason::SourceInvalid, "not in the source").await;
    refuse(publish(b"<html>".repeat(9)).await, Reason::SourceInvalid, "cannot unpack").await;

    let bomb = publish(archive(&[PROJECT, ("zeros", Regular, &"0".repeat(1 << 20))])).await;
    let limited = |max| Artifact { max_bytes: Some(max), ..bomb.clone() };
    refuse(limited(100_000), Reason::SourceTooLarge, "100000 bytes").await;
    refuse(limited(10), Reason::SourceTooLarge, "10 bytes").await;
    assert!(!rig.path("victim").exists());
    assert_eq!(rig.read("agent/workspace/out/victim"), "x", "the last good source stays");
    rig.succeed(&fetch(Source::Artifact(limited(-1)))).await;
    assert!(!rig.path("agent/workspace/out").exists());
}

#[tokio::test]
async fn a_download_is_retried_and_can_be_canceled() {
    static FAILED: AtomicBool = AtomicBool::new(false);
    let rig = Rig::start().await;
    let bytes = archive(&[PROJECT]);
    let artifact = publish(bytes.clone()).await;
    let flaky = || async {
        if FAILED.swap(true, Ordering::Relaxed) { Ok(bytes) } else { Err(StatusCode::BAD_GATEWAY) }
    };
    let router =
        Router::new().route("/flaky", get(flaky)).route("/hung", get(std::future::pending::<()>));
    let server = serve(router).await;
    let at = |path| {
        fetch(Source::Artifact(Artifact { url: format!("{server}{path}"), ..artifact.clone() }))
    };

    let missing = rig.fail(&at("/missing?signature=hunter22"), Reason::SourceUnavailable).await;
    assert!(missing.message.contains("404") && !missing.message.contains("hunter22"), "{missing}");
    rig.client().start("hung", &at("/hung")).await.unwrap();
    rig.client().cancel("hung").await.unwrap();
    assert_eq!(rig.outcome("hung").await.failure.unwrap().reason, Reason::Canceled);
    rig.succeed(&at("/flaky")).await;
}

#[tokio::test]
async fn the_init_containers_prepare_what_the_agent_then_uses() {
    let rig = Rig::start().await;
    let artifact = publish(archive(&[PROJECT])).await;
    let bootstrap =
        Command::new(AGENT).args(["bootstrap", "--target-dir"]).arg(rig.path("agent")).status();
    assert!(bootstrap.await.unwrap().success());
    rig.write("termination-log", "");
    let init = async |digest: &str| {
        let mut init = Command::new(rig.path("agent/agent"));
        init.args(["init", "--target-dir"]).arg(rig.path("agent/source"));
        init.arg("--termination-log").arg(rig.path("termination-log")).env_clear();
        init.envs([
            ("FLUX_URL", artifact.url.as_str()),
            ("FLUX_DIGEST", digest),
            ("FLUX_DIR", "app"),
        ]);
        init.output().await.unwrap().status.success()
    };
    assert!(!init(&"0".repeat(64)).await);
    let failure: Failure = serde_json::from_str(&rig.read("termination-log")).unwrap();
    assert_eq!(failure.reason, Reason::DigestMismatch);

    assert!(init(&artifact.digest).await);
    rig.write("agent/workspace/added", "by a later init container");
    rig.succeed(&fetch(Source::Artifact(artifact))).await;
    assert!(rig.path("agent/workspace/added").exists());
}
