//! Keeps a stack's config in a file of the agent's own, so that a key can be taken away again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use pulumi_driver::{Error, InlineConfig, Project, Setting, Stack, Version};
use serde_json::{Value, json};

use crate::protocol::StackSettings;

/// A stack with its config values read.
pub(super) struct Wanted<'a> {
    pub stack: &'a StackSettings,
    pub config: Vec<Setting>,
    pub variables: &'a BTreeMap<String, String>,
    /// Nothing reads the file before an up, which sets simple values itself, or the next `apply`.
    pub may_defer: bool,
}

/// What a settings file was made from.
#[derive(Clone, PartialEq)]
pub(super) struct Applied {
    pub file: PathBuf,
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

    /// The settings that turn this file into `next`, unless it must be made afresh.
    fn changes_for(&self, next: &Self) -> Option<Vec<Setting>> {
        let same_start =
            (&self.file, &self.variables, &self.project, &self.base, &self.environments)
                == (&next.file, &next.variables, &next.project, &next.base, &next.environments);
        same_start.then(|| changes(&self.config, &next.config)).flatten()
    }
}

/// Makes the stack exist and its file in `dir` match `wanted`, doing only what `last` lacks.
/// It matches only once the config that is returned with it has been set.
pub(super) async fn apply(
    stack: Stack<'_>,
    wanted: &Wanted<'_>,
    last: Option<Applied>,
    project: &Project,
    version: &Version,
    dir: &Path,
) -> Result<(Applied, InlineConfig), Error> {
    let known =
        last.filter(|last| last.variables == *wanted.variables && last.project == project.name);
    let original = project.settings_file(&wanted.stack.name);
    let base = read(&original)?;
    let mut start = base.clone();
    if known.is_none() {
        match stack.select().await {
            Err(Error::StackNotFound(_)) if wanted.stack.create => {
                stack.create(wanted.stack.secrets_provider.as_deref()).await?;
                // The encryption settings that this wrote are in the state too, for later files.
                start = read(&original)?;
                restore(&original, base.as_deref())?;
            }
            selected => selected?,
        }
    }
    let name = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, wanted.stack.name.as_bytes());
    let next = Applied {
        file: dir.join(hex::encode(name)).with_extension(original.extension().unwrap_or_default()),
        variables: wanted.variables.clone(),
        project: project.name.clone(),
        base,
        environments: wanted.stack.environments.clone(),
        config: wanted.config.clone(),
    };
    let stack = stack.with_settings(&next.file);
    if let Some(changes) = known.and_then(|known| known.changes_for(&next)) {
        if let Some(inline) = InlineConfig::new(&changes).filter(|_| wanted.may_defer) {
            return Ok((next, inline));
        }
        stack.set_config(&changes, version).await?;
    } else {
        crate::write_private(&next.file, start.as_deref().unwrap_or(b"{}\n"))?;
        stack.set_config(&next.config, version).await?;
        if !next.environments.is_empty() {
            stack.add_environments(&next.environments).await?;
        }
    }
    Ok((next, InlineConfig::default()))
}

fn read(file: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs::read(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        content => content.map(Some),
    }
}

fn restore(file: &Path, content: Option<&[u8]>) -> io::Result<()> {
    match content {
        _ if read(file)?.as_deref() == content => Ok(()),
        Some(content) => fs::write(file, content),
        None => fs::remove_file(file),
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
