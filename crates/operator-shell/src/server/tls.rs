//! The certificate for secure metrics.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer, pem::PemObject},
};
use tokio_rustls::TlsAcceptor;

use crate::{error::BoxError, flags::ServingFlags};

pub(super) struct Tls {
    /// The certificate and its key. `None` when self-signed.
    files: Option<(PathBuf, PathBuf)>,
    last_good: Mutex<TlsAcceptor>,
}

impl Tls {
    pub fn new(flags: &ServingFlags) -> Result<Self, BoxError> {
        let folder =
            flags.metrics_cert_path.as_ref().filter(|folder| !folder.as_os_str().is_empty());
        let files = folder.map(|folder| {
            (folder.join(&flags.metrics_cert_name), folder.join(&flags.metrics_cert_key))
        });
        let acceptor = if let Some((certificate, key)) = &files {
            load(certificate, key)?
        } else {
            let made = rcgen::generate_simple_self_signed([
                "localhost".to_owned(),
                "127.0.0.1".to_owned(),
            ])?;
            build(
                vec![made.cert.der().clone()],
                PrivatePkcs8KeyDer::from(made.signing_key.serialize_der()).into(),
            )?
        };
        Ok(Self { files, last_good: Mutex::new(acceptor) })
    }

    /// Scrapes are rare, so reading the files for each is the simplest way to follow a rotation.
    pub fn acceptor(&self) -> TlsAcceptor {
        match self.files.as_ref().map(|(certificate, key)| load(certificate, key)) {
            Some(Ok(fresh)) => *self.last_good.lock() = fresh,
            Some(Err(error)) => tracing::warn!(%error, "keeping the previous metrics certificate"),
            None => {}
        }
        self.last_good.lock().clone()
    }
}

fn load(certificate: &Path, key: &Path) -> Result<TlsAcceptor, BoxError> {
    let chain = CertificateDer::pem_file_iter(certificate)
        .and_then(Iterator::collect)
        .map_err(|error| format!("{}: {error}", certificate.display()))?;
    build(
        chain,
        PrivateKeyDer::from_pem_file(key).map_err(|error| format!("{}: {error}", key.display()))?,
    )
}

fn build(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
) -> Result<TlsAcceptor, BoxError> {
    let builder =
        ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    Ok(Arc::new(
        builder
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?,
    )
    .into())
}
