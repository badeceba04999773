//! The accidents that befall one object.

use kube::api::DeleteParams;
use serde_json::Value;
use tokio::time::sleep;

use super::aftermath::{Aftermath, Goal};
use super::{Accident, restore};
use crate::laws::holdings::Holdings;
use crate::laws::object::{Id, export, says};
use crate::laws::{Run, Verdict};
use crate::{Cluster, OrFail, Scope, eventually};

/// An edit that no accident has used.
const NEXT_EDIT: usize = 3;

pub(super) async fn play(run: &mut Run<'_>, cluster: &Cluster, accident: Accident) -> Verdict {
    run.create().await;
    run.settle().await;
    let (older, first) = (export(&run.object().await), Holdings::of(run).await);
    run.prepare(1).await;
    run.settle().await;
    let usual = Holdings::of(run).await;
    assert!(
        !usual.is_empty(),
        "law 8 needs a child, an external thing or an effect, and the controller made none",
    );
    let precious = first.surviving(&usual);
    let mut after = Aftermath::new(accident, usual, precious);
    match accident {
        Accident::Replace => replace(run, (run.subject.manifest)(1)).await,
        Accident::ReplaceWithEdit => replace(run, (run.subject.manifest)(2)).await,
        Accident::OlderExport => replace(run, older).await,
        Accident::Recreate => recreate(run, &mut after).await?,
        Accident::Orphan => orphan(run, &mut after).await?,
        Accident::CopyRenamed | Accident::CopyElsewhere => copy(run, &after).await?,
        Accident::Typo => mistype(run, &after).await?,
        Accident::ExportParentFirst
        | Accident::ExportParentLast
        | Accident::BackupParentFirst
        | Accident::BackupParentLast => restore::objects(run, &mut after).await?,
        Accident::EtcdRestore => restore::etcd(run, cluster, &mut after).await?,
    }
    after.judge(run, NEXT_EDIT).await
}

async fn replace(run: &Run<'_>, manifest: Value) {
    let mark = run.audit.mark();
    run.put(|_| manifest.clone()).await;
    // The status stays, so the object looks ready before the controller has seen it.
    run.let_react(mark).await;
}

async fn recreate(run: &Run<'_>, after: &mut Aftermath) -> Verdict<()> {
    after.precious = Holdings::default();
    run.id.delete(&run.scope).await;
    after.reaches(run, (&run.scope, &run.id), Goal::Gone, &after.when()).await?;
    run.apply(1).await;
    run.collected().await;
    Ok(())
}

async fn orphan(run: &Run<'_>, after: &mut Aftermath) -> Verdict<()> {
    let (api, when) = (run.scope.api(&run.id.api_version, &run.id.kind).await, after.when());
    api.delete(&run.id.name, &DeleteParams::orphan()).await.or_fail("delete the object");
    eventually("the garbage collector to orphan the children", || async {
        let object = run.object().await;
        let mut finalizers = object["metadata"]["finalizers"].as_array().into_iter().flatten();
        if finalizers.any(|name| name == "orphan") { Err(object) } else { Ok(()) }
    })
    .await;
    let gone = after.reaches(run, (&run.scope, &run.id), Goal::Gone, &when).await;
    run.settle().await;
    after.usual.only_children().intact(run, &when).await?;
    gone?;
    after.orphans = after.usual.surviving(&Holdings::of(run).await);
    after.precious = after.precious.surviving(&after.orphans);
    run.apply(1).await;
    Ok(())
}

async fn copy(run: &Run<'_>, after: &Aftermath) -> Verdict<()> {
    let mut copy = export(&run.object().await);
    let scope: &Scope = if let Some(elsewhere) = &run.elsewhere {
        elsewhere
    } else {
        copy["metadata"]["name"] = format!("{}-copy", run.id.name).into();
        &run.scope
    };
    let id = Id::of(&scope.create(copy).await);
    let life = async {
        let when = after.when();
        after.reaches(run, (scope, &id), Goal::Ready, &when).await?;
        after.usual.intact(run, &when).await?;
        let when = format!("{when} was deleted");
        id.delete(scope).await;
        after.reaches(run, (scope, &id), Goal::Gone, &when).await?;
        run.collected().await;
        after.usual.intact(run, &when).await
    };
    let lived = life.await;
    id.destroy(scope).await;
    lived
}

async fn mistype(run: &Run<'_>, after: &Aftermath) -> Verdict<()> {
    for (typo, words) in &run.subject.typos {
        let mut manifest = (run.subject.manifest)(1);
        typo(&mut manifest);
        assert_ne!(manifest, (run.subject.manifest)(1), "a typo must change the manifest");
        let when = format!("{} in the spec {}", after.when(), manifest["spec"]);
        if let Err(refusal) = run.scope.try_apply(manifest).await {
            if refusal.to_string().contains(words) {
                continue;
            }
            return Err(format!("{when}, the server's refusal does not say {words:?}: {refusal}"));
        }
        let judged = async || match run.object().await {
            object if (run.subject.is_ready)(&object) || says(&object, words) => Ok(()),
            object => Err(format!("no condition says {words:?}, in {}", object["status"])),
        };
        let judged = run.wait(&when, judged).await;
        sleep(run.subject.rest / 2).await;
        run.settle().await;
        after.usual.intact(run, &when).await?;
        judged?;
        if (run.subject.is_ready)(&run.object().await) {
            return Err(format!("{when}, {} is ready", run.id));
        }
        run.edit(1, &format!("{when} was put right")).await?;
    }
    Ok(())
}
