//! Self-signed certificates, and trust in exactly one. The key tells servers apart, so their
//! addresses may change.

use std::sync::Arc;

use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivateKeyDer},
    server::{VerifierBuilderError, WebPkiClientVerifier},
    version::TLS13,
};

/// A certificate and its key, in PEM.
pub struct SelfSigned {
    /// It does not expire.
    pub certificate: String,
    /// It is secret.
    pub key: String,
}

/// Why a certificate or key cannot be made or used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A name is unfit, or the system has no randomness to give.
    #[error(transparent)]
    Generate(#[from] rcgen::Error),
    /// The certificate or key is malformed, or they do not belong together.
    #[error(transparent)]
    Unusable(#[from] rustls::Error),
    /// The certificate cannot vouch for callers.
    #[error(transparent)]
    Verifier(#[from] VerifierBuilderError),
}

/// A new certificate for these host names or addresses.
///
/// # Errors
/// If a name is unfit, or the system has no randomness to give.
pub fn self_signed(names: &[&str]) -> Result<SelfSigned, Error> {
    let names: Vec<_> = names.iter().map(ToString::to_string).collect();
    let made = rcgen::generate_simple_self_signed(names)?;
    Ok(SelfSigned { certificate: made.cert.pem(), key: made.signing_key.serialize_pem() })
}

/// The settings of a server that takes any caller.
///
/// # Errors
/// If the certificate or key is malformed, or they do not belong together.
pub fn server(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
) -> Result<Arc<ServerConfig>, Error> {
    let builder = ServerConfig::builder_with_provider(default_provider().into());
    let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
    Ok(builder.with_single_cert(chain, key)?.into())
}

/// The settings of a client that trusts only `certificate`.
///
/// # Errors
/// If the certificate is malformed.
pub fn client(certificate: CertificateDer<'static>) -> Result<Arc<ClientConfig>, Error> {
    let builder = ClientConfig::builder_with_provider(default_provider().into());
    let builder = builder.with_safe_default_protocol_versions()?;
    Ok(builder.with_root_certificates(only(certificate)?).with_no_client_auth().into())
}

/// The settings of two ends that each accept only a peer that holds `key` too.
///
/// # Errors
/// If the certificate or key is malformed, or they do not belong together.
pub fn mutual(
    certificate: CertificateDer<'static>,
    key: PrivateKeyDer<'static>,
) -> Result<(Arc<ClientConfig>, Arc<ServerConfig>), Error> {
    let (roots, crypto) = (only(certificate.clone())?, Arc::new(default_provider()));
    let callers = WebPkiClientVerifier::builder_with_provider(roots.clone(), crypto.clone());
    let server = ServerConfig::builder_with_provider(crypto.clone())
        .with_protocol_versions(&[&TLS13])?
        .with_client_cert_verifier(callers.build()?)
        .with_single_cert(vec![certificate.clone()], key.clone_key())?;
    let client = ClientConfig::builder_with_provider(crypto)
        .with_protocol_versions(&[&TLS13])?
        .with_root_certificates(roots)
        .with_client_auth_cert(vec![certificate], key)?;
    Ok((client.into(), server.into()))
}

fn only(certificate: CertificateDer<'static>) -> Result<Arc<RootCertStore>, Error> {
    let mut roots = RootCertStore::empty();
    roots.add(certificate)?;
    Ok(roots.into())
}
