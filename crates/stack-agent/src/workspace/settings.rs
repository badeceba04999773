//! Keeps a stack's config in a file of the agent's own, so that a key can be taken away again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use pulumi_driver::{Error, InlineConfig, Project, Setting, Stack, Version, imported_environments};
use serde_json::{Value, json};

use super::overlay::{Overlay, read, restore};
use crate::protocol::StackSettings;

/// A stack with its config values read.
pub(super) struct Wanted<'a> {
    pub stack: &'a StackSettings,
    pub config: Vec<Setting>,
    pub variables: &'a BTreeMap<String, String>,
    /// Nothing reads the file before an up, which sets simple values itself, or the next `apply`.
    pub may_defer: bool,
    /// Where to keep the project's own settings meanwhile, unless its folder must stay untouched.
    pub backup: Option<&'a Path>,
}

/// A stack that is ready for an operation, for as long as this lives.
pub(super) struct Configured {
    pub applied: Applied,
    /// Config that the operation has yet to set.
    pub inline: InlineConfig,
    overlay: Option<Overlay>,
}

impl Configured {
    /// `stack` with these settings.
    pub fn bind<'a>(&'a self, stack: Stack<'a>) -> Stack<'a> {
        let stack = stack.with_inline(&self.inline);
        if self.overlay.is_some() { stack } else { stack.with_settings(&self.applied.file) }
    }
}

/// What a settings file was made from.
#[derive(Clone, PartialEq)]
pub(super) struct Applied {
    file: PathBuf,
    pub full_name: String,
    /// These choose the backend and the passphrase.
    variables: BTreeMap<String, String>,
    project: String,
    /// The project's own settings for the stack.
    base: Option<Vec<u8>>,
    environments: Vec<String>,
    config: Vec<Setting>,
}

impl Applied {
    /// What decides the config that a program sees, alike in every workspace. Credentials do not.
    pub fn config(&self) -> Value {
        let config =
            self.config.iter().map(|set| json!([set.key, set.path, set.secret, set.value]));
        let (stack, base) = (self.file.file_name(), self.base.as_ref().map(hex::encode));
        let stack = stack.map(|name| name.to_string_lossy());
        json!([stack, base, self.environments, config.collect::<Value>()])
    }

    /// The ESC environments that the stack imports.
    pub fn environments(&self) -> Vec<String> {
        let mut all = self.base.as_deref().map(imported_environments).unwrap_or_default();
        all.retain(|name| !self.environments.contains(name));
        [all, self.environments.clone()].concat()
    }

    /// The settings that turn this file into `next`, unless it must be made afresh.
    fn changes_for(&self, next: &Self) -> Option<Vec<Setting>> {
        let same_start =
            (&self.file, &self.variables, &self.project, &self.base, &self.environments)
                == (&next.file, &next.variables, &next.project, &next.base, &next.environments);
        same_start.then(|| changes(&self.config, &next.config)).flatten()
    }
}

/// Makes the stack exist and its file in `dir` match `wanted`, doing only what `last` lacks.
pub(super) async fn apply(
    stack: Stack<'_>,
    wanted: &Wanted<'_>,
    last: Option<Applied>,
    project: &Project,
    version: &Version,
    dir: &Path,
) -> Result<Configured, Error> {
    let known =
        last.filter(|last| last.variables == *wanted.variables && last.project == project.name);
    let original = project.settings_file(&wanted.stack.name);
    let base = read(&original)?;
    let (full_name, start) = match &known {
        Some(known) => (known.full_name.clone(), base.clone()),
        None => find_or_create(stack, wanted.stack, &original).await?,
    };
    let name = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, wanted.stack.name.as_bytes());
    let applied = Applied {
        file: dir.join(hex::encode(name)).with_extension(original.extension().unwrap_or_default()),
        full_name,
        variables: wanted.variables.clone(),
        project: project.name.clone(),
        base,
        environments: wanted.stack.environments.clone(),
        config: wanted.config.clone(),
    };
    let warm = known.and_then(|known| known.changes_for(&applied)).zip(read(&applied.file)?);
    let (changes, content) = warm.map_or((None, start), |(some, text)| (Some(some), Some(text)));
    let content = content.filter(|content| !content.is_empty());
    let overlay = match wanted.backup.filter(|_| project.is_found_by_cli(&original)) {
        Some(backup) => Overlay::begin(&original, &applied.file, backup)?,
        None => None,
    };
    if overlay.is_some() {
        restore(&original, content.as_deref())?;
    } else {
        crate::write_private(&applied.file, content.as_deref().unwrap_or(b"{}\n"))?;
    }
    let mut configured = Configured { applied, inline: InlineConfig::default(), overlay };
    let stack = configured.bind(stack);
    if let Some(changes) = changes {
        match InlineConfig::new(&changes).filter(|_| wanted.may_defer) {
            Some(inline) => configured.inline = inline,
            None => stack.set_config(&changes, version).await?,
        }
    } else {
        stack.set_config(&wanted.config, version).await?;
        if !wanted.stack.environments.is_empty() {
            stack.add_environments(&wanted.stack.environments).await?;
        }
    }
    Ok(configured)
}

/// The stack's full name, and the settings to start from.
async fn find_or_create(
    stack: Stack<'_>,
    wanted: &StackSettings,
    original: &Path,
) -> Result<(String, Option<Vec<u8>>), Error> {
    let base = read(original)?;
    match stack.full_name().await {
        Err(Error::StackNotFound(_)) if wanted.create => {
            stack.create(wanted.secrets_provider.as_deref()).await?;
            // The encryption settings that this wrote are in the state too, for later files.
            let start = read(original)?;
            restore(original, base.as_deref())?;
            Ok((stack.full_name().await?, start))
        }
        found => Ok((found?, base)),
    }
}

/// Each secret costs a run of the CLI, so setting only what changed keeps a warm workspace quick.
/// That is safe while no key goes away, and no setting can overwrite part of another.
fn changes(old: &[Setting], new: &[Setting]) -> Option<Vec<Setting>> {
    if old == new {
        return Some(Vec::new());
    }
    let names: BTreeSet<_> = new.iter().map(|setting| setting.key.rsplit(':').next()).collect();
    let independent =
        names.len() == new.len() && old.iter().chain(new).all(|setting| !setting.path);
    let all_stay = old.iter().all(|old| new.iter().any(|new| new.key == old.key));
    let distinct =
        old.iter().map(|setting| &setting.key).collect::<BTreeSet<_>>().len() == old.len();
    (independent && all_stay && distinct)
        .then(|| new.iter().filter(|setting| !old.contains(setting)).cloned().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(key: &str, value: &str) -> Setting {
        Setting { key: key.into(), path: false, secret: false, value: value.into() }
    }

    #[test]
    fn only_new_and_changed_values_are_set() {
        let (old, new) =
            ([set("a", "1"), set("b", "1")], [set("a", "1"), set("b", "2"), set("c", "1")]);
        assert!(changes(&old, &new).unwrap() == new[1..]);
    }

    #[test]
    fn a_lost_repeated_or_nested_key_means_starting_afresh() {
        let old = [set("a", "1")];
        assert!(changes(&old, &[]).is_none());
        assert!(changes(&old, &[set("p:a", "2"), set("a", "1")]).is_none());
        assert!(
            changes(&old, &[set("a", "1"), Setting { path: true, ..set("b.c", "1") }]).is_none()
        );
        assert!(changes(&[set("a", "1"), set("a", "2")], &old).is_none());
    }
}
