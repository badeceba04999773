//! A throwaway certificate authority.

use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};

use crate::OrFail;

pub(crate) struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its key, in PEM.
pub(crate) struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Authority {
    pub fn new() -> Self {
        let mut params = subject("reconcile-testkit", &[]);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, new_key()).or_fail("create an authority"))
    }

    pub fn certificate(&self) -> String {
        self.0.pem()
    }

    pub fn server(&self, hosts: &[&str]) -> Identity {
        self.sign(&subject("server", hosts))
    }

    pub fn client(&self, user: &str, group: Option<&str>) -> Identity {
        let mut params = subject(user, &[]);
        if let Some(group) = group {
            params.distinguished_name.push(DnType::OrganizationName, group);
        }
        self.sign(&params)
    }

    /// A server for `host` that admits only this authority's clients.
    pub fn mutual_tls(&self, host: &str) -> ServerConfig {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).or_fail("trust an authority");
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let identity = self.server(&[host]);
        let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes());
        let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes());
        ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .or_fail("choose TLS versions")
            .with_client_cert_verifier(clients.build().or_fail("verify clients"))
            .with_single_cert(
                vec![certificate.or_fail("read a certificate")],
                key.or_fail("read a key"),
            )
            .or_fail("configure TLS")
    }

    fn sign(&self, params: &CertificateParams) -> Identity {
        let key = new_key();
        let certificate = params.signed_by(&key, &self.0).or_fail("sign a certificate");
        Identity { certificate: certificate.pem(), key: key.serialize_pem() }
    }
}

pub(crate) fn new_key() -> KeyPair {
    KeyPair::generate().or_fail("generate a key")
}

fn subject(name: &str, hosts: &[&str]) -> CertificateParams {
    let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
    let mut params = CertificateParams::new(hosts).or_fail("describe a certificate");
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}
