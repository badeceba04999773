//! Which backend a stack is in, chosen as the CLI chooses.

use std::fs;
use std::path::PathBuf;

use pulumi_driver::Project;
use serde_json::{Value, json};
use url::Url;

use crate::protocol::Location;

pub(super) const BACKEND_VARIABLE: &str = "PULUMI_BACKEND_URL";
/// Under different values, one URL means different storage.
const ACCOUNT_VARIABLES: [&str; 3] =
    ["AZURE_STORAGE_ACCOUNT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"];
/// These say how to reach the storage, not which.
const ACCESS_PARAMETERS: [&str; 5] = ["awssdk", "password", "profile", "region", "sslmode"];

/// Where the stack `full_name` is. `variable` reads the CLI's environment.
pub(super) fn locate(
    project: &Project,
    full_name: &str,
    variable: impl Fn(&str) -> Option<String>,
    is_secret: impl Fn(&str) -> bool,
) -> Location {
    let variable = |name: &str| variable(name).filter(|value| !value.is_empty());
    let given = variable(BACKEND_VARIABLE);
    let secret = given.as_deref().is_some_and(is_secret);
    let url = given.or_else(|| project.backend.clone()).or_else(|| saved_login(variable));
    let url = url.unwrap_or_default();
    let (storage, has_password) = storage(&url);
    let folder = url.strip_prefix("file://");
    let account = ACCOUNT_VARIABLES.map(|name| variable(name).filter(|_| folder.is_none()));
    // Older CLIs give the short name only.
    let project = Some(&project.name).filter(|_| !full_name.contains('/'));
    Location {
        identity: json!([storage, account, project, full_name]).to_string().into(),
        folder: folder.map(Into::into),
        backend: (!url.is_empty() && !secret && !has_password).then_some(url),
        environments: Vec::new(),
    }
}

fn saved_login(variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let folder = variable("PULUMI_CREDENTIALS_PATH").or_else(|| variable("PULUMI_HOME"));
    let in_home = || Some(PathBuf::from(variable("HOME")?).join(".pulumi"));
    let file = folder.map(PathBuf::from).or_else(in_home)?.join("credentials.json");
    let saved: Value = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
    saved["current"].as_str().map(str::to_owned)
}

/// What in `url` says which storage it is, and whether it also has a password.
fn storage(url: &str) -> (Value, bool) {
    let Ok(url) = Url::parse(url) else { return (url.into(), url.contains('@')) };
    let has_password =
        url.password().is_some() || url.query_pairs().any(|(name, _)| name == "password");
    let mut query: Vec<_> =
        url.query_pairs().filter(|(name, _)| !ACCESS_PARAMETERS.contains(&name.as_ref())).collect();
    query.sort();
    let host = url.host_str().map(|host| host.replace("app.pulumi.com", "api.pulumi.com"));
    (json!([url.scheme(), host, url.port(), url.path().trim_end_matches('/'), query]), has_password)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_names_the_storage_counts() {
        let same = |a, b| storage(a).0 == storage(b).0;
        assert!(same("s3://bucket/team", "s3://bucket/team/?region=eu-west-1"));
        assert!(same("postgres://a:old@db/state", "postgres://a:new@db/state"));
        assert!(!same("s3://bucket/team", "s3://bucket/other"));
        assert!(!same("s3://bucket?endpoint=a", "s3://bucket?endpoint=b"));
        assert!(storage("postgres://a:pw@db").1 && storage("postgres://db?password=x").1);
        assert!(!storage("s3://bucket").1);
    }
}
