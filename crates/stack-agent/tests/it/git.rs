//! Git sources, over HTTP and SSH.

use std::process::Command;

use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use axum::response::Redirect;
use axum::routing::post;
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::{HeaderMap, StatusCode, Uri};
use rustls::pki_types::PrivatePkcs1KeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use stack_agent::protocol::{GitAuth, GitRemote, GitSource, Reason, RunRequest, Source};
use stack_agent::source::git::resolve;

use crate::git_servers::{Repository, generate_key, run};
use crate::rig::{AGENT, Rig, assert_contains, fetch, serve};

const LOGINS: &[&str] = &["git:t0ken", "ada:p@ss $(word)\\n", "x-access-token:granted"];

fn remote(url: &str, auth: GitAuth) -> GitRemote {
    GitRemote { url: url.into(), auth: Some(auth) }
}

fn token(token: &str) -> GitAuth {
    GitAuth::Token(token.into())
}

fn checkout(remote: &GitRemote, revision: &str, shallow: bool) -> RunRequest {
    let (remote, revision) = (remote.clone(), revision.into());
    fetch(Source::Git(GitSource { remote, revision, dir: "/app".into(), shallow, max_bytes: None }))
}

async fn refusal(remote: &GitRemote, reference: &str, reason: Reason) -> String {
    let failure = resolve(remote, reference).await.unwrap_err();
    assert_eq!(failure.reason, reason, "{failure}");
    failure.message
}

#[tokio::test]
async fn references_resolve_to_commits_and_stay_data() {
    let scratch = tempfile::tempdir().unwrap();
    let repository = Repository::create(scratch.path().join("repository"));
    let first = repository.commit("first");
    repository.git(&["tag", "--annotate", "--message=v1", "v1"]);
    repository.git(&["tag", "main"]);
    repository.git(&["branch", "team/topic", &first]);
    repository.git(&["update-ref", "refs/heads/--exit-code", &first]);
    let second = repository.commit("second");
    let remote = remote(&repository.over_http(LOGINS, true).await, token("t0ken\n"));
    for (reference, commit) in [
        ("main", &second),
        ("refs/heads/main", &second),
        ("refs/tags/main", &first),
        ("v1", &first),
        ("team/topic", &first),
        ("--exit-code", &first),
        (&first.to_uppercase(), &first),
    ] {
        assert_eq!(&resolve(&remote, reference).await.unwrap().commit, commit, "{reference}");
    }
    let tag = resolve(&remote, "v1").await.unwrap().tag;
    assert_eq!(tag, Some(repository.git(&["rev-parse", "v1"])));
    for missing in ["topic", "", "*", "--upload-pack=false"] {
        assert_contains(
            &refusal(&remote, missing, Reason::SourceUnavailable).await,
            "no branch or tag",
        );
    }
    let elsewhere = GitRemote { url: remote.url.replace(".git", "other"), ..remote };
    assert_contains(&refusal(&elsewhere, "main", Reason::SourceUnavailable).await, "not found");

    let path = repository.0.display();
    for url in [
        format!("file://{path}"),
        path.to_string(),
        "ext::false".into(),
        "-u:x".into(),
        String::new(),
    ] {
        refusal(&GitRemote { url, auth: None }, "main", Reason::SourceInvalid).await;
    }
}

#[tokio::test]
async fn http_credentials_work_and_are_neither_shown_nor_kept() {
    let rig = Rig::start().await;
    let repository = Repository::create(rig.path("repository"));
    let (first, second) = (repository.commit("first"), repository.commit("second"));
    let url = repository.over_http(LOGINS, true).await;
    let name = async |request| rig.succeed(&request).await.project.unwrap().name;
    let history = || Repository(rig.path("agent/source")).git(&["rev-list", "--count", "HEAD"]);

    let basic = GitAuth::Basic { username: "ada".into(), password: "p@ss $(word)\\n".into() };
    assert_eq!(name(checkout(&remote(&url, basic), &second, true)).await, "second");
    assert_eq!(history(), "1");
    let in_url =
        |password| GitRemote { url: url.replace("//", &format!("//git:{password}@")), auth: None };
    assert_eq!(name(checkout(&in_url("t%30ken"), "main", false)).await, "second");
    assert_eq!(history(), "2");
    assert_contains(&rig.read("agent/source/.git/config"), &format!("url = {url}\n"));
    let old_server = remote(&repository.over_http(LOGINS, false).await, token("t0ken"));
    assert_eq!(name(checkout(&old_server, &first, true)).await, "first");

    for wrong in [
        remote(&url, token("hunter22")),
        in_url("hunter22"),
        GitRemote { url: url.clone(), auth: None },
    ] {
        let failure = rig.fail(&checkout(&wrong, &second, true), Reason::SourceAuthFailed).await;
        assert!(
            failure.message.contains(&url) && !failure.message.contains("hunter22"),
            "{failure}"
        );
    }
    let unknown = checkout(&in_url("t0ken"), &"1".repeat(40), false);
    assert_contains(
        &rig.fail(&unknown, Reason::SourceUnavailable).await.message,
        "has no commit 111",
    );

    let mut init = tokio::process::Command::new(AGENT);
    init.args(["init", "--termination-log=/dev/null", "-t"]).arg(rig.path("share/source"));
    init.envs([
        ("GIT_URL", &*url),
        ("GIT_REVISION", &first),
        ("GIT_DIR", "app"),
        ("GIT_TOKEN", "t0ken"),
    ]);
    assert!(init.status().await.unwrap().success());
    assert_contains(&rig.read("share/workspace/Pulumi.yaml"), "first");
}

#[tokio::test]
async fn a_checkout_beyond_its_limit_is_refused_and_the_last_one_stays() {
    let rig = Rig::start().await;
    let repository = Repository::create(rig.path("repository"));
    let small = repository.commit("small");
    // It packs to almost nothing, so only the checkout shows its size.
    rig.write("repository/zeros", &"0".repeat(2 << 20));
    let large = repository.commit("large");
    let remote = remote(&repository.over_http(LOGINS, true).await, token("t0ken"));
    let within = |revision: &str, max_bytes| {
        let (remote, revision, dir) = (remote.clone(), revision.into(), "app".into());
        fetch(Source::Git(GitSource { remote, revision, dir, shallow: true, max_bytes }))
    };
    rig.succeed(&within(&small, Some(1 << 20))).await;
    let failure = rig.fail(&within(&large, Some(1 << 20)), Reason::SourceTooLarge).await;
    assert_eq!(failure.message, "the checkout exceeds its limit of 1048576 bytes");
    assert_contains(&rig.read("agent/workspace/Pulumi.yaml"), "small");
    assert!(!rig.path("agent/.staging").exists());
    assert_eq!(rig.succeed(&within(&large, Some(-1))).await.project.unwrap().name, "large");
}

#[tokio::test]
async fn credentials_do_not_follow_a_redirect_to_another_server() {
    let scratch = tempfile::tempdir().unwrap();
    let repository = Repository::create(scratch.path().join("repository"));
    repository.commit("first");
    let target = repository.over_http(LOGINS, true).await;
    resolve(&remote(&target, token("t0ken")), "main").await.unwrap();
    let redirect = async move |uri: Uri| Redirect::temporary(&format!("{target}{uri}"));
    let moved = serve(Router::new().fallback(redirect)).await;
    refusal(&remote(&moved, token("t0ken")), "main", Reason::SourceAuthFailed).await;
}

#[tokio::test]
async fn ssh_needs_the_right_key_and_a_known_host() {
    let rig = Rig::start().await;
    let repository = Repository::create(rig.path("repository"));
    let commit = repository.commit("first");
    let key = generate_key(&rig.path("key"), "open sesame");
    let stranger = generate_key(&rig.path("stranger"), "");
    let (url, host) = repository.over_ssh(&rig.path("key.pub")).await;
    let with = |key: &str, password: Option<&str>, hosts: &str| {
        let (password, known_hosts) = (password.map(Into::into), Some(hosts.into()));
        remote(&url, GitAuth::Ssh { private_key: key.into(), password, known_hosts })
    };
    let as_pasted = with(key.replace('\n', "\r\n").trim(), Some("open sesame\n"), &host);
    assert_eq!(resolve(&as_pasted, "main").await.unwrap().commit, commit);
    assert_eq!(
        rig.succeed(&checkout(&as_pasted, &commit, true)).await.project.unwrap().name,
        "first"
    );

    for (remote, words) in [
        (with(&key, Some("wrong"), &host), "passphrase is wrong"),
        (with(&key, None, &host), "passphrase is wrong or missing"),
        (with("not a key", None, &host), "malformed"),
        (with(&stranger, None, &host), "Permission denied"),
        (with(&key, Some("open sesame"), ""), "Host key verification failed"),
    ] {
        assert_contains(&refusal(&remote, "main", Reason::SourceAuthFailed).await, words);
    }
}

#[tokio::test]
async fn a_github_app_key_is_exchanged_for_a_token() {
    let scratch = tempfile::tempdir().unwrap();
    let repository = Repository::create(scratch.path().join("repository"));
    let commit = repository.commit("first");
    let path = scratch.path().join("app.pem");
    run(Command::new("ssh-keygen")
        .args(["-t", "rsa", "-b", "2048", "-m", "PEM", "-N", "", "-f"])
        .arg(&path));
    let pem = std::fs::read_to_string(path).unwrap();
    let der = PrivatePkcs1KeyDer::from_pem_slice(pem.as_bytes()).unwrap();
    let public =
        RsaKeyPair::from_der(der.secret_pkcs1_der()).unwrap().public_key().as_ref().to_vec();
    let grant = async move |headers: HeaderMap| {
        let jwt = headers["authorization"].to_str().unwrap().strip_prefix("Bearer ").unwrap();
        let (signed, signature) = jwt.rsplit_once('.').unwrap();
        let decode = |part| URL_SAFE_NO_PAD.decode(part).unwrap();
        let verifier = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, public);
        verifier.verify(signed.as_bytes(), &decode(signature)).unwrap();
        let claims: Value =
            serde_json::from_slice(&decode(signed.split_once('.').unwrap().1)).unwrap();
        let valid = claims["iat"].as_i64().unwrap()..claims["exp"].as_i64().unwrap();
        let known = claims["iss"] == "7" && valid.contains(&jiff::Timestamp::now().as_second());
        known
            .then(|| (StatusCode::CREATED, Json(json!({"token": "granted"}))))
            .ok_or(StatusCode::UNAUTHORIZED)
    };
    let api = serve(Router::new().route("/app/installations/42/access_tokens", post(grant))).await;
    let url = repository.over_http(LOGINS, true).await;
    let app = |app: &str, installation: &str, key: &str| {
        let (app_id, installation_id, api_url) =
            (app.into(), installation.into(), Some(api.clone()));
        remote(
            &url,
            GitAuth::GitHubApp { app_id, installation_id, private_key: key.into(), api_url },
        )
    };
    assert_eq!(resolve(&app("7\n", "42\n", &pem), "main").await.unwrap().commit, commit);
    for wrong in [app("8", "42", &pem), app("7", "../42", &pem), app("7", "42", "not a key")] {
        assert_contains(&refusal(&wrong, "main", Reason::SourceAuthFailed).await, "GitHub");
    }
}
