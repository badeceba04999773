//! The certificate for secure metrics.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use server_kit::tls;

use crate::{error::BoxError, flags::ServingFlags};

pub(super) struct Tls {
    /// The certificate and its key. `None` when self-signed.
    files: Option<(PathBuf, PathBuf)>,
    last_good: Mutex<Arc<ServerConfig>>,
}

impl Tls {
    pub fn new(flags: &ServingFlags) -> Result<Self, BoxError> {
        let folder =
            flags.metrics_cert_path.as_ref().filter(|folder| !folder.as_os_str().is_empty());
        let files = folder.map(|folder| {
            (folder.join(&flags.metrics_cert_name), folder.join(&flags.metrics_cert_key))
        });
        let config = if let Some((certificate, key)) = &files {
            load(certificate, key)?
        } else {
            let made = tls::self_signed(&["localhost", "127.0.0.1"])?;
            let certificate = CertificateDer::from_pem_slice(made.certificate.as_bytes())?;
            tls::server(vec![certificate], PrivateKeyDer::from_pem_slice(made.key.as_bytes())?)?
        };
        Ok(Self { files, last_good: Mutex::new(config) })
    }

    /// Scrapes are rare, so reading the files for each is the simplest way to follow a rotation.
    pub fn config(&self) -> Arc<ServerConfig> {
        match self.files.as_ref().map(|(certificate, key)| load(certificate, key)) {
            Some(Ok(fresh)) => *self.last_good.lock() = fresh,
            Some(Err(error)) => tracing::warn!(%error, "keeping the previous metrics certificate"),
            None => {}
        }
        self.last_good.lock().clone()
    }
}

fn load(certificate: &Path, key: &Path) -> Result<Arc<ServerConfig>, BoxError> {
    let chain = CertificateDer::pem_file_iter(certificate)
        .and_then(Iterator::collect)
        .map_err(|error| format!("{}: {error}", certificate.display()))?;
    let key =
        PrivateKeyDer::from_pem_file(key).map_err(|error| format!("{}: {error}", key.display()))?;
    Ok(tls::server(chain, key)?)
}
