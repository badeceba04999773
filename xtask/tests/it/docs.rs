//! The manual agrees with the checkout.

use std::fs;
use std::path::{Path, PathBuf};

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn files_in(folder: &str) -> impl Iterator<Item = PathBuf> {
    let entries = root().join(folder).read_dir().unwrap();
    entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_file())
}

pub fn files_under(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// The pages that people write, and so not `docs/api`.
fn pages() -> impl Iterator<Item = PathBuf> {
    let files = files_in("").chain(files_in("docs")).chain(files_under(&root().join("examples")));
    files.filter(|file| file.extension().is_some_and(|extension| extension == "md"))
}

fn without_layout(code: &str) -> String {
    code.split_whitespace().collect()
}

#[test]
fn the_tutorial_quotes_the_example_as_it_is() {
    let files =
        files_in("crates/example-operator/src").chain(files_in("crates/example-operator/tests"));
    let example: String = files.map(|path| fs::read_to_string(path).unwrap()).collect();
    let tutorial = fs::read_to_string(root().join("docs/tutorial.md")).unwrap();
    let quotes = tutorial.split("```rust\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let quotes: Vec<_> = quotes.collect();
    assert!(quotes.len() > 5);
    for quote in quotes {
        assert!(without_layout(&example).contains(&without_layout(quote)), "outdated:\n{quote}");
    }
}

/// The page without its code blocks, whose brackets and `#` are no links or headings.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

fn has_anchor(page: &Path, anchor: &str) -> bool {
    let slug = |heading: &str| -> String {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).collect()
    };
    prose(page).lines().any(|line| line.starts_with('#') && slug(line) == anchor)
}

/// A table's row cannot be wrapped, and neither can a line of one word.
#[test]
fn prose_is_wrapped_at_120_columns() {
    let mut long = Vec::new();
    for page in pages() {
        for line in prose(&page).lines().filter(|line| line.chars().count() > 120) {
            if !line.trim().starts_with('|') && line.trim().contains(' ') {
                long.push(format!("{}: {line}", page.display()));
            }
        }
    }
    assert!(long.is_empty(), "{}", long.join("\n"));
}

#[test]
fn every_link_between_pages_leads_somewhere() {
    let (mut checked, mut broken) = (0, Vec::new());
    for page in pages() {
        let text: String = prose(&page).split('`').step_by(2).collect();
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !(anchor.is_empty() || has_anchor(&target, anchor)) {
                broken.push(format!("{}: {link}", page.display()));
            }
            checked += 1;
        }
    }
    assert!(checked > 20 && broken.is_empty(), "of {checked} links:\n{}", broken.join("\n"));
}
