//! Programs: each is one project file, handed to agents over their own connection.

use std::convert::Infallible;

use reconcile_core::{
    driver::{Error, Next, Pass, Reconciler, Stop},
    object::{Key, Object},
};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::{
    api::{Artifact, ProgramStatus},
    clock,
    stop::keep_status_if_failed,
};

const SCHEME: &str = "pulumi-program:";

pub struct Programs;

impl Reconciler for Programs {
    type Kind = Object;
    type Status = ProgramStatus;
    type Reason = Infallible;
    type State = ();

    async fn apply(
        &self,
        program: Object,
        pass: &mut Pass<Self>,
    ) -> Result<Next, Stop<Infallible>> {
        let mut artifact = artifact(&program);
        let same = pass.status.artifact.take().filter(|old| old.revision == artifact.revision);
        artifact.last_update_time = same.and_then(|it| it.last_update_time).or(Some(clock::now()));
        let observed_generation = program.generation().unwrap_or_default();
        pass.status = ProgramStatus { observed_generation, artifact: Some(artifact) };
        Ok(Next::Done)
    }

    /// A Program has no conditions.
    async fn report(&self, pass: &mut Pass<Self>, stop: Option<&Stop<Infallible>>) {
        keep_status_if_failed(pass, stop);
    }

    /// Stacks of any shard may use it, whatever its labels.
    async fn is_ours(&self, _: &Object, _: bool) -> Result<bool, Error> {
        Ok(true)
    }
}

#[derive(Default, Deserialize)]
struct Body {
    program: Map<String, Value>,
}

/// The text of its `Pulumi.yaml`.
///
/// It is JSON, so no string of the user's can be read as a number, a date or a boolean. What YAML
/// forbids or takes for a line break is escaped too.
pub fn project_file(program: &Object) -> String {
    let mut project = program.parse::<Body>().unwrap_or_default().program;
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
