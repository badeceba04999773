//! Where plugins are published, and fetching from there.

use std::{env, fs::File, time::Duration};

use regex::Regex;
use semver::Version;
use serde::Deserialize;
use tokio::io::{AsyncSeekExt, AsyncWrite, AsyncWriteExt};

use super::cache::program_name;
use crate::{causes, protocol::package::parse_version};

const OVERRIDES: &str = "PULUMI_PLUGIN_DOWNLOAD_URL_OVERRIDES";
const MAX_ARCHIVE_BYTES: u64 = 2 << 30;
const MAX_RELEASE_BYTES: u64 = 8 << 20;
const SILENCE: Duration = Duration::from_mins(1);

/// A `pluginDownloadURL`, after the runner's overrides.
pub struct Publisher {
    name: String,
    url: String,
    is_default: bool,
}

impl Publisher {
    pub fn of(name: &str, url: Option<&str>) -> Result<Self, String> {
        Self::with_overrides(name, url, &env::var(OVERRIDES).unwrap_or_default())
    }

    fn with_overrides(name: &str, url: Option<&str>, overrides: &str) -> Result<Self, String> {
        let given =
            url.map_or_else(|| format!("github://api.github.com/pulumi/pulumi-{name}"), Into::into);
        for pair in overrides.split(',').map(str::trim).filter(|pair| !pair.is_empty()) {
            let malformed = || format!("{OVERRIDES} is not a list of REGEXP=URL");
            let (pattern, replacement) = pair.split_once('=').ok_or_else(malformed)?;
            if let Some(found) = Regex::new(pattern).map_err(|_| malformed())?.captures(&given) {
                // These are not groups, so they must survive the expansion of those.
                let template = ["NAME", "VERSION", "OS", "ARCH"]
                    .iter()
                    .fold(replacement.to_owned(), |text, word| {
                        text.replace(&format!("${{{word}}}"), &format!("$${{{word}}}"))
                    });
                let mut url = String::new();
                found.expand(&template, &mut url);
                return Ok(Self { name: name.into(), url, is_default: false });
            }
        }
        Ok(Self { name: name.into(), url: given, is_default: url.is_none() })
    }

    /// The places that may have the archive, best first.
    pub fn archives(&self, version: &Version) -> Result<Vec<String>, String> {
        let ((os, arch), name) = (platform(), &self.name);
        let archive = format!("{}-v{version}-{os}-{arch}.tar.gz", program_name(name));
        let base = if let Some((host, repository)) = self.github() {
            let site = host.strip_prefix("api.").unwrap_or(host);
            format!("https://{site}/{repository}/releases/download/v{version}")
        } else if let Some((host, project)) = self.under("gitlab://") {
            format!(
                "https://{host}/api/v4/projects/{project}/packages/generic/{}/{version}",
                program_name(name)
            )
        } else if self.url.starts_with("https://") || self.url.starts_with("http://") {
            let url = self.url.trim_end_matches('/').replace("${VERSION}", &version.to_string());
            url.replace("${NAME}", name).replace("${OS}", os).replace("${ARCH}", arch)
        } else {
            return Err("its download URL is not github://, gitlab://, https:// or http://".into());
        };
        let fallback = self.is_default.then_some("https://get.pulumi.com/releases/plugins");
        Ok([base.as_str()]
            .into_iter()
            .chain(fallback)
            .map(|base| format!("{base}/{archive}"))
            .collect())
    }

    pub async fn latest(&self) -> Result<Version, String> {
        #[derive(Deserialize)]
        struct Release {
            tag_name: String,
        }
        let (host, repository) =
            self.github().ok_or("its server has no latest version, so pin one")?;
        let mut body = Vec::new();
        let url = format!("https://{host}/repos/{repository}/releases/latest");
        get(&url, None, MAX_RELEASE_BYTES, &mut body).await?;
        let release = serde_json::from_slice::<Release>(&body).ok();
        release
            .and_then(|it| parse_version(&it.tag_name))
            .ok_or_else(|| format!("{url} names no version"))
    }

    fn under(&self, scheme: &str) -> Option<(&str, &str)> {
        self.url.strip_prefix(scheme)?.trim_end_matches('/').split_once('/')
    }

    fn github(&self) -> Option<(&str, String)> {
        let (host, path) = self.under("github://")?;
        Some((
            host,
            if path.contains('/') { path.into() } else { format!("{path}/pulumi-{}", self.name) },
        ))
    }
}

/// This machine's system and architecture, as Go names them.
pub fn platform() -> (&'static str, &'static str) {
    (env::consts::OS, if env::consts::ARCH == "aarch64" { "arm64" } else { "amd64" })
}

/// Fills `file` from the first of `urls` that works.
pub async fn first_of(urls: &[String], file: File) -> Result<File, String> {
    let (mut file, mut failures) = (tokio::fs::File::from_std(file), Vec::new());
    for url in urls {
        match get(url, None, MAX_ARCHIVE_BYTES, &mut file).await {
            Ok(()) => return Ok(file.into_std().await),
            Err(failure) => failures.push(failure),
        }
        file.set_len(0).await.and(file.rewind().await).map_err(|error| error.to_string())?;
    }
    Err(failures.join("; "))
}

/// Errors name the URL without its user and query, which may grant access.
pub async fn get(
    url: &str,
    authorization: Option<&str>,
    max_bytes: u64,
    into: &mut (impl AsyncWrite + Unpin),
) -> Result<(), String> {
    let url = reqwest::Url::parse(url).map_err(|error| format!("its URL is malformed: {error}"))?;
    let shown = format!("{}{}", url.origin().ascii_serialization(), url.path());
    let failed = |error: reqwest::Error| format!("{shown}: {}", causes(&error.without_url()));
    let unsaved = |error: std::io::Error| format!("cannot save {shown}: {error}");
    let client = reqwest::Client::builder().connect_timeout(SILENCE).read_timeout(SILENCE);
    let mut request = client.user_agent(env!("CARGO_PKG_NAME")).build().map_err(failed)?.get(url);
    if let Some(authorization) = authorization {
        request = request.header(http::header::AUTHORIZATION, authorization);
    }
    let mut response = request.send().await.map_err(failed)?;
    if !response.status().is_success() {
        return Err(format!("{shown}: {}", response.status()));
    }
    let mut room = max_bytes;
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        let left = room.checked_sub(chunk.len() as u64);
        room = left.ok_or_else(|| format!("{shown} exceeds {} MiB", max_bytes >> 20))?;
        into.write_all(&chunk).await.map_err(unsaved)?;
    }
    into.flush().await.map_err(unsaved)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folders(url: Option<&str>, overrides: &str) -> Vec<String> {
        let publisher = Publisher::with_overrides("a", url, overrides).unwrap();
        let urls = publisher.archives(&Version::new(1, 2, 3)).unwrap();
        urls.iter()
            .map(|url| url.split_once("/pulumi-resource-a-v1.2.3-linux-").unwrap().0.into())
            .collect()
    }

    #[test]
    fn each_kind_of_publisher_has_its_layout() {
        let release =
            |owner| format!("https://github.com/{owner}/pulumi-a/releases/download/v1.2.3");
        assert_eq!(
            folders(None, ""),
            [&release("pulumi"), "https://get.pulumi.com/releases/plugins"]
        );
        assert_eq!(folders(Some("github://api.github.com/acme"), ""), [release("acme")]);
        assert_eq!(
            folders(Some("gitlab://git.test/7"), ""),
            ["https://git.test/api/v4/projects/7/packages/generic/pulumi-resource-a/1.2.3"]
        );
        assert_eq!(
            folders(Some("https://x.test/${NAME}/${VERSION}/"), ""),
            ["https://x.test/a/1.2.3"]
        );
    }

    #[test]
    fn an_override_replaces_every_default_and_may_use_groups() {
        let overrides =
            "^no=http://no.test, ^github://[^/]+/(?P<org>[^/]+)=http://m.test/${org}/${VERSION}";
        assert_eq!(folders(None, overrides), ["http://m.test/pulumi/1.2.3"]);
        assert!(Publisher::with_overrides("a", None, "(=x").is_err());
    }
}
