//! A chart's copy of the library chart. A link would not do: Flux leaves links out of a checkout.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Files;

const NOTICE: &str = "Copied from charts/library by `cargo xtask generate`.";

/// What the copy in `controller`'s chart should hold.
pub fn copy(root: &Path, controller: &str) -> Result<Files> {
    let library = root.join("charts/library");
    let copy = Path::new("charts").join(controller).join("charts/library");
    // Writing through it would change the original.
    ensure!(!root.join(&copy).is_symlink(), "{} is a symbolic link; remove it", copy.display());
    let mut files: Files =
        templates(&root.join(&copy))?.into_iter().map(|path| (copy.join(path), None)).collect();
    let read = |path: &Path| {
        let text = fs::read_to_string(library.join(path));
        let text = text.with_context(|| format!("cannot read charts/library/{}", path.display()));
        text.map(|text| text.replace("\r\n", "\n"))
    };
    let manifest = read(Path::new("Chart.yaml"))?;
    files.insert(copy.join("Chart.yaml"), Some(format!("# {NOTICE}\n{manifest}")));
    for path in templates(&library)? {
        files.insert(copy.join(&path), Some(format!("{{{{/* {NOTICE} */}}}}\n{}", read(&path)?)));
    }
    Ok(files)
}

/// The templates of `chart`, relative to it.
fn templates(chart: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(chart.join("templates")).into_iter().flatten();
    entries.map(|entry| Ok(Path::new("templates").join(entry?.file_name()))).collect()
}

#[cfg(test)]
mod tests {
    use super::super::{only_stale, write};
    use super::*;

    #[test]
    fn a_copy_is_stale_after_an_edit_on_either_side() {
        let folder = tempfile::tempdir().unwrap();
        let (root, library) = (folder.path(), folder.path().join("charts/library"));
        fs::create_dir_all(library.join("templates")).unwrap();
        for file in ["Chart.yaml", "templates/a", "templates/b"] {
            fs::write(library.join(file), "one").unwrap();
        }
        let regenerate = || {
            let stale = only_stale(root, copy(root, "c").unwrap());
            write(root, &stale).unwrap();
            stale.keys().map(|path| path.file_name().unwrap().to_owned()).collect::<Vec<_>>()
        };
        assert_eq!(regenerate(), ["Chart.yaml", "a", "b"]);
        assert!(regenerate().is_empty());
        fs::write(library.join("templates/a"), "two").unwrap();
        fs::remove_file(library.join("templates/b")).unwrap();
        fs::write(root.join("charts/c/charts/library/Chart.yaml"), "edited").unwrap();
        assert_eq!(regenerate(), ["Chart.yaml", "a", "b"]);
        assert!(!root.join("charts/c/charts/library/templates/b").exists());
    }
}
