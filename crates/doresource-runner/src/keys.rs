//! What a runner and its caller prove themselves with.

use std::sync::Arc;

use rustls::{
    ClientConfig, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use server_kit::tls;

/// The name in every runner's certificate. The key tells runners apart.
pub(crate) const SERVER_NAME: &str = "doresource-runner";

/// Why keys could not be made or read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unusable runner keys: {0}")]
pub struct KeyError(String);

/// The key material of one runner. Each end of a call accepts only a peer that holds it, whatever
/// its address. The controller makes one per runner, and hands it over as a file.
#[derive(Clone)]
pub struct Keys {
    pem: String,
    pub(crate) client: Arc<ClientConfig>,
    pub(crate) server: Arc<ServerConfig>,
}

impl Keys {
    /// Makes new keys, which do not expire.
    ///
    /// # Errors
    /// If the operating system gives no random bytes.
    pub fn generate() -> Result<Self, KeyError> {
        let made = tls::self_signed(&[SERVER_NAME]).map_err(unusable)?;
        Self::from_pem(&(made.certificate + &made.key))
    }

    /// Reads what [`to_pem`](Self::to_pem) wrote.
    ///
    /// # Errors
    /// If the text is damaged.
    pub fn from_pem(pem: &str) -> Result<Self, KeyError> {
        // The parser's errors may quote the key.
        let text = pem.trim_start_matches('\u{feff}').as_bytes();
        let certificate = CertificateDer::from_pem_slice(text)
            .map_err(|_| unusable("there is no certificate in PEM"))?;
        let key = PrivateKeyDer::from_pem_slice(text)
            .map_err(|_| unusable("there is no private key in PEM"))?;
        let (client, server) = tls::mutual(certificate, key).map_err(unusable)?;
        Ok(Self { pem: pem.to_owned(), client, server })
    }

    /// The content of the file for `--keys`. It is secret.
    pub fn to_pem(&self) -> &str {
        &self.pem
    }
}

impl std::fmt::Debug for Keys {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Keys(..)")
    }
}

fn unusable(cause: impl std::fmt::Display) -> KeyError {
    KeyError(cause.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_survive_an_editor_and_damage_is_named() {
        let pem = Keys::generate().unwrap().pem;
        Keys::from_pem(&format!("\u{feff}{}", pem.replace('\n', "\r\n"))).unwrap();
        let error = Keys::from_pem(&pem[..pem.len() - 40]).unwrap_err();
        assert_eq!(error.to_string(), "unusable runner keys: there is no private key in PEM");
    }
}
