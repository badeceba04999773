//! Passing over commits that change none of a Stack's `paths`.

use std::collections::{BTreeMap, BTreeSet};

use reconcile_core::{driver::Stop, object::Object};
use stack_agent::source::git::Paths;

use super::{
    conditions::{Reason, invalid},
    decide::Order,
    due::Inputs,
    inputs,
    prerequisites::{Found, follows_same, spec_of},
    scope::Scope,
};
use crate::{
    api::{Purpose, Skipped, StackStatus},
    events::Event,
};

/// The last comparison for this Stack and for each prerequisite, by name.
#[derive(Default)]
pub struct Comparisons(BTreeMap<String, (Question, bool)>);

type Question = (Paths, [String; 2]);

/// Sets the revision in `inputs` back to the one that has run or been planned, if the paths are the
/// same in both.
pub async fn pass_over(
    cx: Scope<'_>,
    status: &mut StackStatus,
    inputs: &mut Inputs,
    known: &mut Comparisons,
) -> Result<(), Stop<Reason>> {
    let (spec, recorded) = (&cx.stack.spec, status.skipped.take());
    if spec.paths.is_empty() {
        return Ok(());
    } else if !spec.uses_git() {
        return Err(invalid("paths is for a git source, given by projectRepo"));
    }
    let paths = Paths::parse(&spec.paths).map_err(|error| invalid(error.to_string()))?;
    let Some(since) = baseline(status, inputs).filter(|it| *it != inputs.revision) else {
        return Ok(());
    };
    let skipped = Skipped { commit: inputs.revision.clone(), since };
    let question = (paths, [skipped.since.clone(), skipped.commit.clone()]);
    if recorded.as_ref() == Some(&skipped) || !known.differ(cx, cx.stack, question).await? {
        inputs.revision.clone_from(&skipped.since);
        status.skipped = Some(skipped);
    }
    Ok(())
}

/// Whether a run takes the newest commit, even one that was passed over. A plan must not, if the
/// commit would then count as a change, or if it is the plan that runs.
pub fn takes_newest(order: &Order) -> bool {
    order.plan.is_none() && (order.purpose != Purpose::Plan || !order.changed.is_empty())
}

/// The prerequisites on the same branch for which `revision` changes nothing.
pub async fn unaffected(
    cx: Scope<'_>,
    found: &Found,
    revision: &str,
    known: &mut Comparisons,
) -> Result<BTreeSet<String>, Stop<Reason>> {
    known.0.retain(|name, _| name == cx.stack.name() || found.contains_key(name));
    let mut names = BTreeSet::new();
    for (name, other) in found.iter().filter(|(_, other)| follows_same(cx.stack, other)) {
        let (spec, status) = (spec_of(other), other.status::<StackStatus>().unwrap_or_default());
        if !spec.paths.is_empty()
            && !spec.branch.is_empty()
            && let Ok(paths) = Paths::parse(&spec.paths)
            && let Some(last) = status.last_update.filter(|it| it.last_attempted_commit != revision)
            && !known
                .differ(cx, other, (paths, [last.last_attempted_commit, revision.into()]))
                .await?
        {
            names.insert(name.clone());
        }
    }
    Ok(names)
}

/// The commit that stands for the present spec and request, if one has been planned or has run.
fn baseline(status: &StackStatus, inputs: &Inputs) -> Option<String> {
    let planned = status.plan.as_ref().filter(|plan| {
        let then = Inputs { revision: plan.commit.clone(), ..inputs.clone() };
        then.fingerprint().to_string() == plan.fingerprint
    });
    let last = status.last_update.as_ref().filter(|last| {
        (last.generation, &last.reconcile_request) == (inputs.generation, &inputs.request)
    });
    planned.map(|plan| &plan.commit).or(last.map(|last| &last.last_attempted_commit)).cloned()
}

impl Comparisons {
    /// If it cannot be told, they differ: a needless run does less harm than a missed one.
    async fn differ(
        &mut self,
        cx: Scope<'_>,
        stack: &Object,
        question: Question,
    ) -> Result<bool, Stop<Reason>> {
        if let Some((_, answer)) = self.0.get(stack.name()).filter(|(asked, _)| *asked == question)
        {
            return Ok(*answer);
        }
        let (paths, [old, new]) = &question;
        let answer = paths.differ(&inputs::remote(cx).await?, old, new).await;
        if let Err(why) = &answer {
            let note = format!("{new} counts as changing the paths of {}: {why}", stack.name());
            Event::PathsIgnored.publish(cx.pass, &note).await;
        }
        let answer = answer.unwrap_or(true);
        self.0.insert(stack.name().to_owned(), (question, answer));
        Ok(answer)
    }
}
