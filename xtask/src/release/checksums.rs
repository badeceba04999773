//! The list that `sha256sum --check` reads.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::image::archive::checksum;

const FILE: &str = "SHA256SUMS";

/// Lists every file in `folder`.
pub fn write(folder: &Path) -> Result<()> {
    let mut text = String::new();
    for (name, checksum) in compute(folder)? {
        writeln!(text, "{checksum}  {name}")?;
    }
    Ok(fs::write(folder.join(FILE), text)?)
}

/// Fails unless `folder` holds the listed files, unchanged, and no other.
pub fn verify(folder: &Path) -> Result<()> {
    let list = fs::read_to_string(folder.join(FILE)).with_context(|| {
        format!("{} is no finished release: cannot read its {FILE}", folder.display())
    })?;
    let mut found = compute(folder)?;
    for line in list.lines() {
        let (listed, name) =
            line.split_once("  ").with_context(|| format!("{FILE} has the line {line:?}"))?;
        let actual = found.remove(name).with_context(|| format!("the release lacks {name}"))?;
        ensure!(actual == listed, "{name} has changed since the release was built");
    }
    let others: Vec<_> = found.into_keys().collect();
    ensure!(others.is_empty(), "{FILE} does not list {}", others.join(", "));
    Ok(())
}

fn compute(folder: &Path) -> Result<BTreeMap<String, String>> {
    let mut checksums = BTreeMap::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name != FILE {
            let content = fs::read(entry.path()).with_context(|| format!("cannot read {name}"))?;
            checksums.insert(name, checksum(&content));
        }
    }
    Ok(checksums)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::command::Run;

    #[test]
    fn sha256sum_agrees_and_any_difference_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let put = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
        let problem = || verify(folder.path()).unwrap_err().to_string();
        put("b", "two");
        put("a", "one");
        assert!(problem().contains("no finished release"));

        write(folder.path()).unwrap();
        verify(folder.path()).unwrap();
        let mut sha256sum = Command::new("sha256sum");
        sha256sum.current_dir(&folder).env("LC_ALL", "C").args(["--strict", "--check", FILE]);
        assert_eq!(sha256sum.stdout_text().unwrap(), "a: OK\nb: OK");

        put("c", "three");
        assert_eq!(problem(), "SHA256SUMS does not list c");
        put("b", "other");
        assert_eq!(problem(), "b has changed since the release was built");
        fs::remove_file(folder.path().join("a")).unwrap();
        assert_eq!(problem(), "the release lacks a");
    }
}
