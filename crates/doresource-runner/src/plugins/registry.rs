//! Looks packages up in a Pulumi registry.

use std::{env, io::Read};

use flate2::read::MultiGzDecoder;
use semver::Version;
use serde::Deserialize;

use super::{Catalog, download};
use crate::protocol::{Code, Credentials, Failure};

const API: &str = "PULUMI_API";
const TOKEN: &str = "PULUMI_ACCESS_TOKEN";
const MAX_ENTRY_BYTES: u64 = 1 << 20;
const MAX_SCHEMA_BYTES: u64 = 400 << 20;

#[derive(Deserialize)]
pub struct Entry {
    #[serde(default)]
    pub version: String,
    #[serde(rename = "schemaURL")]
    schema_url: String,
    #[serde(rename = "pluginDownloadURL")]
    pub download_url: Option<String>,
}

pub async fn look_up(
    path: &str,
    version: Option<&Version>,
    credentials: &Credentials,
) -> Result<(Entry, Catalog), Failure> {
    let given = |name: &str| credentials.0.get(name).cloned();
    let (api, token) = match given(API) {
        // The runner's own token never goes to a server that the request chose.
        Some(api) => (Some(api), given(TOKEN)),
        None => (env::var(API).ok(), given(TOKEN).or_else(|| env::var(TOKEN).ok())),
    };
    let token = token.filter(|it| !it.trim().is_empty()).map(|it| format!("token {}", it.trim()));
    if token.is_none() && path.starts_with("private/") {
        let message = format!("package {path} needs {TOKEN} among the provider's credentials");
        return Err(Failure::new(Code::RegistryAuthMissing, message));
    }
    let api = api.as_deref().unwrap_or("https://api.pulumi.com").trim().trim_end_matches('/');
    let version = version.map_or_else(|| "latest".into(), Version::to_string);
    let failed = |code, cause| Failure::new(code, format!("package {path}@{version}: {cause}"));

    let (url, mut body) =
        (format!("{api}/api/preview/registry/packages/{path}/versions/{version}"), Vec::new());
    let unresolved = |cause| failed(Code::RegistryResolveFailed, cause);
    download::get(&url, token.as_deref(), MAX_ENTRY_BYTES, &mut body).await.map_err(unresolved)?;
    let entry: Entry = serde_json::from_slice(&body)
        .map_err(|_| unresolved("the registry's answer has no schemaURL".into()))?;
    let schema =
        schema(&entry.schema_url).await.map_err(|cause| failed(Code::SchemaFetchFailed, cause))?;
    let mut catalog = Catalog::parse(schema).await?;
    catalog.schema_url = Some(entry.schema_url.clone());
    Ok((entry, catalog))
}

pub async fn schema(url: &str) -> Result<Vec<u8>, String> {
    let mut body = Vec::new();
    download::get(url, None, MAX_SCHEMA_BYTES, &mut body).await?;
    if !body.starts_with(&[0x1f, 0x8b]) {
        return Ok(body);
    }
    let inflated = crate::unblock(move || {
        let mut text = Vec::new();
        MultiGzDecoder::new(&*body).take(MAX_SCHEMA_BYTES).read_to_end(&mut text).map(|_| text)
    });
    inflated.await.map_err(|error| format!("its schema is damaged: {error}"))
}
