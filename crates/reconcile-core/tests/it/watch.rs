//! Caches and feeds.

use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::ConfigMap;
use reconcile_core::{
    apply::{Outcome, Receipts},
    object::{Key, Kind, Objects},
    watch::{Feed, Notice, Origin, Watch, drop_managed_fields},
};
use reconcile_testkit::{Cluster, crd, eventually};
use serde_json::{Value, json};
use tokio::sync::RwLock;

use crate::bed::Bed;

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    fn push(&self, line: String) {
        self.0.lock().unwrap().push(line);
    }

    async fn becomes(&self, wanted: &[&str]) {
        eventually("the changes", || async {
            let lines = self.0.lock().unwrap();
            if *lines == wanted { Ok(()) } else { Err(format!("{lines:?}")) }
        })
        .await;
    }
}

fn watch(bed: &Bed) -> Watch {
    Watch::new(bed.user.client(), Kind::of::<ConfigMap>()).namespaces([bed.name()])
}

#[tokio::test]
async fn a_cache_never_lags_behind_our_writes() {
    let bed = Bed::new().await;
    let cache = watch(&bed).start();
    cache.synced().await.unwrap();
    let (maps, receipts) = (Objects::cached(bed.user.client(), &cache), &mut Receipts::default());
    let mark = bed.mark();
    for round in 0..40 {
        let manifest = bed.manifest("m", json!({"data": {"side": (round % 2).to_string()}}));
        let applied = bed.converge(&maps, &manifest, receipts).await;
        assert_ne!(applied.outcome, Outcome::Skipped);
        assert_eq!(cache.get(&Key::of(&manifest)), applied.object);
        if round % 4 == 3 {
            maps.delete(&applied.object.unwrap()).await.unwrap();
            assert_eq!(cache.get(&Key::of(&manifest)), None);
        }
    }
    assert_eq!(bed.requests(mark).await.matching(|request| request.verb != "watch").len(), 50);
}

#[tokio::test]
async fn a_filtered_cache_trims_indexes_and_reports_a_lost_label_as_gone() {
    let bed = Bed::new().await;
    let map = |name: &str| {
        let fields = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"labels": {"team": "a"}}, "data": {"big": "x"}});
        bed.manifest(name, fields)
    };
    for name in ["1", "2", "3"] {
        bed.create(map(name)).await;
    }
    let log = Log::default();
    let changes = log.clone();
    let cache = watch(&bed)
        .labels("team")
        .page_size(2)
        .trim(|map| drop(map.as_object_mut().unwrap().remove("data")))
        .index(|map| vec![map.label("team").unwrap_or_default().to_owned()])
        .on_change(move |change| {
            changes.push(format!(
                "{} {:?} {}",
                change.object().name(),
                change.priority(),
                change.after().is_some()
            ));
        })
        .start();
    cache.synced().await.unwrap();
    bed.patch("v1", "ConfigMap", "1", json!({"metadata": {"labels": null}})).await;
    bed.patch("v1", "ConfigMap", "2", json!({"metadata": {"labels": {"team": "b"}}})).await;
    log.becomes(&[
        "1 Background true",
        "2 Background true",
        "3 Background true",
        "1 Fresh false",
        "2 Fresh true",
    ])
    .await;

    assert_eq!(cache.indexed_keys("a"), [Key::of(&map("3"))]);
    assert!(cache.list(Some(bed.name())).map(|map| map["data"].is_null()).eq([true, true]));
    assert_eq!(cache.list(Some("elsewhere")).count(), 0);
}

#[tokio::test]
async fn a_cache_says_why_it_cannot_sync_and_recovers() {
    let bed = Bed::new().await;
    let user = bed.cluster.user("late").await;
    let cache = Watch::new(user.client(), Kind::of::<ConfigMap>()).namespaces([bed.name()]).start();
    assert_eq!(cache.synced().await.unwrap_err().code(), Some(403));
    bed.grant(
        &user,
        json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]}]),
    )
    .await;
    tokio::time::timeout(reconcile_testkit::DEADLINE, cache.ready()).await.unwrap();
    assert_eq!(cache.keys().len(), 1);
}

#[tokio::test]
async fn a_cache_is_connected_only_while_every_watch_of_it_is() {
    let bed = Bed::new().await;
    let (user, other) = (bed.cluster.user("partial").await, bed.cluster.namespace("other").await);
    let rule = |verb| json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": [verb]}]);
    bed.grant(&user, rule("*")).await;
    other.grant(&user, rule("list")).await;
    let start = |namespaces: &[&str]| {
        Watch::new(user.client(), Kind::of::<ConfigMap>()).namespaces(namespaces.to_vec()).start()
    };
    let (whole, partial) = (start(&[bed.name()]), start(&[bed.name(), other.name()]));
    tokio::time::timeout(reconcile_testkit::DEADLINE, partial.ready()).await.unwrap();
    eventually("a lasting connection", || async {
        whole.connected_for().filter(|age| age.as_millis() > 500).ok_or("none")
    })
    .await;
    assert_eq!(partial.connected_for(), None);

    other.grant(&user, rule("*")).await;
    eventually("both connections", || async { partial.connected_for().ok_or("none") }).await;
}

#[tokio::test]
async fn a_cache_knows_when_it_has_lost_the_server() {
    let cluster = Cluster::start().await;
    let cache = Watch::new(cluster.client(), Kind::of::<ConfigMap>()).start();
    let becomes = async |connected: bool| {
        eventually("the connection to change", || async {
            (cache.connected_for().is_some() == connected).then_some(()).ok_or("it has not")
        })
        .await;
    };
    becomes(true).await;
    cluster.stop_api_server();
    becomes(false).await;
    cluster.start_api_server().await;
    becomes(true).await;
}

#[tokio::test]
async fn a_restore_of_etcd_is_noticed_even_if_the_revision_has_caught_up() {
    let cluster = Cluster::start().await;
    let ns = cluster.namespace("restore").await;
    let map = |name: &str, value: &str| {
        let metadata = json!({"name": name, "namespace": ns.name(), "labels": {"watched": ""}});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": value}})
    };
    for name in ["changed", "deleted", "same"] {
        ns.create(map(name, "old")).await;
    }
    let snapshot = cluster.snapshot().await;
    cluster.install_crd(crd("example.com", "Widget")).await;
    ns.create(json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}}))
        .await;

    // While `blocked` is held, the watches' requests wait, as behind a load balancer.
    let (gate, user) = (Arc::new(RwLock::new(())), cluster.admin_user("watcher").await);
    let (waiter, direct) = (Arc::clone(&gate), user.client());
    let send = move |request| {
        let (gate, client) = (Arc::clone(&waiter), direct.clone());
        async move {
            drop(gate.read().await);
            client.send(request).await
        }
    };
    let client = kube::Client::new(tower::service_fn(send), "default");
    let (log, notices) = (Log::default(), Log::default());
    let (changes, restarts) = (log.clone(), notices.clone());
    let cache = Watch::new(client.clone(), Kind::of::<ConfigMap>())
        .labels("watched")
        .on_change(move |change| {
            if change.origin() == Origin::LaterList {
                changes.push(format!("{} {}", change.object().name(), change.after().is_some()));
            }
        })
        .start();
    let kind = Kind::new("example.com", "v1", "Widget", "widgets", true);
    let widgets = Watch::new(client.clone(), kind).start();
    let feed = Feed::start(client, Kind::of::<ConfigMap>(), move |notice| {
        if matches!(notice, Notice::Restarted) {
            restarts.push("restarted".to_owned());
        }
    });
    tokio::try_join!(cache.synced(), widgets.synced(), feed.started()).unwrap();
    assert_eq!(widgets.keys().len(), 1);

    let (maps, cached) = (cache.objects(), |name| cache.get(&Key::new(Some(ns.name()), name)));
    maps.delete(&cached("deleted").unwrap()).await.unwrap();
    maps.update(&cached("changed").unwrap(), json!({"data": {"a": "lost"}})).await.unwrap();
    let last = maps.create(&map("created", "lost")).await.unwrap();
    let blocked = gate.write().await;
    cluster.restore(&snapshot).await;
    let number = |object: &Value| -> u64 {
        object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
    };
    ns.create(map("new", "new")).await;
    let filler =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "f"}});
    while number(&ns.create(filler.clone()).await) < number(&last) + 20 {}
    let mark = cluster.audit().mark();
    drop(blocked);

    log.becomes(&["created false", "changed true", "deleted true", "new true"]).await;
    notices.becomes(&["restarted", "restarted"]).await;
    eventually("the objects of the lost kind to go", || async {
        widgets.keys().is_empty().then_some(()).ok_or("they are there")
    })
    .await;
    assert_eq!(cached("changed").unwrap()["data"]["a"], "old");
    let written = maps.update(&cached("deleted").unwrap(), json!({"data": {"a": "b"}})).await;
    assert_eq!(cached("deleted"), written.ok());
    let requests = cluster.audit().since(mark).await.by(&user).resource("configmaps");
    assert_eq!((requests.verb("list").len(), requests.mutating().len()), (2, 1));
}

#[tokio::test]
async fn a_feed_reports_changes_without_data_and_never_the_past() {
    let bed = Bed::new().await;
    bed.parent("before").await;
    let log = Log::default();
    let (notices, namespace) = (log.clone(), bed.name().to_owned());
    let feed =
        Feed::start(bed.user.client(), Kind::of::<ConfigMap>(), move |notice| match notice {
            Notice::Changed(map) if map.namespace() != Some(&namespace) => {}
            Notice::Changed(map) => notices.push(format!("{} {}", map.name(), map["data"])),
            _ => notices.push("restarted".to_owned()),
        });
    feed.started().await.unwrap();
    bed.create(
        bed.manifest("after", json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "b"}})),
    )
    .await;
    bed.delete("v1", "ConfigMap", "before").await;
    log.becomes(&["restarted", "after null", "before null"]).await;
}

#[tokio::test]
async fn a_trimmed_object_still_says_that_it_was_too_deep() {
    let bed = Bed::new().await;
    let any = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let widgets = bed.widgets(any).await;
    for (name, depth) in [("deep", 200), ("shallow", 3)] {
        let spec = (0..depth).fold(json!({}), |inner, _| Value::from_iter([("in", inner)]));
        let widget = bed.manifest(name, Value::from_iter([("spec", spec)]));
        bed.applier.apply(&widgets, widget).send().await.unwrap();
    }
    let watch = Watch::new(bed.user.client(), widgets.kind().clone());
    let cache = watch.trim(drop_managed_fields).start();
    cache.synced().await.unwrap();
    assert!(cache.list(None).map(|widget| widget.is_truncated()).eq([true, false]));
}

#[tokio::test]
async fn what_was_edited_or_deleted_before_the_start_is_no_backlog() {
    let bed = Bed::new().await;
    let kind = bed.widgets(json!({"type": "integer"})).await.kind().clone();
    let api = format!("{}.example.com/v1", bed.name());
    for name in ["deleted", "edited", "settled", "unreported"] {
        let metadata = json!({"name": name, "finalizers": ["example.com/hold"]});
        bed.create(json!({"apiVersion": api, "kind": "Widget", "metadata": metadata})).await;
    }
    let status = json!({"conditions": [{"type": "Ready", "observedGeneration": 1}]});
    for name in ["edited", "settled"] {
        bed.patch_status(&api, "Widget", name, status.clone()).await;
    }
    bed.patch(&api, "Widget", "edited", json!({"spec": 2})).await;
    bed.delete(&api, "Widget", "deleted").await;

    let log = Log::default();
    let changes = log.clone();
    let _cache = Watch::new(bed.user.client(), kind)
        .on_change(move |it| changes.push(format!("{} {:?}", it.object().name(), it.priority())))
        .start();
    log.becomes(&["deleted Fresh", "edited Fresh", "settled Background", "unreported Background"])
        .await;
}

#[tokio::test]
async fn every_handler_is_called_in_order() {
    let bed = Bed::new().await;
    bed.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "only"}}))
        .await;
    let log = Log::default();
    let (first, second) = (log.clone(), log.clone());
    let _cache = watch(&bed)
        .fields("metadata.name=only")
        .on_change(move |_| first.push("first".to_owned()))
        .on_change(move |_| second.push("second".to_owned()))
        .start();
    log.becomes(&["first", "second"]).await;
}
