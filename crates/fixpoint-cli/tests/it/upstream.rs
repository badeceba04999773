//! kro's examples.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::support::graph;

fn files(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = path.read_dir() else { return vec![path.to_owned()] };
    entries.flat_map(|entry| files(&entry.unwrap().path())).collect()
}

#[test]
#[ignore = "needs FIXPOINT_UPSTREAM_DIR"]
fn an_example_validates_and_has_a_sample_or_names_its_missing_kinds() {
    let folder = std::env::var_os("FIXPOINT_UPSTREAM_DIR").map(PathBuf::from);
    assert!(folder.is_some(), "set FIXPOINT_UPSTREAM_DIR to the folder of upstream's files");
    let examples = folder.unwrap().join("kro/examples");
    let (mut valid, mut faulty) = (0, Vec::new());
    for file in files(&examples) {
        let text = fs::read_to_string(&file).unwrap();
        if !text.contains("kind: ResourceGraphDefinition") {
            continue;
        }
        let outcome = graph("validate --short", &text);
        let errors: Vec<_> = outcome.err.lines().filter(|line| line.contains("error: ")).collect();
        assert_eq!(outcome.code, i32::from(!errors.is_empty()), "{outcome:?}");
        if errors.is_empty() {
            graph("instance", &text).exits(0);
            valid += 1;
        } else if !errors.iter().all(|line| line.contains("error: kind ") && line.contains("--crd"))
        {
            eprintln!("{}:\n{}", file.display(), outcome.err);
            faulty.push(file.strip_prefix(&examples).unwrap().to_owned());
        }
    }
    faulty.sort();
    // kro refuses these too.
    assert_eq!(faulty, ["aws/llm/llm.yaml", "gcp/gemma-on-tpu/rgd.yaml"].map(PathBuf::from));
    assert!(valid >= 10, "only {valid} validated");
}
