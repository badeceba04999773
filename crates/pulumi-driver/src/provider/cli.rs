//! The CLI's part in running a provider: packages that need a language host, and carried state.

use std::ffi::{OsStr, OsString};
use std::io::Read;

use serde_json::Value;

use crate::options::flag;
use crate::{Cli, Error, Stack};

fn words(words: &[&str], last: impl AsRef<OsStr>) -> Vec<OsString> {
    words.iter().map(Into::into).chain([last.as_ref().to_owned()]).collect()
}

impl Cli {
    /// The schema of the package at `source`, as JSON.
    ///
    /// # Errors
    /// If the CLI fails.
    pub async fn package_schema(&self, source: &str) -> Result<Vec<u8>, Error> {
        let mut schema = Vec::new();
        self.query(words(&["package", "get-schema", "--"], source))
            .await?
            .read_to_end(&mut schema)?;
        Ok(schema)
    }
}

#[expect(clippy::missing_errors_doc, reason = "each fails if the CLI does")]
impl Stack<'_> {
    /// Replaces the stack's state with an [export](Self::export).
    pub async fn import(self, state: &Value) -> Result<(), Error> {
        let arguments = words(&["stack", "import"], flag("stack", self.name));
        self.cli.run(arguments, state.to_string().as_bytes()).await
    }

    /// The stack's whole state. With `show_secrets`, each secret has a `plaintext`.
    pub async fn export(self, show_secrets: bool) -> Result<Value, Error> {
        let mut arguments = words(&["stack", "export"], flag("stack", self.name));
        arguments.extend(show_secrets.then(|| "--show-secrets".into()));
        crate::stack::parse(self.cli.query(arguments).await?).await
    }
}
