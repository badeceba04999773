//! A stand-in for AWS, and a client of it that shares no code with what is tested.
//!
//! Whatever is pointed at it could also call Amazon, so use it only [on loopback](crate::loopback).

#![expect(clippy::missing_panics_doc, reason = "a test fails by panicking")]

use std::collections::BTreeMap;
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;

use reconcile_testkit::{Port, Process, eventually};
use serde_json::{Value, json};

const CALL: &str = "
import boto3, json, sys
service, call, arguments = sys.argv[1:]
answer = getattr(boto3.client(service), call)(**json.loads(arguments))
text = lambda it: it.read().decode() if hasattr(it, 'read') else str(it)
print(json.dumps(answer, default=text))";

/// A running moto server. Dropping it ends the server.
pub struct Moto {
    packages: PathBuf,
    port: Port,
    _server: Process,
}

impl Moto {
    /// Starts it on 127.0.0.1, from the folder of [`MOTO`](crate::terraform::MOTO).
    pub async fn start(packages: PathBuf) -> Self {
        let (port, mut server) = (Port::reserve(), Command::new("python3"));
        server.env("PYTHONPATH", &packages);
        server.args(["-m", "moto.server", "--host=127.0.0.1"]).arg(format!("--port={port}"));
        let server = Process::spawn(server);
        eventually("moto to listen", || async { TcpStream::connect(port.address()) }).await;
        Self { packages, port, _server: server }
    }

    /// Its URL.
    pub fn endpoint(&self) -> String {
        format!("http://{}", self.port.address())
    }

    /// The variables under which an AWS SDK uses it, in `eu-west-1`.
    pub fn env(&self) -> BTreeMap<String, String> {
        [
            ("AWS_ENDPOINT_URL", self.endpoint().as_str()),
            ("AWS_DEFAULT_REGION", "eu-west-1"),
            ("AWS_ACCESS_KEY_ID", "made-up-id"),
            ("AWS_SECRET_ACCESS_KEY", "made-up-key"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ]
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .into()
    }

    /// The answer to a call of boto3, with any body as text. Blocks.
    pub fn call(&self, service: &str, call: &str, arguments: &Value) -> Value {
        self.call_with(&[], service, call, arguments)
    }

    /// [`call`](Self::call), with these variables over those of [`env`](Self::env).
    pub fn call_with(
        &self,
        variables: &[(&str, &str)],
        service: &str,
        call: &str,
        arguments: &Value,
    ) -> Value {
        let mut python = Command::new("python3");
        python.envs(self.env()).envs(variables.iter().copied()).env("PYTHONPATH", &self.packages);
        let output = python.args(["-c", CALL, service, call, &arguments.to_string()]).output();
        let output = output.unwrap_or_else(|error| panic!("cannot run python3: {error}"));
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| {
            panic!("{service} {call} failed: {}", String::from_utf8_lossy(&output.stderr))
        })
    }

    /// What a call lists under `field`.
    pub fn list(&self, service: &str, call: &str, field: &str) -> Vec<Value> {
        match self.call(service, call, &json!({}))[field].take() {
            Value::Array(items) => items,
            other => panic!("{service} {call} has {other} under {field}"),
        }
    }
}
