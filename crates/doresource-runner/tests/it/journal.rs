//! A keyed operation happens at most once, whoever dies.

use doresource_runner::{
    CallError,
    protocol::{Recalled, Reply, Request},
};
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{World, create, ended, keyed};

fn creation() -> Request {
    keyed("k-1", create("Item", json!({"name": "a"})))
}

#[tokio::test]
async fn an_operation_outlives_its_caller_and_its_reply_outlives_the_runner() {
    let world = World::new();
    let mut runner = world.start(&[]).await;
    let journal = runner.client.hello().await.unwrap().journal;
    world.steer("a.hold-create", "");
    let caller = runner.spawn(creation());
    world.entered("create", "a").await;
    caller.abort();
    assert!(matches!(runner.client.forget("k-1").await, Err(CallError::NotSent(_))));
    let repeat = runner.spawn(creation());
    world.release("a.hold-create");
    let reply = repeat.await.unwrap().unwrap();
    assert!(matches!(reply, Reply::Applied(_)));

    runner.signal(Signal::KILL);
    runner.exit().await;
    let runner = world.start(&[]).await;
    assert_eq!(runner.client.hello().await.unwrap().journal, journal);
    assert_eq!(runner.client.recall("k-1").await, Ok(Recalled::Finished(reply.clone().into())));
    assert_eq!((runner.call(&creation()).await, world.calls("create").len()), (reply, 1));

    runner.client.forget("k-1").await.unwrap();
    runner.client.forget("k-1").await.unwrap();
    runner.applied(&creation()).await;
    assert_eq!(world.calls("create").len(), 2);
}

#[tokio::test]
async fn a_killed_runner_takes_its_plugins_along_and_the_create_is_not_repeated() {
    let world = World::new();
    let first = world.start(&[]).await;
    world.steer("a.hold-after-create", "");
    let caller = first.spawn(creation());
    let plugin = world.entered("create", "a").await;
    first.signal(Signal::KILL);
    assert!(matches!(caller.await.unwrap(), Err(CallError::Lost(_))));
    ended(plugin).await;

    let second = world.start(&[]).await;
    assert_eq!(second.client.recall("k-1").await, Ok(Recalled::Interrupted));
    assert!(second.failed(&creation()).await.indeterminate);
    assert_eq!(world.calls("create").len(), 1);
}

#[tokio::test]
async fn a_successor_waits_for_what_a_terminated_runner_is_finishing() {
    let world = World::new();
    let mut first = world.start(&[]).await;
    world.steer("a.hold-create", "");
    let caller = first.spawn(creation());
    let plugin = world.entered("create", "a").await;
    first.signal(Signal::TERM);
    reconcile_testkit::eventually("a refusal", || async {
        first.client.hello().await.err().ok_or("an answer")
    })
    .await;
    assert!(matches!(
        first.client.call(&create("Item", json!({}))).await,
        Err(CallError::NotSent(_))
    ));

    let second = world.start(&[]).await;
    let repeat = second.spawn(creation());
    second.client.hello().await.unwrap();
    world.release("a.hold-create");
    let reply = caller.await.unwrap().unwrap();
    assert!(matches!(reply, Reply::Applied(_)));
    assert_eq!((repeat.await.unwrap(), world.objects()), (Ok(reply), 1));
    assert!(first.exit().await.success());
    ended(plugin).await;
}

#[tokio::test]
async fn a_key_that_was_reported_as_never_started_cannot_start() {
    let world = World::new();
    let runner = world.start(&[]).await;
    assert_eq!(runner.client.recall("k-1").await, Ok(Recalled::NeverStarted));
    assert!(matches!(runner.client.call(&creation()).await, Err(CallError::NotSent(_))));
    assert_eq!(world.all_calls().len(), 0);
}
