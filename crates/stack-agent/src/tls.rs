//! An agent's certificate, and trust in exactly that one.

use std::sync::Arc;

use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use crate::protocol::Secret;

/// The name in every agent's certificate. The key tells agents apart, so addresses may change.
pub(crate) const SERVER_NAME: &str = "stack-agent";

/// A self-signed certificate that does not expire, and its key. One belongs to one workspace.
#[derive(Clone, Debug)]
pub struct Identity {
    /// The certificate in PEM: the agent's `tls.crt`, and what a [`Client`](crate::Client) trusts.
    pub certificate: String,
    /// The key in PEM: the agent's `tls.key`.
    pub key: Secret,
}

/// Why a certificate or key cannot be made or used.
#[derive(Debug, thiserror::Error)]
#[error("unusable TLS identity: {0}")]
pub struct TlsError(String);

impl Identity {
    /// A new identity.
    ///
    /// # Errors
    /// If the system has no randomness to give.
    pub fn generate() -> Result<Self, TlsError> {
        let made =
            rcgen::generate_simple_self_signed([SERVER_NAME.to_owned()]).map_err(unusable)?;
        Ok(Self { certificate: made.cert.pem(), key: made.signing_key.serialize_pem().into() })
    }

    /// The settings of a server that has this identity.
    ///
    /// # Errors
    /// If the certificate or key is malformed, or they do not belong together.
    pub fn server_config(&self) -> Result<Arc<ServerConfig>, TlsError> {
        let key = PrivateKeyDer::from_pem_slice(self.key.expose().as_bytes())
            .map_err(|_: pem::Error| unusable("the key is not in PEM"))?;
        let chain = vec![parse(&self.certificate)?];
        let config = ServerConfig::builder_with_provider(Arc::new(default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(unusable)?
            .with_no_client_auth()
            .with_single_cert(chain, key);
        Ok(Arc::new(config.map_err(unusable)?))
    }
}

pub(crate) fn client_config(certificate: &str) -> Result<Arc<ClientConfig>, TlsError> {
    let mut roots = RootCertStore::empty();
    roots.add(parse(certificate)?).map_err(unusable)?;
    Ok(Arc::new(
        ClientConfig::builder_with_provider(Arc::new(default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(unusable)?
            .with_root_certificates(roots)
            .with_no_client_auth(),
    ))
}

fn parse(certificate: &str) -> Result<CertificateDer<'static>, TlsError> {
    CertificateDer::from_pem_slice(certificate.as_bytes()).map_err(unusable)
}

fn unusable(error: impl std::fmt::Display) -> TlsError {
    TlsError(error.to_string())
}
