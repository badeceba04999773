//! A stack's outputs, and which of them are secret.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read};

use serde_json::Value;

use crate::provider::has_secret;
use crate::stack::{decode, malformed};
use crate::{Error, Report, Stack};

/// For one output. It leaves room for whatever the output is then put into, which must be read too.
pub(crate) const MAX_DEPTH: usize = 64;
/// Outputs in a longer line of the event log are not looked at.
const MAX_LINE_BYTES: u64 = 256 << 10;
const STACK_TYPE: &str = "pulumi:pulumi:Stack";

pub(crate) type Values = BTreeMap<String, Value>;

/// One output of a stack.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct Output {
    /// The value, secrets in clear.
    pub value: Value,
    /// Whether any part of it is secret.
    pub secret: bool,
}

impl Stack<'_> {
    /// The stack's outputs. `up` is the report of the run that has just set them, or an empty one.
    ///
    /// The CLI shows either the secrets or which outputs have them. A report can save asking twice.
    ///
    /// # Errors
    /// [`Error::OutputsTooLarge`] beyond `max_bytes` of JSON, [`Error::TooDeep`] beyond 64 levels
    /// of nesting, or the CLI's failure.
    pub async fn outputs(
        self,
        max_bytes: usize,
        up: &Report,
    ) -> Result<BTreeMap<String, Output>, Error> {
        let masked = self.read_outputs(&["stack", "output", "--json"], max_bytes);
        let clear = self.read_outputs(&["stack", "output", "--json", "--show-secrets"], max_bytes);
        let logged = &up.logged_outputs;
        let (masked, clear) = if logged.values().any(has_secret) {
            let clear = clear.await?;
            (if accounts_for(logged, &clear) { logged.clone() } else { masked.await? }, clear)
        } else {
            let masked = masked.await?;
            let clear = if masked.values().any(is_masked) { clear.await? } else { masked.clone() };
            (masked, clear)
        };
        let outputs = clear.into_iter().map(|(name, value)| {
            let secret = masked.get(&name).is_none_or(is_masked);
            (name, Output { value, secret })
        });
        Ok(outputs.collect())
    }

    async fn read_outputs(self, words: &[&str], max_bytes: usize) -> Result<Values, Error> {
        let answer = self.cli.query(self.command(words)).await?;
        // The CLI indents its answer, so the exact limit applies only after parsing.
        if answer.metadata()?.len() / 8 > max_bytes as u64 {
            return Err(Error::OutputsTooLarge(max_bytes));
        }
        let outputs: Values = match decode(answer).await? {
            Err(error) if error.to_string().starts_with("recursion limit") => Err(Error::TooDeep),
            decoded => decoded.map_err(|error| malformed(&error)),
        }?;
        if outputs.values().any(|value| depth(value) > MAX_DEPTH) {
            return Err(Error::TooDeep);
        }
        let size: usize =
            outputs.iter().map(|(name, value)| name.len() + value.to_string().len()).sum();
        if size > max_bytes { Err(Error::OutputsTooLarge(max_bytes)) } else { Ok(outputs) }
    }
}

/// The stack's outputs as an event log shows them: without secrets, and not always exactly.
pub(crate) fn logged(mut log: impl BufRead) -> io::Result<Values> {
    let (mut outputs, mut line) = (Values::new(), Vec::new());
    while (&mut log).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        if !line.ends_with(b"\n") {
            log.skip_until(b'\n')?;
        } else if let Some(found) = of_stack(&line) {
            outputs = found;
        }
        line.clear();
    }
    Ok(outputs)
}

fn of_stack(line: &[u8]) -> Option<Values> {
    // Most lines are about something else, and need no parsing.
    let line = str::from_utf8(line).ok().filter(|line| line.contains(r#""resOutputsEvent""#))?;
    let mut event: Value = serde_json::from_str(line).ok()?;
    let state = event.pointer_mut("/resOutputsEvent/metadata/new")?;
    let is_stack = state["type"] == STACK_TYPE;
    serde_json::from_value(state.get_mut("outputs").filter(|_| is_stack)?.take()).ok()
}

/// An output may count as plain only if the log has shown that very value.
fn accounts_for(logged: &Values, clear: &Values) -> bool {
    let is_known = |name, value| logged.get(name).is_some_and(|it| it == value || has_secret(it));
    clear.iter().all(|(name, value)| is_known(name, value))
}

fn is_masked(value: &Value) -> bool {
    has_secret(value) || value.to_string().contains("[secret]")
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::provider::secret;

    fn values(object: Value) -> Values {
        serde_json::from_value(object).unwrap()
    }

    #[test]
    fn only_the_stacks_own_line_is_read_and_only_if_it_is_short() {
        let line = |kind: &str, value: &str| {
            let new = json!({"type": kind, "outputs": {"a": value}});
            format!("{}\n", json!({"resOutputsEvent": {"metadata": {"new": new}}}))
        };
        let huge = line(STACK_TYPE, &"x".repeat(1 << 20));
        let log = [&huge, &line(STACK_TYPE, "ours"), &line("a:b:C", "theirs"), "[\n", "{\"torn"];
        assert_eq!(logged(log.concat().as_bytes()).unwrap(), values(json!({"a": "ours"})));
        assert_eq!(logged(huge.as_bytes()).unwrap(), Values::new());
    }

    #[test]
    fn a_log_that_lacks_or_alters_an_output_is_not_believed() {
        let logged = values(json!({"plain": "a", "nested": [secret(Value::Null)]}));
        assert!(accounts_for(&logged, &values(json!({"plain": "a", "nested": ["s"]}))));
        assert!(!accounts_for(&logged, &values(json!({"plain": "b"}))));
        assert!(!accounts_for(&logged, &values(json!({"other": "a"}))));
    }
}
