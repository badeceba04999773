//! What the suite runs inside the cluster. With no arguments it only waits.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use axum::Router;
use axum::body::Bytes;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use clap::Parser;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use prost::Message;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

const FETCH_DEADLINE: Duration = Duration::from_mins(4);

#[derive(Parser)]
struct Args {
    #[command(subcommand)]
    role: Option<Role>,
}

#[derive(clap::Subcommand)]
enum Role {
    /// Answer HTTP requests on port 8080 with a message
    Serve { message: String },
    /// Request a URL until it answers with this body
    Expect { url: String, body: String },
    /// Answer HTTP requests on port 8080 with what a URL answers, and print that
    Relay { url: String },
    /// Print a line, and end
    Print { line: String },
    /// Receive OTLP over HTTP on 127.0.0.1:4318, and print each span as a line of JSON
    Collect,
    /// Serve, on port 8080, a git repository whose branch `main` holds these files: a JSON map by path
    Repository { files: String },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    // Process 1 ignores a signal that it does not handle.
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        result = play(Args::parse().role) => result,
        _ = terminate.recv() => Ok(()),
    }
}

async fn play(role: Option<Role>) -> Result<()> {
    let (address, routes) = match role {
        None => return std::future::pending().await,
        Some(Role::Expect { url, body }) => return expect(&url, &body).await,
        Some(Role::Print { line }) => {
            println!("{line}");
            return Ok(());
        }
        Some(Role::Serve { message }) => ("0.0.0.0:8080", Router::new().route("/", get(message))),
        Some(Role::Relay { url }) => {
            ("0.0.0.0:8080", Router::new().route("/", get(move || relay(url))))
        }
        Some(Role::Repository { files }) => ("0.0.0.0:8080", repository(&files)?),
        Some(Role::Collect) => ("127.0.0.1:4318", Router::new().route("/v1/traces", post(collect))),
    };
    Ok(axum::serve(TcpListener::bind(address).await?, routes).await?)
}

/// Git's smart protocol, as the Pulumi operator speaks no other.
fn repository(files: &str) -> Result<Router> {
    for (path, content) in serde_json::from_str::<BTreeMap<String, String>>(files)? {
        let path = Path::new("/tmp").join(path);
        path.parent().map(std::fs::create_dir_all).transpose()?;
        std::fs::write(path, content)?;
    }
    for line in ["init -b main", "add --all", "commit -m first"] {
        git(line, &[])?;
    }
    let references = git("upload-pack --stateless-rpc --advertise-refs .", &[])?;
    let references = [b"001e# service=git-upload-pack\n0000", &references[..]].concat();
    let typed = |part| [(header::CONTENT_TYPE, format!("application/x-git-upload-pack-{part}"))];
    let pack = async move |wanted: Bytes| {
        let pack = git("upload-pack --stateless-rpc .", &wanted);
        pack.map(|pack| (typed("result"), pack)).map_err(|_| StatusCode::BAD_REQUEST)
    };
    let routes = Router::new().route("/info/refs", get((typed("advertisement"), references)));
    Ok(routes.route("/git-upload-pack", post(pack)))
}

fn git(line: &str, input: &[u8]) -> Result<Vec<u8>> {
    let mut git = Command::new("git");
    git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
    git.args(["-c", "safe.directory=*"]).args(line.split(' ')).current_dir("/tmp");
    git.env("GIT_DIR", "/tmp/.git").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut git = git.spawn()?;
    git.stdin.take().map(|mut stdin| stdin.write_all(input)).transpose()?;
    let output = git.wait_with_output()?;
    // A shallow fetch's first request ends early, which git takes for a failure.
    ensure!(output.status.success() || !output.stdout.is_empty(), "git {line} failed");
    Ok(output.stdout)
}

async fn expect(url: &str, body: &str) -> Result<()> {
    // Each attempt gets a new connection, and so may reach another pod.
    let client = reqwest::Client::builder()
        .timeout(Duration::from_secs(5))
        .pool_max_idle_per_host(0)
        .build()?;
    let started = Instant::now();
    loop {
        let answer = async { client.get(url).send().await?.text().await }.await;
        println!("{answer:?}");
        if answer.is_ok_and(|answer| answer == body) {
            return Ok(());
        }
        ensure!(started.elapsed() < FETCH_DEADLINE, "{url} never answered {body:?}");
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

async fn relay(url: String) -> Result<String, StatusCode> {
    let answer = async { reqwest::get(url).await?.text().await }.await;
    answer.inspect(|answer| println!("{answer}")).map_err(|_| StatusCode::BAD_GATEWAY)
}

async fn collect(body: Bytes) -> Result<impl IntoResponse, StatusCode> {
    let request = ExportTraceServiceRequest::decode(body).map_err(|_| StatusCode::BAD_REQUEST)?;
    for batch in request.resource_spans {
        let resource = strings(&batch.resource.unwrap_or_default().attributes);
        for span in batch.scope_spans.into_iter().flat_map(|scope| scope.spans) {
            let line = json!({
                "service": resource["service.name"],
                "name": span.name,
                "trace": hex::encode(span.trace_id),
                "id": hex::encode(span.span_id),
                "parent": hex::encode(span.parent_span_id),
                "attributes": strings(&span.attributes),
            });
            println!("{line}");
        }
    }
    Ok(([(header::CONTENT_TYPE, "application/x-protobuf")], ""))
}

fn strings(attributes: &[KeyValue]) -> Value {
    attributes
        .iter()
        .filter_map(|attribute| match attribute.value.as_ref()?.value.as_ref()? {
            any_value::Value::StringValue(text) => Some((attribute.key.as_str(), text.as_str())),
            _ => None,
        })
        .collect()
}
