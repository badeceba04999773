//! `docs/troubleshooting.md` lists every reason that a condition can have, and no other.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::docs::{files_under, root};

/// Where a controller's reasons come from.
struct Sources {
    controller: &'static str,
    /// Files under `crates`, each with an enum whose variants are reasons.
    enums: &'static [(&'static str, &'static str)],
    /// The other capitalised words in the files that set conditions: types, kinds, Events' reasons.
    not_reasons: &'static str,
}

const SOURCES: &[Sources] = &[
    Sources {
        controller: "graph-instance",
        enums: &[],
        not_reasons: "Accepted Active ControllerReady GraphAccepted GraphResolved \
            GraphRevisionsResolved GraphVerified Inactive InstanceManaged KindReady \
            ResourcesConverged ResourcesReady RolledOut",
    },
    Sources {
        controller: "authproxy",
        enums: &[("authproxy/src/reconcile/report.rs", "Reason")],
        not_reasons: "Ready WorkloadStatus WorkloadUpToDate",
    },
    Sources {
        controller: "stack",
        enums: &[
            ("stack/src/stack/conditions.rs", "Reason"),
            ("stack/src/workspace/state.rs", "Reason"),
            ("stack/src/update/conditions.rs", "Reason"),
            ("stack/src/api/update.rs", "FailureReason"),
        ],
        not_reasons: "Drifted OutputsComplete Ready Reconciling Stalled",
    },
    Sources {
        controller: "doresource",
        enums: &[
            ("doresource/src/reason.rs", "Reason"),
            ("doresource-runner/src/protocol/failure.rs", "Code"),
        ],
        // `Deferred` is never shown.
        not_reasons: "Deferred Established Failed InvalidPollInterval NamesAccepted PluginReady \
            ProviderNotPinned Pruned Rejoined ReplacingChild TypedAPIRemoved",
    },
];

fn captures(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

fn without_tests(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    let tests = Regex::new(r"#\[cfg\(test\)\]\n.*mod \w+ \{").unwrap();
    tests.split(&text).next().unwrap().to_owned()
}

impl Sources {
    fn in_code(&self) -> BTreeSet<String> {
        let (crates, mut words) = (root().join("crates"), BTreeSet::new());
        for (file, name) in self.enums {
            let text = without_tests(&crates.join(file));
            let body = captures(&format!(r"(?s)enum {name} \{{(.*?)\n\}}"), &text).concat();
            assert!(!body.is_empty(), "{file} has no enum {name}");
            words.extend(captures(r"(?m)^    (\w+),$", &body));
        }
        let sets_conditions = Regex::new(r"Truth::|conditions\.set\(|reason of a cond").unwrap();
        let is_code = |file: &PathBuf| !file.ends_with("tests.rs");
        for file in
            files_under(&crates.join(self.controller).join("src")).into_iter().filter(is_code)
        {
            let text = without_tests(&file);
            if sets_conditions.is_match(&text) {
                words.extend(captures(r#""([A-Z][a-z]\w*)""#, &text));
            }
        }
        words.retain(|word| !self.not_reasons.split_whitespace().any(|other| other == word));
        words
    }

    /// The names in the first column of the controller's tables.
    fn on_page(&self) -> BTreeSet<String> {
        let page = fs::read_to_string(root().join("docs/troubleshooting.md")).unwrap();
        let heading = format!("{}\n", self.controller);
        let section = page.split("\n## ").find(|text| text.starts_with(&heading)).unwrap();
        captures(r"`(\w+)`", &captures(r"(?m)^\|([^|]*)\|", section).concat()).into_iter().collect()
    }
}

#[test]
fn the_troubleshooting_page_has_every_reason_and_no_other() {
    let mut faults = Vec::new();
    for sources in SOURCES {
        let (code, page, controller) = (sources.in_code(), sources.on_page(), sources.controller);
        assert!(code.len() > 10, "{controller}: found only {code:?}");
        for word in code.difference(&page) {
            faults.push(format!("{controller}: add {word} to the page, or else to `not_reasons`"));
        }
        for word in page.difference(&code) {
            faults.push(format!("{controller}: the page has {word}, which the code never sets"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
