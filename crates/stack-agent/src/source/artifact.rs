//! Downloads an archive, verifies it, and only then unpacks it.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use aws_lc_rs::digest::{self, SHA256, SHA384, SHA512};
use server_kit::unpack::{self, Entries};
use url::Url;

use crate::protocol::{Artifact, Failure, Reason};

const DEFAULT_MAX_BYTES: u64 = 100 << 20;
/// Waits before further tries. They bridge a blip; the caller retries longer outages.
const RETRIES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
const STALL: Duration = Duration::from_mins(1);

#[derive(Clone)]
enum Hasher {
    Sha(digest::Context),
    Blake3(Box<blake3::Hasher>),
}

impl Hasher {
    fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha(hasher) => hasher.update(bytes),
            Self::Blake3(hasher) => drop(hasher.update(bytes)),
        }
    }

    fn finish(self) -> String {
        match self {
            Self::Sha(hasher) => hex::encode(hasher.finish()),
            Self::Blake3(hasher) => hasher.finalize().to_string(),
        }
    }
}

pub(super) async fn fetch(artifact: &Artifact, into: &Path) -> Result<(), Failure> {
    let (hasher, expected) = parse_digest(artifact.digest.trim())?;
    let url = Url::parse(&artifact.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| invalid("the artifact's URL must be http:// or https://"))?;
    let limit = super::limit(artifact.max_bytes, DEFAULT_MAX_BYTES);
    let mut waits = RETRIES.into_iter();
    let (archive, actual) = loop {
        match (download(&url, hasher.clone(), limit, into).await, waits.next()) {
            (Err(failure), Some(wait)) if failure.reason == Reason::SourceUnavailable => {
                tokio::time::sleep(wait).await;
            }
            (result, _) => break result?,
        }
    };
    if !actual.eq_ignore_ascii_case(expected) {
        let message = format!("the artifact's digest is {actual}, not {expected}");
        return Err(Failure::new(Reason::DigestMismatch, message));
    }
    // Not on a thread of its own: a canceled run must not leave one writing into the workspace.
    tokio::task::block_in_place(|| unpack(archive, limit, into))
}

fn parse_digest(text: &str) -> Result<(Hasher, &str), Failure> {
    let (algorithm, expected) = text.split_once(':').unwrap_or(("sha256", text));
    let hasher = match algorithm {
        "sha256" => Hasher::Sha(digest::Context::new(&SHA256)),
        "sha384" => Hasher::Sha(digest::Context::new(&SHA384)),
        "sha512" => Hasher::Sha(digest::Context::new(&SHA512)),
        "blake3" => Hasher::Blake3(Box::default()),
        _ => return Err(invalid(format!("digest algorithm {algorithm:?} is not supported"))),
    };
    if expected.len() != hasher.clone().finish().len() || hex::decode(expected).is_err() {
        return Err(invalid(format!("{text:?} is not a {algorithm} digest")));
    }
    Ok((hasher, expected))
}

async fn download(
    url: &Url,
    mut hasher: Hasher,
    limit: u64,
    scratch: &Path,
) -> Result<(File, String), Failure> {
    let failed = |error: reqwest::Error| {
        let refused = error.status().is_some_and(|status| matches!(status.as_u16(), 401 | 403));
        let reason = if refused { Reason::SourceAuthFailed } else { Reason::SourceUnavailable };
        // The rest of a URL may hold credentials.
        let shown = url.origin().ascii_serialization() + url.path();
        Failure::new(
            reason,
            format!("cannot download {shown}: {}", crate::chain(&error.without_url())),
        )
    };
    let builder = || reqwest::Client::builder().connect_timeout(STALL).read_timeout(STALL);
    // An image without certificate authorities can still use plain HTTP.
    let client =
        builder().build().or_else(|_| builder().tls_certs_only([]).build()).map_err(failed)?;
    let response = client.get(url.clone()).send().await;
    let mut response = response.and_then(reqwest::Response::error_for_status).map_err(failed)?;
    let mut archive =
        tempfile::tempfile_in(scratch).map_err(Failure::internal("store the artifact"))?;
    let mut left = limit;
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        left = left.checked_sub(chunk.len() as u64).ok_or_else(|| too_large(limit))?;
        hasher.update(&chunk);
        archive.write_all(&chunk).map_err(Failure::internal("store the artifact"))?;
    }
    Ok((archive, hasher.finish()))
}

fn unpack(archive: File, limit: u64, into: &Path) -> Result<(), Failure> {
    unpack::tar_gz(archive, into, limit, Entries::Plain).map_err(|error| match error {
        unpack::Error::TooLarge(limit) => too_large(limit),
        unpack::Error::NoRoom(error) => Failure::internal("unpack the artifact")(error),
        unpack::Error::Unusable(error) => invalid(format!("cannot unpack the artifact: {error}")),
    })
}

fn invalid(message: impl Into<String>) -> Failure {
    Failure::new(Reason::SourceInvalid, message)
}

fn too_large(limit: u64) -> Failure {
    Failure::new(Reason::SourceTooLarge, format!("the artifact exceeds its limit of {limit} bytes"))
}
