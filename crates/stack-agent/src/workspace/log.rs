//! A run's log, and the secrets that are kept out of it and out of its outcome.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, Write};

use parking_lot::Mutex;
use pulumi_driver::Stack;
use secret_redactor::Redactor;
use serde_json::Value;

/// Errors may quote secrets that only the state knows, and reading those costs runs of the CLI. So
/// from the first error on, lines are held back until the log is dropped.
pub(super) struct Log {
    redactor: Mutex<Redactor>,
    held: Mutex<Option<io::Result<File>>>,
}

impl Log {
    pub fn new(redactor: Redactor) -> Self {
        Self { redactor: redactor.into(), held: Mutex::default() }
    }

    pub fn write(&self, line: &str) {
        let mut held = self.held.lock();
        if held.is_none() && !line.contains("error:") {
            self.print(line);
        } else if let Ok(file) = held.get_or_insert_with(tempfile::tempfile) {
            let _ = writeln!(file, "{line}");
        }
    }

    /// Adds the secrets of the stack's state and config. What cannot be read, the failed operation
    /// could not read either.
    pub async fn learn_secrets(&self, stack: Stack<'_>) {
        let (state, config) = tokio::join!(stack.secrets_in_state(), stack.secrets_in_config());
        let mut redactor = self.redactor.lock();
        for secret in [state, config].into_iter().flatten().flatten() {
            conceal(&secret, &mut redactor);
        }
    }

    pub fn redact(&self, text: &str) -> String {
        self.redactor.lock().redact(text)
    }

    fn print(&self, line: &str) {
        let _ = writeln!(io::stdout(), "{}", self.redact(line));
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        if let Some(Ok(mut held)) = self.held.get_mut().take()
            && held.rewind().is_ok()
        {
            BufReader::new(held).lines().map_while(Result::ok).for_each(|line| self.print(&line));
        }
    }
}

/// Masks each text and number in `secret`.
pub(super) fn conceal(secret: &Value, redactor: &mut Redactor) {
    match secret {
        Value::String(text) => conceal_text(text, redactor),
        Value::Number(number) => redactor.add(&number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| conceal(item, redactor)),
        Value::Object(fields) => fields.values().for_each(|field| conceal(field, redactor)),
        Value::Null | Value::Bool(_) => {}
    }
}

/// Masks `secret`, and what a program may take out of it: the fields of JSON, or a URL's password.
pub(super) fn conceal_text(secret: &str, redactor: &mut Redactor) {
    redactor.add(secret);
    conceal_password(secret, redactor);
    if let Ok(json @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(secret) {
        conceal(&json, redactor);
    }
}

pub(super) fn conceal_password(text: &str, redactor: &mut Redactor) {
    if let Some(password) = url::Url::parse(text).as_ref().ok().and_then(url::Url::password) {
        redactor.add(password);
        redactor.add(&percent_encoding::percent_decode_str(password).decode_utf8_lossy());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_of_a_secret_are_masked_on_their_own() {
        let mut redactor = Redactor::default();
        let secret = r#"{"pin": 4711, "hosts": [{"url": "postgres://app:p%40ss@db"}], "on": true}"#;
        conceal_text(secret, &mut redactor);
        assert_eq!(redactor.redact("pin 4711, p@ss, true"), "pin [secret], [secret], true");
    }
}
