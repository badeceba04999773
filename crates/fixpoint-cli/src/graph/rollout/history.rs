//! `fixpoint graph rollout history`.

use anyhow::Result;
use graph_compiler::DefinitionSpec;
use graph_instance::preview::{Installed, Revision};

use crate::{graph::cluster::Cluster, output, report::printable};

pub fn print(cluster: &Cluster, installed: &Installed) -> Result<()> {
    let instances = cluster.wait(installed.instances(cluster.client()))?;
    let running: Vec<i64> =
        instances.iter().filter_map(|it| installed.revision_of(it).ok()).collect();
    let mut revisions = installed.revisions();
    revisions.reverse();
    let mut lines = vec![row("REVISION", "ISSUED", "INSTANCES", "CHANGES")];
    for (at, revision) in revisions.iter().enumerate() {
        let issued = revision.created.map(|time| time.to_string()).unwrap_or_default();
        let count = running.iter().filter(|number| **number == revision.number).count();
        let mut notes = changes(&revisions[..at], revision);
        notes.extend(
            (installed.last_rolled_out() == Some(revision.number))
                .then(|| "(last rolled out)".to_owned()),
        );
        lines.push(row(
            &revision.number.to_string(),
            &issued,
            &count.to_string(),
            &notes.join(" "),
        ));
    }
    output::print(lines.concat())
}

fn row(number: &str, issued: &str, instances: &str, changes: &str) -> String {
    format!("{number:<10}{issued:<22}{instances:<11}{}", printable(changes)).trim_end().to_owned()
        + "\n"
}

/// From the revision before: `+` for a new resource, `-` for a removed one, and `~` for a change.
fn changes(earlier: &[Revision], revision: &Revision) -> Vec<String> {
    let (Some(Revision { spec: old, .. }), new) = (earlier.last(), &revision.spec) else {
        return Vec::new();
    };
    if let Some(twin) = earlier.iter().rfind(|it| it.spec.hash() == new.hash()) {
        return vec![format!("same as {}", twin.number)];
    }
    let find =
        |spec: &DefinitionSpec, id: &str| spec.resources.iter().find(|it| it.id == id).cloned();
    let mut notes = Vec::from_iter((old.schema != new.schema).then(|| "~schema".to_owned()));
    for resource in &new.resources {
        match find(old, &resource.id) {
            None => notes.push(format!("+{}", resource.id)),
            Some(before) if before != *resource => notes.push(format!("~{}", resource.id)),
            Some(_) => {}
        }
    }
    notes.extend(
        old.resources
            .iter()
            .filter(|it| find(new, &it.id).is_none())
            .map(|it| format!("-{}", it.id)),
    );
    notes
}
