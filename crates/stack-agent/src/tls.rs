//! An agent's certificate, and trust in exactly that one.

use std::sync::Arc;

use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ServerConfig};
use server_kit::tls;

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
        let made = tls::self_signed(&[SERVER_NAME]).map_err(unusable)?;
        Ok(Self { certificate: made.certificate, key: made.key.into() })
    }

    /// The settings of a server that has this identity.
    ///
    /// # Errors
    /// If the certificate or key is malformed, or they do not belong together.
    pub fn server_config(&self) -> Result<Arc<ServerConfig>, TlsError> {
        let key = PrivateKeyDer::from_pem_slice(self.key.expose().as_bytes())
            .map_err(|_: pem::Error| unusable("the key is not in PEM"))?;
        tls::server(vec![parse(&self.certificate)?], key).map_err(unusable)
    }
}

pub(crate) fn client_config(certificate: &str) -> Result<Arc<ClientConfig>, TlsError> {
    tls::client(parse(certificate)?).map_err(unusable)
}

fn parse(certificate: &str) -> Result<CertificateDer<'static>, TlsError> {
    CertificateDer::from_pem_slice(certificate.as_bytes()).map_err(unusable)
}

fn unusable(error: impl std::fmt::Display) -> TlsError {
    TlsError(error.to_string())
}
