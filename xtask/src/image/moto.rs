//! A test image's stand-in for AWS: this machine's Python, moto, and the providers' schemas.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use pulumi_testkit::terraform::{AWS_SCHEMA, MOTO, RANDOM_SCHEMA};
use reconcile_testkit::tools;

use super::catalog::Files;
use super::git::with_libraries;
use crate::command::Run;

const WHERE: &str =
    "import os, sys; print(os.path.realpath(sys.executable)); print(os.path.dirname(os.__file__))";
const UNUSED: [&str; 5] = ["__pycache__", "site-packages", "dist-packages", "test", "idlelib"];

pub fn files() -> Result<Files> {
    let places = Command::new("python3").args(["-c", WHERE]).stdout_text();
    let places = places.context("this image needs Python 3.11 or later")?;
    let (python, library) = places.trim().split_once('\n').context("Python names no library")?;
    let script = format!("#!/bin/sh\nPYTHONPATH=/opt/moto exec '{python}' \"$@\"\n");
    let mut files = vec![("python3".to_owned(), script.into_bytes())];
    let mut programs = vec![python.to_owned(), "/bin/sh".to_owned()];
    copy(Path::new(library), library.trim_start_matches('/'), &mut files, &mut programs)?;
    copy(&tools::path(MOTO)?, "opt/moto", &mut files, &mut programs)?;
    for (name, schema) in [("aws", AWS_SCHEMA), ("random", RANDOM_SCHEMA)] {
        files.push((format!("opt/schemas/{name}.json"), fs::read(tools::path(schema)?)?));
    }
    files.extend(with_libraries(programs)?);
    Ok(files)
}

/// Notes the compiled modules in `programs`, since they load libraries.
fn copy(from: &Path, to: &str, files: &mut Files, programs: &mut Vec<String>) -> Result<()> {
    let unreadable = || format!("cannot read {}", from.display());
    if from.is_file() {
        files.push((to.to_owned(), fs::read(from).with_context(unreadable)?));
        if from.extension().is_some_and(|extension| extension == "so") {
            programs.push(from.display().to_string());
        }
    } else if from.is_dir() {
        for entry in fs::read_dir(from).with_context(unreadable)? {
            let name = entry?.file_name();
            let text = name.to_string_lossy();
            // `config-*` is for building against Python.
            if !UNUSED.contains(&&*text) && !text.starts_with("config-") {
                copy(&from.join(&name), &format!("{to}/{text}"), files, programs)?;
            }
        }
    }
    Ok(())
}
