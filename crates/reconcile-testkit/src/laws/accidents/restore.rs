//! The accidents that bring back an earlier cluster.

use serde_json::{Value, json};
use tokio::time::sleep;

use super::Accident;
use super::aftermath::Aftermath;
use crate::laws::object::{Id, export, uid};
use crate::laws::{Run, Verdict};
use crate::{Cluster, OrFail};

/// Enough writes that the restored cluster is far behind the version that a watch resumes from.
const LOST_WRITES: usize = 300;

pub(super) async fn objects(run: &mut Run<'_>, after: &mut Aftermath) -> Verdict<()> {
    use Accident::{BackupParentFirst, BackupParentLast, ExportParentFirst};
    let with_managers = matches!(after.accident, BackupParentFirst | BackupParentLast);
    let parent_first = matches!(after.accident, BackupParentFirst | ExportParentFirst);

    run.process().kill();
    let (parent, made) = (run.object().await, run.made().await);
    for object in made.iter().chain([&parent]) {
        Id::of(object).destroy(&run.scope).await;
    }
    run.restart().await?;

    let mark = run.audit.mark();
    if parent_first {
        put_back(run, &parent, with_managers).await;
        run.let_react(mark).await;
    }
    let precious = std::mem::take(&mut after.precious.children);
    for object in &made {
        let restored = put_back(run, object, with_managers).await;
        if precious.iter().any(|child| uid(child) == uid(object)) {
            after.precious.children.extend(restored);
        }
    }
    if !parent_first {
        // A controller may take a child with no parent for garbage.
        sleep(run.subject.rest).await;
        put_back(run, &parent, with_managers).await;
    }
    Ok(())
}

/// As restore tools do, it skips an object that exists, and sets `managedFields` in a second write.
async fn put_back(run: &Run<'_>, saved: &Value, with_managers: bool) -> Option<Value> {
    let (tool, id) = (run.scope.as_manager("restore"), Id::of(saved));
    let restored = match tool.try_create(export(saved)).await {
        Err(kube::Error::Api(status)) if status.code == 409 => return None,
        // A Service's address is refused before its name is.
        Err(_) if id.find(&tool).await.is_some() => return None,
        created => created.or_fail(format_args!("restore {id}")),
    };
    if with_managers {
        let managers = json!({"metadata": {"managedFields": saved["metadata"]["managedFields"]}});
        id.try_patch(&tool, managers).await;
    }
    Some(restored)
}

pub(super) async fn etcd(
    run: &mut Run<'_>,
    cluster: &Cluster,
    after: &mut Aftermath,
) -> Verdict<()> {
    let snapshot = cluster.snapshot().await;
    for write in 0..LOST_WRITES {
        let label = json!({"metadata": {"labels": {"write": write.to_string()}}});
        run.scope.patch("v1", "Namespace", run.scope.name(), label).await;
    }
    run.edit(2, "before etcd was restored").await?;
    run.settle().await;
    // The deletion must get no further than the controller's memory, or it would be no accident.
    let unreachable = run.unreachable();
    if unreachable.is_some() || run.subject.external.is_none() {
        unreachable.inspect(|switch| switch(&run.trial, true));
        for child in run.children().await {
            Id::of(&child).hold(&run.scope).await;
        }
        let mark = run.audit.mark();
        run.id.delete(&run.scope).await;
        run.let_react(mark).await;
    }
    cluster.restore(&snapshot).await;
    // Until now a delete was asked for, and failed.
    after.precious.overlook_calls(run);
    unreachable.inspect(|switch| switch(&run.trial, false));
    // It looks ready already, so only an edit shows that the controller has noticed.
    run.apply(2).await;
    Ok(())
}
