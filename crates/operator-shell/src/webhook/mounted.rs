//! A certificate that something else puts in a folder.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use super::certificate::{Identity, Serving};
use crate::error::BoxError;

const POLL: Duration = Duration::from_secs(2);

/// Loads the certificate, and returns the future that keeps doing so. A half-written pair leaves the last one in use.
pub(super) fn follow(
    folder: PathBuf,
    serving: Arc<Serving>,
) -> Result<impl Future<Output = ()>, BoxError> {
    let mut seen = read(&folder)?;
    serving.set(&Identity::from_pem(&seen.0, &seen.1)?);
    Ok(async move {
        loop {
            tokio::time::sleep(POLL).await;
            let Some(files) = read(&folder).ok().filter(|files| *files != seen) else { continue };
            match Identity::from_pem(&files.0, &files.1) {
                Ok(identity) => {
                    serving.set(&identity);
                    tracing::info!("loaded a new webhook certificate");
                }
                Err(error) => tracing::warn!(%error, "keeping the previous webhook certificate"),
            }
            seen = files;
        }
    })
}

fn read(folder: &Path) -> Result<(Vec<u8>, Vec<u8>), BoxError> {
    let file =
        |name: &str| std::fs::read(folder.join(name)).map_err(|error| format!("{name}: {error}"));
    Ok((file("tls.crt")?, file("tls.key")?))
}
