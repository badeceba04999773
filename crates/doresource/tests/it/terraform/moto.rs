//! A stand-in for AWS, and a client of it that shares no code with the provider.

use std::{net::TcpStream, path::PathBuf, process::Command};

use reconcile_testkit::{Port, Process, eventually};
use serde_json::{Value, json};

const CALL: &str = "
import boto3, json, sys
service, call, arguments = sys.argv[1:]
print(json.dumps(getattr(boto3.client(service), call)(**json.loads(arguments)), default=str))";

pub struct Moto {
    packages: PathBuf,
    port: Port,
    _server: Process,
}

impl Moto {
    pub async fn start(packages: PathBuf) -> Self {
        let (port, mut server) = (Port::reserve(), Command::new("python3"));
        server.env("PYTHONPATH", &packages);
        server.args(["-m", "moto.server", "--host=127.0.0.1"]).arg(format!("--port={port}"));
        let server = Process::spawn(server);
        eventually("moto to listen", || async { TcpStream::connect(port.address()) }).await;
        Self { packages, port, _server: server }
    }

    pub fn credentials(&self) -> Value {
        json!({
            "AWS_ENDPOINT_URL": format!("http://{}", self.port.address()),
            "AWS_DEFAULT_REGION": "eu-west-1",
            "AWS_ACCESS_KEY_ID": "made-up-id",
            "AWS_SECRET_ACCESS_KEY": "made-up-key",
        })
    }

    pub async fn call(&self, service: &str, call: &str, arguments: Value) -> Value {
        let mut python = tokio::process::Command::new("python3");
        for (name, value) in self.credentials().as_object().unwrap() {
            python.env(name, value.as_str().unwrap());
        }
        python.env("PYTHONPATH", &self.packages);
        let output = python.args(["-c", CALL, service, call, &arguments.to_string()]).output();
        let output = output.await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// What a call lists under `field`.
    pub async fn list(&self, service: &str, call: &str, field: &str) -> Vec<Value> {
        self.call(service, call, json!({})).await[field].as_array().unwrap().clone()
    }
}
