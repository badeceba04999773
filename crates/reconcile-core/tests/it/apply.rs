//! The stored object differs from the request, and a receipt must tell that from drift.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use reconcile_core::{
    apply::{Applier, Outcome, Receipts},
    fingerprint,
    object::Object,
    pace::LoopGuard,
};
use serde_json::{Value, json};

use crate::bed::{Bed, MANAGER};

fn our_entry(object: &Value) -> &Value {
    let entries = object["metadata"]["managedFields"].as_array().unwrap();
    entries.iter().find(|entry| entry["manager"] == MANAGER).unwrap()
}

fn deployment(container: &Value) -> Value {
    let pod = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [container], "volumes": []}});
    json!({"spec": {"paused": true, "selector": {"matchLabels": {"a": "b"}}, "template": pod}})
}

#[tokio::test]
async fn defaults_inside_an_atomic_list_are_not_drift() {
    let bed = Bed::new().await;
    let item = json!({"type": "object", "properties": {"a": {"type": "string"}, "b": {"type": "string", "default": "2"}}});
    let widgets = bed
        .widgets(
            json!({"type": "object", "properties": {"list": {"type": "array", "items": item}}}),
        )
        .await;
    let (manifest, receipts) =
        (bed.manifest("w", json!({"spec": {"list": [{"a": "1"}]}})), &mut Receipts::default());
    assert_eq!(
        bed.settles(&widgets, &manifest, receipts).await["spec"]["list"],
        json!([{"a": "1", "b": "2"}])
    );

    bed.patch(
        widgets.kind().api_version(),
        "Widget",
        "w",
        json!({"spec": {"list": [{"a": "1", "b": "3"}]}}),
    )
    .await;
    assert_eq!(bed.converge(&widgets, &manifest, receipts).await.outcome, Outcome::Configured);
}

#[tokio::test]
async fn a_webhooks_changes_are_not_drift_and_it_is_not_called_again() {
    let bed = Bed::new().await;
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&calls);
    let alter = move |map: &mut Value| {
        counted.fetch_add(1, Ordering::SeqCst);
        let owned = if map["data"]["trigger"].is_null() { "changed" } else { "changed again" };
        (map["data"]["owned"], map["data"]["added"]) = (owned.into(), "x".into());
    };
    let _webhook = bed.mutating_webhook(&["configmaps"], alter).await;
    let (maps, receipts) = (bed.config_maps().await, &mut Receipts::default());
    let manifest = bed.manifest("m", json!({"data": {"owned": "ours"}}));
    let before = calls.load(Ordering::SeqCst);
    assert_eq!(
        bed.settles(&maps, &manifest, receipts).await["data"],
        json!({"owned": "changed", "added": "x"})
    );
    assert_eq!(calls.load(Ordering::SeqCst), before + 1);

    // An apply that changes nothing keeps the version, but is still a request and a call.
    let unneeded =
        bed.applier.apply(&maps, manifest.clone()).unless(receipts).salt("new").send().await;
    assert_eq!(
        (unneeded.unwrap().outcome, calls.load(Ordering::SeqCst)),
        (Outcome::Unchanged, before + 2)
    );

    // A webhook can change a value that we go on owning, so ownership alone proves nothing.
    let altered = bed.patch("v1", "ConfigMap", "m", json!({"data": {"trigger": "1"}})).await;
    assert!(our_entry(&altered)["fieldsV1"]["f:data"]["f:owned"].is_object());
    assert_ne!(bed.converge(&maps, &manifest, receipts).await.outcome, Outcome::Skipped);
}

#[tokio::test]
async fn canonical_quantities_and_dropped_empties_are_not_drift() {
    let bed = Bed::new().await;
    let (deployments, receipts) =
        (bed.objects("apps", "Deployment").await, &mut Receipts::default());
    let resources =
        json!({"limits": {"cpu": "1000m", "memory": "1024Mi"}, "requests": {"cpu": 0.5}});
    let sized = bed.manifest("sized", deployment(&json!({"name": "c", "image": "i", "args": [], "workingDir": "", "resources": resources})));
    let stored = bed.settles(&deployments, &sized, receipts).await;
    let container = &stored["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(
        container["resources"],
        json!({"limits": {"cpu": "1", "memory": "1Gi"}, "requests": {"cpu": "500m"}})
    );
    assert!(container["args"].is_null() && container["workingDir"].is_null());

    let bare = bed.manifest("bare", deployment(&json!({"name": "c", "image": "i"})));
    let stored = bed.settles(&deployments, &bare, receipts).await;
    assert_eq!(stored["spec"]["template"]["spec"]["containers"][0]["resources"], json!({}));

    // Annotations move a Deployment's generation, and are none of our business.
    let annotated = bed
        .patch("apps/v1", "Deployment", "bare", json!({"metadata": {"annotations": {"a": "b"}}}))
        .await;
    assert!(annotated["metadata"]["generation"].as_i64() > stored.generation());
    assert_eq!(bed.converge(&deployments, &bare, receipts).await.outcome, Outcome::Skipped);
}

#[tokio::test]
async fn a_manifest_copied_from_a_live_deployment_settles() {
    let bed = Bed::new().await;
    let (deployments, receipts) =
        (bed.objects("apps", "Deployment").await, &mut Receipts::default());
    let mut copied = bed.manifest("d", deployment(&json!({"name": "c", "image": "i"})));
    copied["spec"]["paused"] = false.into();
    copied["metadata"]["uid"] = "elsewhere".into();
    copied["metadata"]["annotations"] =
        json!({"deployment.kubernetes.io/revision": "7", "kept": "1"});
    bed.converge(&deployments, &copied, receipts).await;
    let counted = json!({"deployment.kubernetes.io/revision": "1", "kept": "1"});
    bed.wait_for("apps/v1", "Deployment", "d", |live| live["metadata"]["annotations"] == counted)
        .await;
    assert_eq!(bed.converge(&deployments, &copied, receipts).await.outcome, Outcome::Skipped);
}

#[tokio::test]
async fn what_others_put_into_an_empty_map_of_ours_is_theirs() {
    let bed = Bed::new().await;
    let (maps, receipts) = (bed.config_maps().await, &mut Receipts::default());
    let manifest = bed.manifest("m", json!({"data": {}}));
    let stored = bed.settles(&maps, &manifest, receipts).await;
    assert!(stored["data"].is_null() && our_entry(&stored)["fieldsV1"]["f:data"] == json!({}));

    let fill = |value: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "m"}, "data": {"k": value}});
    bed.apply(fill("1")).await;
    bed.converge(&maps, &manifest, receipts).await;
    bed.apply(fill("2")).await;
    assert_eq!(bed.converge(&maps, &manifest, receipts).await.outcome, Outcome::Skipped);
}

#[tokio::test]
async fn custom_resources_keep_empties_and_their_refusals_are_not_retried() {
    let bed = Bed::new().await;
    let fields =
        json!({"text": {"type": "string"}, "list": {"type": "array", "items": {"type": "string"}}});
    let widgets = bed.widgets(json!({"type": "object", "properties": fields})).await;
    let empties = json!({"text": "", "list": []});
    let stored = bed
        .settles(&widgets, &bed.manifest("w", json!({"spec": empties})), &mut Receipts::default())
        .await;
    assert_eq!(stored["spec"], empties);

    for (spec, cause) in [
        (json!({"text": null}), "spec.text"),
        (json!({"other": 1}), "field not declared in schema"),
    ] {
        let mark = bed.mark();
        let error = bed
            .applier
            .apply(&widgets, bed.manifest("w", json!({"spec": spec})))
            .send()
            .await
            .unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(bed.requests(mark).await.mutating().len(), 1);
    }
}

#[tokio::test]
async fn a_misspelt_field_is_refused_and_not_dropped() {
    let bed = Bed::new().await;
    let maps = bed.config_maps().await;
    for fields in [json!({"date": {"a": "1"}}), json!({"metadata": {"lables": {"a": "1"}}})] {
        let error = bed.applier.apply(&maps, bed.manifest("m", fields)).send().await.unwrap_err();
        assert!(error.to_string().contains("field not declared in schema"), "{error}");
    }
}

#[tokio::test]
async fn string_data_is_repaired_and_pruned_like_data() {
    let bed = Bed::new().await;
    let (secrets, receipts) = (bed.objects("", "Secret").await, &mut Receipts::default());
    let both = bed.manifest("s", json!({"stringData": {"a": "1", "b": "2"}}));
    bed.settles(&secrets, &both, receipts).await;
    bed.patch("v1", "Secret", "s", json!({"data": {"a": "OQ=="}})).await;
    assert_eq!(bed.converge(&secrets, &both, receipts).await.object.unwrap()["data"]["a"], "MQ==");

    let one = bed.manifest("s", json!({"stringData": {"a": "1"}}));
    assert_eq!(
        bed.converge(&secrets, &one, receipts).await.object.unwrap()["data"],
        json!({"a": "MQ=="})
    );

    // Without the key, a receipt says nothing about the data.
    let stranger = Applier::new(MANAGER, fingerprint::Key::generate().unwrap());
    assert_eq!(
        stranger.apply(&secrets, one).unless(receipts).send().await.unwrap().outcome,
        Outcome::Unchanged
    );
}

#[tokio::test]
async fn drift_shows_in_neither_times_nor_generations_and_is_still_found() {
    let bed = Bed::new().await;
    let (maps, receipts) = (bed.config_maps().await, &mut Receipts::default());
    let manifest = bed
        .manifest("m", json!({"metadata": {"labels": {"a": "1"}}, "data": {"a": "1", "b": "2"}}));
    let mut stored = bed.settles(&maps, &manifest, receipts).await;
    assert_eq!(stored.generation(), None);
    for damage in [
        json!({"data": {"a": "9"}}),
        json!({"data": {"b": null}}),
        json!({"metadata": {"labels": {"a": "9"}}}),
    ] {
        let damaged = bed.patch("v1", "ConfigMap", "m", damage).await;
        assert_eq!(our_entry(&damaged)["time"], our_entry(&stored)["time"]);
        let repaired = bed.converge(&maps, &manifest, receipts).await;
        assert_eq!(repaired.outcome, Outcome::Configured);
        stored = repaired.object.unwrap();
    }

    // A copy of the object, ownership and all, is another object.
    bed.delete("v1", "ConfigMap", "m").await;
    let mut copy = stored.into_value();
    copy["metadata"]
        .as_object_mut()
        .unwrap()
        .retain(|field, _| !["uid", "resourceVersion"].contains(&field.as_str()));
    bed.create(copy).await;
    assert_ne!(bed.converge(&maps, &manifest, receipts).await.outcome, Outcome::Skipped);
}

#[tokio::test]
async fn a_predecessors_fields_linger_unless_they_are_taken_over() {
    let bed = Bed::new().await;
    let maps = bed.config_maps().await;
    // The same name under another operation is another manager.
    let old = bed.manifest(
        "m",
        json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "1", "b": "2"}}),
    );
    maps.clone().managed_by(MANAGER).create(&old).await.unwrap();
    bed.patch("v1", "ConfigMap", "m", json!({"data": {"bystander": "3"}})).await;
    let data = async |applier: &Applier, data: Value| -> Object {
        applier
            .apply(&maps, bed.manifest("m", json!({"data": data})))
            .send()
            .await
            .unwrap()
            .object
            .unwrap()
    };
    data(&bed.applier, json!({"a": "1", "b": "2"})).await;
    assert_eq!(data(&bed.applier, json!({"a": "1"})).await["data"]["b"], "2");

    let successor = bed.applier.clone().succeeding(MANAGER);
    assert_eq!(
        data(&successor, json!({"a": "5"})).await["data"],
        json!({"a": "5", "bystander": "3"})
    );
    let mark = bed.mark();
    data(&successor, json!({"a": "6"})).await;
    assert_eq!(bed.requests(mark).await.mutating().len(), 1);
}

#[tokio::test]
async fn the_guard_names_the_manager_that_took_our_field_and_no_other() {
    let bed = Bed::new().await;
    let (deployments, guard) = (bed.objects("apps", "Deployment").await, LoopGuard::default());
    let manifest = bed.manifest(
        "d",
        deployment(
            &json!({"name": "c", "image": "i", "ports": [{"containerPort": 80, "name": "ours"}]}),
        ),
    );
    let theirs = json!({"name": "c", "ports": [{"containerPort": 80, "name": "theirs"}]});
    let theirs = json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"template": {"spec": {"containers": [theirs]}}}});
    for round in 0.. {
        let applied = bed
            .applier
            .apply(&deployments, manifest.clone())
            .guarded_by(&guard)
            .send()
            .await
            .unwrap();
        if let Some(fight) = applied.fight {
            assert_eq!(
                (applied.outcome, fight.rivals),
                (Outcome::Slowed, vec!["rival".to_owned()])
            );
            break;
        }
        assert!(round < 10, "never slowed");
        bed.as_manager("rival").apply(bed.manifest("d", theirs.clone())).await;
        bed.as_manager("autoscaler")
            .patch("apps/v1", "Deployment", "d", json!({"spec": {"replicas": round + 2}}))
            .await;
    }
}

#[tokio::test]
async fn a_refusal_does_not_quote_confidential_values() {
    let bed = Bed::new().await;
    let maps = bed.config_maps().await;
    let manifest = bed.manifest("m", json!({"metadata": {"labels": {"token": "top secret"}}}));
    for confidential in [false, true] {
        let error = bed
            .applier
            .apply(&maps, manifest.clone())
            .confidential(confidential)
            .send()
            .await
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("metadata.labels") && error.contains("top secret") != confidential,
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_refusal_leads_with_its_field_and_cause() {
    let bed = Bed::new().await;
    let jobs = bed.objects("batch", "Job").await;
    // The other values are parts of the names in the message.
    let job = |token: &str| {
        let container = json!({"name": "template", "image": "spec", "args": ["once", token]});
        let pod = json!({"restartPolicy": "Never", "containers": [container]});
        bed.manifest("once", json!({"spec": {"suspend": true, "template": {"spec": pod}}}))
    };
    bed.applier.apply(&jobs, job("first")).send().await.unwrap();
    for confidential in [false, true] {
        let apply = bed.applier.apply(&jobs, job("hunter2")).confidential(confidential);
        let error = apply.send().await.unwrap_err().to_string();
        assert!(error.ends_with("/once: spec.template: field is immutable"), "{error}");
    }
}
