//! Whether a checkout is exactly a version.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::command::Run;

pub fn git(root: &Path, args: &[&str]) -> Result<String> {
    Command::new("git").current_dir(root).args(args).stdout_text()
}

pub fn head(root: &Path) -> Result<String> {
    git(root, &["rev-parse", "HEAD"])
}

/// The commit, if nothing is changed and its one version tag is that of `version`.
pub fn released(root: &Path, version: &str) -> Result<String> {
    let changes = git(root, &["status", "--porcelain", "--untracked-files=normal"])?;
    ensure!(changes.is_empty(), "the checkout has changes that are not committed:\n{changes}");
    let tags = git(root, &["tag", "--no-column", "--list", "v[0-9]*", "--points-at", "HEAD"])?;
    ensure!(!tags.is_empty(), "Cargo.toml says {version}, and this commit has no tag v{version}");
    ensure!(
        tags == format!("v{version}"),
        "Cargo.toml says {version}, and this commit is tagged {}",
        tags.replace('\n', " and "),
    );
    head(root)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_a_clean_checkout_of_the_versions_tag_is_released() {
        let folder = tempfile::tempdir().unwrap();
        let (root, file) = (folder.path(), folder.path().join("file"));
        let run = |line: &str| {
            let mut git = Command::new("git");
            git.current_dir(root).env("GIT_CONFIG_GLOBAL", "/dev/null");
            git.args(["-c", "user.name=t", "-c", "user.email=t"]);
            git.args(line.split(' ')).stdout_text().unwrap()
        };
        let refusal = || released(root, "1.2.3").unwrap_err().to_string();
        run("init --quiet");
        run("config status.showUntrackedFiles no");
        run("commit --allow-empty --message=one");
        assert!(refusal().contains("no tag v1.2.3"));
        run("tag v1.2.4");
        assert!(refusal().contains("is tagged v1.2.4"));
        run("tag v1.2.3");
        assert!(refusal().contains("is tagged v1.2.3 and v1.2.4"));
        run("tag --delete v1.2.4");
        run("tag very-good");
        assert_eq!(released(root, "1.2.3").unwrap(), run("rev-parse HEAD"));

        fs::write(&file, "").unwrap();
        assert!(refusal().contains("?? file"));
        run("add file");
        assert!(refusal().contains("A  file"));
        run("commit --message=two");
        assert!(refusal().contains("no tag v1.2.3"));
    }
}
