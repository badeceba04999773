//! Reads the variables and config values that a run refers to, and notes which are secret.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;
use std::{env, fs};

use pulumi_driver::Setting;
use secret_redactor::Redactor;
use serde_json::Value;

use super::dotenv;
use super::location::BACKEND_VARIABLE;
use super::log::{conceal, conceal_password, conceal_text};
use crate::protocol::{ConfigItem, ConfigValue, Failure, MAX_BODY_BYTES, Reason, Setup};

/// A pod's variables do not say whether they came from a Secret, so their names must.
const SENSITIVE: [&str; 6] = ["TOKEN", "SECRET", "PASSWORD", "PASSPHRASE", "_KEY", "CREDENTIAL"];

/// What the CLI's environment has over the agent's own.
pub(super) fn environment(
    setup: &Setup,
    env_file: Option<&Path>,
    redactor: &mut Redactor,
) -> Result<BTreeMap<String, String>, Failure> {
    let mut variables = setup.env.clone();
    for (name, value) in &setup.secret_env {
        conceal_text(value.expose(), redactor);
        variables.insert(name.clone(), value.expose().to_owned());
    }
    if let Some(path) = env_file {
        variables.extend(read_env_file(path, &variables)?);
    }
    variables.extend(setup.backend.clone().map(|url| (BACKEND_VARIABLE.to_owned(), url)));
    let own = env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    for (name, value) in own.chain(variables.clone()) {
        if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
            return Err(failed(format!("{name:?} cannot be set as an environment variable")));
        }
        if is_sensitive(&name, &value) {
            conceal_text(&value, redactor);
        }
        conceal_password(&value, redactor);
    }
    Ok(variables)
}

fn is_sensitive(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let is_switch_or_file = matches!(value, "true" | "false") || name.ends_with("_FILE");
    SENSITIVE.iter().any(|word| name.contains(word)) && !is_switch_or_file
}

/// A variable as the CLI sees it.
pub(super) fn variable(variables: &BTreeMap<String, String>, name: &str) -> Option<String> {
    variables.get(name).cloned().or_else(|| env::var(name).ok())
}

fn read_env_file(
    path: &Path,
    outer: &BTreeMap<String, String>,
) -> Result<BTreeMap<String, String>, Failure> {
    let text = match read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeMap::new()),
        text => text.map_err(|error| failed(format!("cannot read {}: {error}", path.display())))?,
    };
    dotenv::parse(&text, |name| variable(outer, name))
        .map_err(|number| failed(format!("entry {number} of {} is not NAME=VALUE", path.display())))
}

pub(super) fn setting(
    item: &ConfigItem,
    variables: &BTreeMap<String, String>,
    redactor: &mut Redactor,
) -> Result<Setting, Failure> {
    let unusable = |problem: String| failed(format!("config key {:?}: {problem}", item.key));
    let interpret = |text: String, json: bool| {
        if !json {
            return Ok(Value::String(text));
        }
        serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| unusable(format!("its value is not JSON: {error}")))
    };
    let value = match &item.value {
        ConfigValue::Literal(value) => value.clone(),
        ConfigValue::Env { name, json } => {
            let text = variable(variables, name);
            interpret(text.ok_or_else(|| unusable(format!("variable {name} is not set")))?, *json)?
        }
        ConfigValue::File { path, json } => {
            let unreadable = |error| unusable(format!("cannot read {}: {error}", path.display()));
            interpret(read(path).map_err(unreadable)?, *json)?
        }
    };
    if item.secret {
        conceal(&value, redactor);
    }
    Ok(Setting { key: item.key.clone(), path: item.path, secret: item.secret, value })
}

fn read(path: &Path) -> io::Result<String> {
    let mut text = String::new();
    fs::File::open(path)?.take(MAX_BODY_BYTES as u64 + 1).read_to_string(&mut text)?;
    if text.len() > MAX_BODY_BYTES {
        return Err(io::Error::other(format!("it exceeds {MAX_BODY_BYTES} bytes")));
    }
    Ok(text)
}

fn failed(message: String) -> Failure {
    Failure::new(Reason::InitializationFailed, message)
}
