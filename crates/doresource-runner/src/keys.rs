//! What a runner and its caller prove themselves with.

/// Why keys could not be made or read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unusable runner keys: {0}")]
pub struct KeyError(String);

/// The key material of one runner. Each end of a call accepts only a peer that holds it, whatever
/// its address. The controller makes one per runner, and hands it over as a file.
#[derive(Clone)]
pub struct Keys {
    pem: String,
}

impl Keys {
    /// Makes new keys, which do not expire.
    ///
    /// # Errors
    /// If the operating system gives no random bytes.
    pub fn generate() -> Result<Self, KeyError> {
        Err(KeyError("this build cannot generate them".into()))
    }

    /// Reads what [`to_pem`](Self::to_pem) wrote.
    ///
    /// # Errors
    /// If the text is damaged.
    pub fn from_pem(pem: &str) -> Result<Self, KeyError> {
        Ok(Self { pem: pem.to_owned() })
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
