//! A run's log, and the secrets that are kept out of it and out of its outcome.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use pulumi_driver::{Error, Stack};
use secret_redactor::Redactor;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::protocol::printable;

const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
/// Less than the driver passes on, since its cut may leave a part of a secret that nothing matches.
const MAX_LINE_BYTES: usize = 15 << 10;
/// What Go and Python escape in a part of a URL, and what JavaScript does.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const RESERVED_IN_SCRIPT: &AsciiSet =
    &RESERVED.remove(b'!').remove(b'\'').remove(b'(').remove(b')').remove(b'*');
/// A shorter secret is not masked, and a longer one is a key or a document, which no URL holds.
const URL_SECRET_BYTES: RangeInclusive<usize> = 3..=1024;

/// Takes each line of a log, once it is redacted.
pub(crate) type Print = Arc<dyn Fn(&str) + Send + Sync>;

/// A program or a provider may quote secrets that only the state knows, and reading those costs runs
/// of the CLI. So from an error or a message of theirs on, lines are held back until the state has
/// been read.
pub(super) struct Log {
    redactor: Mutex<Redactor>,
    held: Mutex<Held>,
    print: Print,
}

#[derive(Default)]
struct Held {
    /// Both ends of a nameless file, so that any amount costs no memory.
    spool: Option<(File, BufReader<File>)>,
    lines: usize,
    /// Those that came after the state was last read.
    messages: usize,
}

impl Log {
    pub fn new(redactor: Redactor, print: Print) -> Self {
        Self { redactor: redactor.into(), held: Mutex::default(), print }
    }

    pub fn write(&self, line: &str) {
        let mut held = self.held.lock();
        held.messages += usize::from(line.contains("error:"));
        if held.messages == 0 {
            self.print(line);
        } else if held.push(line).is_ok() {
            held.lines += 1;
        }
    }

    /// Notes that the next lines may show a message of a program or a provider.
    pub fn expect_message(&self) {
        self.held.lock().messages += 1;
    }

    pub fn has_messages(&self) -> bool {
        self.held.lock().messages > 0
    }

    /// Adds the secrets of the stack's state and config. Its CLI must not write to this log.
    pub async fn learn_secrets(&self, stack: Stack<'_>) -> Result<(), Error> {
        let (state, config) = tokio::join!(stack.secrets_in_state(), stack.secrets_in_config());
        // Config that cannot be read has not reached a program either.
        for secret in state.iter().chain(&config).flatten() {
            conceal(secret, &mut self.redactor.lock());
        }
        state.map(drop)
    }

    /// Lets out what is held, from time to time, while an operation runs. The engine stores a secret
    /// before it hands it to the program or to another resource.
    pub async fn keep_flowing(&self, stack: Stack<'_>) -> Infallible {
        let mut pause = SHORTEST_PAUSE;
        loop {
            let backlog = self.backlog();
            // Afterwards, since what a failed create returned is stored only after its error is shown.
            sleep(pause).await;
            let (started, Some(covered)) = (Instant::now(), backlog) else { continue };
            if self.learn_secrets(stack).await.is_ok() {
                self.release(covered);
            }
            // Reading a large state must not crowd out the operation.
            pause = SHORTEST_PAUSE.max(started.elapsed() * 4);
        }
    }

    /// Drops what is held, for when the state cannot be read.
    pub fn withhold(&self) {
        let lines = std::mem::take(&mut *self.held.lock()).lines;
        if lines > 0 {
            self.print(&format!("[{lines} lines withheld: they could not be checked for secrets]"));
        }
    }

    pub fn redact(&self, text: &str) -> String {
        self.redactor.lock().redact(text)
    }

    /// How many lines and messages wait for the state to be read.
    fn backlog(&self) -> Option<(usize, usize)> {
        let held = self.held.lock();
        (held.messages > 0).then_some((held.lines, held.messages))
    }

    fn release(&self, (lines, messages): (usize, usize)) {
        let mut held = self.held.lock();
        held.messages -= messages;
        let count = if held.messages == 0 { held.lines } else { lines };
        held.lines -= count;
        let spooled = held.spool.iter_mut().flat_map(|(_, reader)| reader.lines());
        spooled.take(count).map_while(Result::ok).for_each(|line| self.print(&line));
    }

    fn print(&self, line: &str) {
        let end = line.floor_char_boundary(MAX_LINE_BYTES);
        let shown = {
            let redactor = self.redactor.lock();
            let kept = redactor.find(line).into_iter().filter(|place| place.start < end);
            redactor.mask(&line[..end], kept.map(|it| it.start..it.end.min(end)).collect())
        };
        let note = if end < line.len() { "… [the line is cut]" } else { "" };
        (self.print)(&(printable(&shown) + note));
    }
}

impl Held {
    fn push(&mut self, line: &str) -> io::Result<()> {
        let (writer, _) = if let Some(spool) = &mut self.spool {
            spool
        } else {
            let file = tempfile::NamedTempFile::new()?;
            let reader = BufReader::new(file.reopen()?);
            self.spool.insert((file.into_file(), reader))
        };
        writer.write_all([line, "\n"].concat().as_bytes())
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        let lines = self.held.get_mut().lines;
        self.release((lines, 0));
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
    // As in a connection string, which errors like to quote.
    if URL_SECRET_BYTES.contains(&secret.trim().len()) {
        for reserved in [RESERVED, RESERVED_IN_SCRIPT] {
            let encoded = utf8_percent_encode(secret.trim(), reserved).to_string();
            redactor.add(&encoded.replace("%20", "+"));
            redactor.add(&encoded);
        }
    }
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
    fn a_line_waits_for_a_reading_of_the_state_that_began_after_its_message() {
        let printed = Arc::new(Mutex::new(String::new()));
        let sink = printed.clone();
        let log =
            Log::new(Redactor::default(), Arc::new(move |line| sink.lock().extend([line, ";"])));
        let say = |line| {
            log.expect_message();
            log.write(line);
        };
        let learn = |secret, covered: Option<_>| {
            log.redactor.lock().add(secret);
            log.release(covered.unwrap());
            std::mem::take(&mut *printed.lock())
        };
        log.write("start");
        say("a plum");
        let covered = log.backlog();
        say("a lime");
        assert_eq!(learn("plum", covered), "start;a [secret];");
        let covered = log.backlog();
        log.write("step");
        assert_eq!(learn("lime", covered), "a [secret];step;");
        say("a pear");
        log.withhold();
        log.write("error: end");
        assert_eq!(log.backlog(), Some((1, 1)));
        drop(log);
        let rest = "[1 lines withheld: they could not be checked for secrets];error: end;";
        assert_eq!(*printed.lock(), rest);
    }

    #[test]
    fn a_long_line_is_cut_without_leaving_a_part_of_a_secret() {
        let (printed, mut redactor) = (Arc::new(Mutex::new(String::new())), Redactor::default());
        let sink = printed.clone();
        redactor.add("damson");
        let log = Log::new(redactor, Arc::new(move |line| sink.lock().push_str(line)));
        let (start, rest) = ("x".repeat(MAX_LINE_BYTES - 3), "x".repeat(1000));
        log.write(&format!("{start}damson{rest}dams"));
        assert_eq!(printed.lock().strip_prefix(&start), Some("[secret]… [the line is cut]"));
    }

    #[test]
    fn a_secret_is_masked_within_a_url() {
        let mut redactor = Redactor::default();
        conceal_text("p@ss w(rd)", &mut redactor);
        conceal_text("/", &mut redactor);
        let urls = "db://app:p%40ss%20w(rd)@host?a=p%40ss+w%28rd%29&b=%2F";
        assert_eq!(redactor.redact(urls), "db://app:[secret]@host?a=[secret]&b=%2F");
    }

    #[test]
    fn the_parts_of_a_secret_are_masked_on_their_own() {
        let mut redactor = Redactor::default();
        let secret = r#"{"pin": 4711, "hosts": [{"url": "postgres://app:p%40ss@db"}], "on": true}"#;
        conceal_text(secret, &mut redactor);
        assert_eq!(redactor.redact("pin 4711, p@ss, true"), "pin [secret], [secret], true");
    }
}
