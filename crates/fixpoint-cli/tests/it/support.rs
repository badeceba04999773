//! Runs the command in a folder of its own.

use std::{
    fs,
    io::Write,
    process::{Command, Stdio},
};

use serde_json::Value;
use tempfile::TempDir;

pub const FIXPOINT: &str = env!("CARGO_BIN_EXE_fixpoint");
/// A definition and an instance of it.
pub const SITE: &str = include_str!("../data/site.yaml");

#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.err.contains(text), "no {text:?} in:\n{}", self.err);
        self
    }

    /// What `-o json` printed.
    pub fn objects(&self) -> Vec<Value> {
        let value: Value = serde_json::from_str(&self.out).unwrap();
        value["items"].as_array().cloned().unwrap_or_else(|| vec![value])
    }
}

pub fn run(command: &mut Command, stdin: impl AsRef<[u8]>) -> Outcome {
    let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // The command may have no use for its input.
    _ = child.stdin.take().unwrap().write_all(stdin.as_ref());
    let output = child.wait_with_output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Outcome { code: output.status.code().unwrap(), out, err }
}

/// `fixpoint graph ARGUMENTS`, beside `files`.
pub fn graph_with(files: &[(&str, &str)], arguments: &str, stdin: impl AsRef<[u8]>) -> Outcome {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let mut command = Command::new(FIXPOINT);
    // Offline, the kubeconfig must not even be read.
    command.current_dir(&folder).env("KUBECONFIG", folder.path().join("absent"));
    run(command.arg("graph").args(arguments.split_whitespace()), stdin)
}

pub fn graph(arguments: &str, stdin: impl AsRef<[u8]>) -> Outcome {
    graph_with(&[], arguments, stdin)
}

/// A definition of `kind`. Both other arguments are flow YAML.
pub fn definition(kind: &str, fields: &str, resources: &str) -> String {
    let name = kind.to_lowercase();
    format!(
        "apiVersion: kro.run/v1alpha1\nkind: ResourceGraphDefinition\nmetadata: {{name: {name}}}\nspec:\n  \
         schema: {{apiVersion: v1, kind: {kind}, spec: {fields}}}\n  resources: {resources}\n"
    )
}
