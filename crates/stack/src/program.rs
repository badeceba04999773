//! Programs: each is one project file, handed to agents over their own connection.

use std::sync::Arc;

use operator_shell::Next;
use reconcile_core::object::{Key, Object};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{
    Error,
    api::{Artifact, ProgramStatus},
    clock,
    context::{Context, part},
};

const SCHEME: &str = "pulumi-program:";

pub async fn reconcile(cx: Arc<Context>, key: Key) -> Result<Next, Error> {
    let Some(program) = cx.programs.cache.get(&key) else { return Ok(Next::Done) };
    let earlier = part::<ProgramStatus>(&program, "status")?.artifact;
    let mut artifact = artifact(&program);
    let same_revision = earlier.filter(|earlier| earlier.revision == artifact.revision);
    artifact.last_update_time =
        same_revision.and_then(|a| a.last_update_time).or(Some(clock::now()));
    let observed_generation = program.generation().unwrap_or_default();
    let status = ProgramStatus { observed_generation, artifact: Some(artifact) };
    cx.programs.report(&program, &status, None).await?;
    Ok(Next::Done)
}

/// The text of its `Pulumi.yaml`.
///
/// It is JSON, so no string of the user's can be read as a number, a date or a boolean. What YAML
/// forbids or takes for a line break is escaped too.
pub fn project_file(program: &Object) -> String {
    let mut project = program["program"].as_object().cloned().unwrap_or_default();
    project.insert("name".to_owned(), program.name().into());
    project.insert("runtime".to_owned(), "yaml".into());
    let escape = |c: char| match c {
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
            format!("\\u{:04x}", u32::from(c))
        }
        _ => c.to_string(),
    };
    format!("{:#}\n", json!(project)).chars().map(escape).collect()
}

pub fn artifact(program: &Object) -> Artifact {
    let (text, revision) = (project_file(program), program.generation().unwrap_or_default());
    let folder = format!("programs/{}/{revision}", program.key());
    Artifact {
        path: format!("{folder}/Pulumi.yaml"),
        url: format!("{SCHEME}/{folder}"),
        revision: revision.to_string(),
        digest: format!("sha256:{}", hex::encode(Sha256::digest(&text))),
        size: text.len().try_into().ok(),
        ..Artifact::default()
    }
}

/// The Program and generation that an artifact's URL names, if it is one of ours or of the file
/// server in upstream's operator.
pub fn named_by(url: &str) -> Option<(Key, i64)> {
    let path = match url.strip_prefix(SCHEME) {
        Some(path) => path.strip_prefix('/')?,
        None => url.strip_prefix("http://")?.split_once('/')?.1,
    };
    match path.split('/').collect::<Vec<_>>()[..] {
        ["programs", namespace, name, generation] => {
            Some((Key::new(Some(namespace), name), generation.parse().ok()?))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn program(value: &str) -> Object {
        let metadata = json!({"namespace": "shop", "name": "db", "generation": 3});
        Object::new(json!({"metadata": metadata, "program": {"outputs": {"a": value}}}))
    }

    #[test]
    fn the_project_file_holds_the_body_untouched() {
        let text = project_file(&program("no\u{85}é\u{2028}"));
        assert!(text.contains(r"no\u0085é\u2028"));
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(&text).unwrap(),
            json!({"name": "db", "runtime": "yaml", "outputs": {"a": "no\u{85}é\u{2028}"}})
        );
        assert_ne!(artifact(&program("a")).digest, artifact(&program("b")).digest);
    }

    #[test]
    fn our_urls_and_upstreams_name_a_program() {
        let named = Some((Key::new(Some("shop"), "db"), 3));
        assert_eq!(named_by(&artifact(&program("a")).url), named);
        assert_eq!(named_by("http://operator.system:80/programs/shop/db/3"), named);
        assert_eq!(named_by("http://source-controller/programs/shop/db/3.tar.gz"), None);
    }
}
