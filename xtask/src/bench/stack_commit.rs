//! What stack adds to a commit that changes only the code of a TypeScript program.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::Response;
use kube::runtime::wait::await_condition;
use pulumi_testkit::{Pulumi, languages};
use reconcile_testkit::{Controller, DEADLINE, condition};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::figures::median;
use super::{Bench, figure};
use crate::command::Run;

const ROUNDS: usize = 7;

fn code(round: usize) -> String {
    format!(
        "import * as pulumi from \"@pulumi/pulumi\";\n\
         class Thing extends pulumi.CustomResource {{}}\n\
         export const round: string = \"round-{round}\";\n\
         new Thing(\"fixture:index:Thing\", \"thing\", {{ value: round }});\n"
    )
}

/// From the news of a commit to Ready on a warm workspace, against `pulumi up` alone on the same files.
pub async fn typescript(bench: &Bench) -> Result<()> {
    let pulumi = Pulumi::install_with_language(languages::NODE);
    let (cluster, program) = bench.cluster_for("stack").await?;
    let mut command = Command::new(program);
    command.envs(pulumi.env()).args(["--workspace-mode=local", "--workspace-root"]);
    command.arg(pulumi.scratch().join("workspaces"));
    let mut controller = Controller::spawn(command, &cluster.admin_user("stack").await);
    controller.wait_until_ready().await;

    let project = pulumi.scratch().join("project");
    write_project(&project, &pulumi.path_of(languages::NODE_SDK))?;
    let run = |program: &str, line: &str| {
        let mut command = Command::new(program);
        command.envs(pulumi.env()).env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(&project);
        command.args(line.split(' ')).stdout_text()
    };
    run("git", "init --quiet --initial-branch=main")?;
    let started = Instant::now();
    run("pulumi", "install --non-interactive")?;
    figure("pulumi install, which a commit is spared", started.elapsed().as_secs_f64(), "s");
    run("pulumi", "stack init bare --non-interactive")?;

    let (url, ns) = (serve(project.clone()).await?, cluster.namespace("commit").await);
    let api = ns.api("pulumi.com/v1", "Stack").await;
    let (mut bare, mut ours) = (Vec::new(), Vec::new());
    // In turns, so that both meet the same disturbances. The first round warms both up.
    for round in 0..=ROUNDS {
        fs::write(project.join("index.ts"), code(round))?;
        run("git", "add .")?;
        run("git", "-c user.name=bench -c user.email=bench@example.com commit --message=code")?;
        let commit = run("git", "rev-parse HEAD")?;
        let started = Instant::now();
        run("pulumi", "up --stack=bare --yes --skip-preview --non-interactive")?;
        bare.push(started.elapsed().as_secs_f64());

        // A request has the branch polled at once, as a push's webhook would.
        let request = json!({"pulumi.com/reconciliation-request": round.to_string()});
        let metadata = json!({"name": "dev", "annotations": request});
        let spec = json!({"stack": "dev", "projectRepo": url, "branch": "main"});
        let started = Instant::now();
        ns.apply(json!({"apiVersion": "pulumi.com/v1", "kind": "Stack", "metadata": metadata, "spec": spec})).await;
        let ready = await_condition(api.clone(), "dev", |stack: Option<&_>| {
            let stack = json!(stack);
            stack["status"]["lastUpdate"]["lastSuccessfulCommit"] == commit.trim()
                && condition(&stack, "Ready")["status"] == "True"
        });
        let stack = json!(tokio::time::timeout(3 * DEADLINE, ready).await??);
        ours.push(started.elapsed().as_secs_f64());
        let (status, wanted) = (&stack["status"], format!("round-{round}"));
        ensure!(status["outputs"]["round"] == wanted, "the commit's code did not run: {status}");
    }
    let [bare, ours] = [bare, ours].map(|times| median(&times[1..]));
    // Pulumi waits five seconds for a plugin that ignores its interrupt, as in a background job.
    ensure!(
        bare < ours + 1.0,
        "pulumi alone took {bare:.1} s, longer than ours; is SIGINT ignored?"
    );
    figure("pulumi up alone, median", bare, "s");
    figure("commit to Ready, median", ours, "s");
    figure("the one against the other", ours / bare, "times");
    bench.at_most("time added to pulumi up", ours - bare, 1.5, "s");
    Ok(())
}

/// Its one dependency is a link to the SDK in `sdk`, so that an install needs no registry.
fn write_project(project: &Path, sdk: &Path) -> Result<()> {
    let sdk = format!("file:{}/node_modules/@pulumi/pulumi", sdk.canonicalize()?.display());
    let manifest = json!({"main": "index.ts", "dependencies": {"@pulumi/pulumi": sdk}});
    fs::create_dir(project)?;
    for (name, text) in [
        ("Pulumi.yaml", "name: app\nruntime: nodejs\n"),
        ("package.json", &manifest.to_string()),
        (".npmrc", "ignore-scripts=true\naudit=false\n"),
        (".gitignore", "node_modules\npackage-lock.json\nPulumi.bare.yaml\n"),
    ] {
        fs::write(project.join(name), text)?;
    }
    Ok(())
}

/// Serves a repository on loopback, through `git http-backend`, and returns its URL.
async fn serve(repository: PathBuf) -> Result<String> {
    let handler = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
        let header = |name| headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
        let mut cgi = tokio::process::Command::new("git");
        cgi.arg("http-backend").env("GIT_PROJECT_ROOT", &repository).envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("REQUEST_METHOD", method.as_str()),
            ("PATH_INFO", uri.path()),
            ("QUERY_STRING", uri.query().unwrap_or_default()),
            ("CONTENT_TYPE", header("content-type")),
            ("HTTP_CONTENT_ENCODING", header("content-encoding")),
            ("GIT_PROTOCOL", header("git-protocol")),
        ]);
        answer(cgi, &body).await.map_err(|error| (StatusCode::BAD_GATEWAY, error.to_string()))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(async { axum::serve(listener, Router::new().fallback(handler)).await });
    Ok(format!("http://{address}/.git"))
}

async fn answer(mut cgi: tokio::process::Command, body: &[u8]) -> Result<Response> {
    let mut child = cgi.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    child.stdin.take().context("git has no input")?.write_all(body).await?;
    let output = child.wait_with_output().await?.stdout;
    let end = output.windows(4).position(|it| it == b"\r\n\r\n").context("git gave no answer")?;
    let headers = str::from_utf8(&output[..end])?.lines().filter_map(|line| line.split_once(": "));
    let response = headers.fold(Response::builder(), |it, (name, value)| it.header(name, value));
    Ok(response.body(Body::from(output[end + 4..].to_vec()))?)
}
