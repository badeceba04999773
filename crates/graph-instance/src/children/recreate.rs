//! Children whose template has changed in a field that cannot be updated.

use std::time::Duration;

use graph_compiler::{Instructions, ON_IMMUTABLE_ANNOTATION};
use reconcile_core::{
    apply,
    driver::{Context, Error, Level},
    object::{ApiError, Key, Object, Objects},
    prune::{ApplySet, Verdict},
};
use serde_json::Value;

use super::{Assignment, run_once};

/// What becomes of a child whose update was refused as immutable.
#[derive(Debug, PartialEq, Eq)]
pub enum Remedy {
    Recreate,
    /// It is a Job that runs once, and is still running.
    Wait,
    /// It stays as it is, and this is what a person can do.
    Refuse(String),
}

pub fn remedy(instructions: &Instructions, set: &ApplySet, live: &Object) -> Remedy {
    if !instructions.recreates && !instructions.runs_once {
        return Remedy::Refuse(
            if live.is_namespace() || live.kind_name() == "CustomResourceDefinition" {
                "Undo the change".to_owned()
            } else {
                format!(
                    "To have {live} deleted and made again, annotate its template with \
                 {ON_IMMUTABLE_ANNOTATION}: Recreate"
                )
            },
        );
    }
    match set.judge(live) {
        Verdict::Delete if instructions.recreates || run_once::has_finished(live) => {
            Remedy::Recreate
        }
        Verdict::Delete | Verdict::Await => Remedy::Wait,
        _ => Remedy::Refuse(format!(
            "{live} is not recreated, as it was adopted or is to be kept. Delete it yourself"
        )),
    }
}

/// The start of a message about `error`, if immutable fields are its cause.
pub fn cause(error: &ApiError) -> Option<String> {
    match error.immutable_fields()[..] {
        [] => None,
        [field] => Some(format!("{field} is immutable")),
        ref fields => Some(format!("{} are immutable", fields.join(", "))),
    }
}

/// Why the server would refuse to create `manifest` once its name is free, if it would.
pub async fn obstacle(
    objects: &Objects,
    mut manifest: Value,
    set: &ApplySet,
    confidential: bool,
) -> Result<Option<String>, Error> {
    apply::prepare(&mut manifest, objects.kind(), Some(set))?;
    // The name is checked last, after admission and validation.
    match objects.clone().dry_run().create(&manifest).await {
        Err(error) if error.is_refusal() && confidential => Ok(Some(format!(
            "the server would refuse its replacement as {}, in words that may quote a secret",
            error.reason()
        ))),
        Err(error) if error.is_refusal() => {
            Ok(Some(format!("the server would refuse its replacement: {error}")))
        }
        Err(error) if !error.is_conflict() => Err(error.into()),
        _ => Ok(None),
    }
}

/// Deletes `refused`, so that the next pass creates it. Nothing goes that could not be put back.
pub async fn make_way(
    context: &Context,
    assignment: &Assignment<'_>,
    set: &ApplySet,
    (objects, refused): (&Objects, &Object),
    (manifest, confidential): (Value, bool),
) -> Result<(), Error> {
    let key = Key::of(&manifest);
    if let Some(why) = obstacle(objects, manifest, set, confidential).await? {
        return Err(Error::other(format!("{refused} is not recreated, as {why}")));
    }
    assignment.confirm(context).await?;
    let live = objects.get_live(&key).await?;
    let live =
        live.filter(|live| live.uid() == refused.uid() && set.judge(live) == Verdict::Delete);
    let live = live.ok_or(Error::Superseded)?;
    let subject = format!("{live}, which is being recreated,");
    context.guarded(&subject, (), Vec::new, objects.delete(&live)).await?;
    tracing::info!(object = %live, "deleted a child to make it again");
    context.announce(
        Level::Normal,
        "Recreating",
        format!("deleted {live} to change an immutable field"),
    );
    context.requeue_after(Duration::ZERO);
    Ok(())
}
