//! Sets a stack's config in few commands, with no secret on any command line.

use std::ffi::OsString;

use semver::Version;
use serde_json::{Map, Value, json};

use crate::options::flag;
use crate::{Error, Stack};

/// The first CLI with `config set-all --json`.
const JSON_CONFIG: Version = Version::new(3, 202, 0);
/// Linux refuses any one argument over 128 KiB.
const MAX_BATCH_BYTES: usize = 120 << 10;

/// One config value.
#[derive(Clone, PartialEq)]
pub struct Setting {
    /// `NAME` or `NAMESPACE:NAME`.
    pub key: String,
    /// The key is a path into a map or list. The value must then be a string.
    pub path: bool,
    /// Encrypt the value.
    pub secret: bool,
    /// The value. One that is secret, or over 120 KiB, and not a string, is stored as its JSON
    /// text, which programs parse as they would the object.
    pub value: Value,
}

/// Config that [an operation sets itself](Stack::with_inline), which saves a run of the CLI.
#[derive(Default)]
pub struct InlineConfig(Vec<String>);

impl InlineConfig {
    /// `None` unless each setting is a plain string that is no path, and all fit a command line.
    pub fn new(settings: &[Setting]) -> Option<Self> {
        let simple = settings.iter().all(|setting| setting.value.is_string() && !setting.path);
        // The flag has the syntax that every CLI takes for `config set-all`.
        match batches(settings, &Version::new(3, 0, 0)).ok().filter(|_| simple)?.as_mut_slice() {
            [] => Some(Self::default()),
            [Batch::Pairs { pairs, .. }] => Some(Self(std::mem::take(pairs))),
            _ => None,
        }
    }

    /// Whether it sets nothing.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn flags(&self) -> impl Iterator<Item = OsString> {
        self.0.iter().map(|pair| flag("config", pair))
    }
}

/// One run of the CLI.
#[derive(Debug, PartialEq)]
enum Batch {
    Json(Map<String, Value>),
    Pairs { path: bool, pairs: Vec<String> },
    Stdin { key: String, path: bool, secret: bool, text: String },
}

#[expect(clippy::missing_errors_doc, reason = "the type's documentation says it once")]
impl Stack<'_> {
    /// Applies `settings` in order. `version` is the CLI's. Nothing is set if any is invalid.
    pub async fn set_config(self, settings: &[Setting], version: &Version) -> Result<(), Error> {
        for batch in batches(settings, version)? {
            let mut input = String::new();
            let (verb, path, rest): (_, _, Vec<OsString>) = match batch {
                Batch::Json(all) => {
                    ("set-all", false, vec![flag("json", Value::from(all).to_string())])
                }
                Batch::Pairs { path, pairs } => {
                    ("set-all", path, pairs.iter().map(|pair| flag("plaintext", pair)).collect())
                }
                Batch::Stdin { key, path, secret, text } => {
                    // The CLI drops one last newline, which must not be the value's own.
                    input = text + "\n";
                    let storage = if secret { "--secret" } else { "--plaintext" };
                    ("set", path, vec![storage.into(), "--".into(), key.into()])
                }
            };
            let mut arguments = self.configured(&["config", verb]);
            arguments.extend(path.then(|| "--path".into()).into_iter().chain(rest));
            self.cli.run(arguments, input.as_bytes()).await?;
        }
        Ok(())
    }

    /// Imports ESC environments, which only Pulumi Cloud has.
    pub async fn add_environments(self, names: &[String]) -> Result<(), Error> {
        let mut arguments = self.configured(&["config", "env", "add", "--yes"]);
        arguments.extend(["--".into()].into_iter().chain(names.iter().map(Into::into)));
        self.cli.run(arguments, b"").await
    }
}

fn batches(settings: &[Setting], version: &Version) -> Result<Vec<Batch>, Error> {
    let (mut batches, mut size) = (Vec::new(), 0);
    for setting in settings {
        let (next, next_size) = alone(setting, version)?;
        size += next_size;
        match (batches.last_mut().filter(|_| size <= MAX_BATCH_BYTES), next) {
            // The CLI applies a document in random order, so each name may be in it only once.
            (Some(Batch::Json(all)), Batch::Json(one))
                if !all.keys().any(|key| one.keys().any(|new| name(key) == name(new))) =>
            {
                all.extend(one);
            }
            (Some(Batch::Pairs { path, pairs }), Batch::Pairs { path: same, pairs: one })
                if *path == same =>
            {
                pairs.extend(one);
            }
            (_, next) => {
                batches.push(next);
                size = next_size;
            }
        }
    }
    Ok(batches)
}

/// The batch that sets only `setting`, and its size on the command line.
fn alone(setting: &Setting, version: &Version) -> Result<(Batch, usize), Error> {
    let &Setting { ref key, path, secret, ref value } = setting;
    let invalid = |problem| Err(Error::InvalidConfig { key: key.clone(), problem });
    if name(key).is_empty() || key.contains('\0') {
        return invalid("is not a name");
    }
    if path && !value.is_string() {
        return invalid("is a path, so its value must be a string");
    }
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let has_json = *version >= JSON_CONFIG;
    if !secret && !value.is_string() && !has_json {
        let (feature, actual) = ("config that is not a string", version.clone());
        return Err(Error::VersionTooLow { feature, needed: JSON_CONFIG, actual });
    }
    let size = 2 * key.len() + Value::from(text.as_str()).to_string().len() + 64;
    let on_command_line = !secret && size <= MAX_BATCH_BYTES;
    let splits_cleanly =
        !key.contains('=') && !key.starts_with(['"', '\'']) && !text.contains('\0');
    let batch = if on_command_line && has_json && !path {
        // The CLI reads the value from its text. It only asks whether there is an `objectValue`.
        let (key, entry) = match value {
            Value::String(_) => (key.clone(), json!({"value": text})),
            _ => (as_path(key), json!({"value": text, "objectValue": {}})),
        };
        Batch::Json(Map::from_iter([(key, entry)]))
    } else if on_command_line && splits_cleanly {
        Batch::Pairs { path, pairs: vec![format!("{key}={text}")] }
    } else {
        Batch::Stdin { key: key.clone(), path, secret, text }
    };
    Ok((batch, size))
}

fn name(key: &str) -> &str {
    key.rsplit(':').next().unwrap_or(key)
}

/// The CLI takes the key of anything but a string for a path, so `a.b` must be quoted.
fn as_path(key: &str) -> String {
    let name = name(key);
    if !name.contains(['.', '[', ']', '*']) {
        return key.to_owned();
    }
    format!("{}[\"{}\"]", &key[..key.len() - name.len()], name.replace('"', "\\\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: Version = Version::new(3, 201, 0);

    fn plain(key: &str, value: impl Into<Value>) -> Setting {
        Setting { key: key.into(), path: false, secret: false, value: value.into() }
    }

    #[test]
    fn plain_values_share_a_command_and_secrets_use_standard_input() {
        let settings =
            [plain("a", "x"), plain("b", 1), Setting { secret: true, ..plain("c", "s") }];
        let batches = batches(&settings, &JSON_CONFIG).unwrap();
        assert!(matches!(&batches[..], [Batch::Json(all), Batch::Stdin { .. }] if all.len() == 2));
    }

    #[test]
    fn an_old_cli_takes_only_strings() {
        let pairs = vec!["a=x=y".to_owned(), "-b=".to_owned()];
        let strings = batches(&[plain("a", "x=y"), plain("-b", "")], &OLD).unwrap();
        assert_eq!(strings, [Batch::Pairs { path: false, pairs }]);
        assert!(matches!(batches(&[plain("a", 1)], &OLD), Err(Error::VersionTooLow { .. })));
    }

    #[test]
    fn only_plain_strings_that_split_cleanly_go_inline() {
        let flags = InlineConfig::new(&[plain("-a", "x=y"), plain("b", "")]).unwrap();
        assert_eq!(flags.flags().collect::<Vec<_>>(), ["--config=-a=x=y", "--config=b="]);
        for unfit in [
            Setting { secret: true, ..plain("b", "s") },
            Setting { path: true, ..plain("b.c", "x") },
            plain("b", 1),
            plain("b=c", "x"),
            plain("b", "x".repeat(MAX_BATCH_BYTES)),
            plain("", "x"),
        ] {
            assert!(InlineConfig::new(&[plain("a", "x"), unfit]).is_none());
        }
    }

    #[test]
    fn a_path_takes_only_a_string() {
        let settings = [Setting { path: true, ..plain("a.b", 1) }];
        assert!(matches!(batches(&settings, &JSON_CONFIG), Err(Error::InvalidConfig { .. })));
    }
}
