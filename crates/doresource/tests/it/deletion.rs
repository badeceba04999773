//! Whatever was created can be deleted.

use kube::api::DeleteParams;
use serde_json::{Value, json};

use crate::world::{
    API, APPROVE, RESOURCE, World, id, object, password_from, reason_of, reference, resource,
    secret,
};

#[tokio::test]
async fn a_chain_of_unreadable_resources_goes_in_reverse_with_its_namespace() {
    let world = World::start().await;
    world.apply(secret("login", &json!({"password": "hunter22"}))).await;
    let names: Vec<_> = (0..13).map(|at| format!("link-{at}")).collect();
    for (at, name) in names.iter().enumerate() {
        let references: Vec<_> =
            names[..at].last().map(|last| reference("value", last, "id")).into_iter().collect();
        let spec = json!({"properties": {"name": name}, "references": references, "valuesFrom": password_from("login")});
        world.apply(resource("Unreadable", name, spec)).await;
    }
    world.synced(&names[12]).await;

    // The profile, its credentials and the input Secret all go before the first delete ends.
    world.cloud.steer("all.hold-delete", "");
    world.cluster.delete("v1", "Namespace", world.name()).await;
    world.wait_until_gone("v1", "Secret", "login").await;
    world.wait_until_gone("v1", "Secret", "cloud").await;
    world.wait_until_gone(API, "DoProviderConfig", "cloud").await;
    world.cloud.release("all.hold-delete");
    world.wait_until_gone(API, RESOURCE, &names[0]).await;

    let deletes = world.cloud.of("delete");
    assert!(deletes.iter().map(|call| &call["name"]).eq(names.iter().rev()), "{deletes:?}");
    assert!(deletes.iter().all(|call| call["state"]["__meta"].is_string()));
    assert_eq!(
        [world.cloud.count("read"), world.cloud.count("import"), world.cloud.ids().len()],
        [0; 3]
    );
    world.wait_for_no_state().await;
}

#[tokio::test]
async fn a_failed_delete_keeps_the_finalizer_whatever_it_says_and_backs_off() {
    let world = World::start().await;
    world.provision(resource("Item", "a", json!({}))).await;
    world.cloud.steer("all.fail-delete", "role not found");
    world.delete(API, RESOURCE, "a").await;
    assert!(world.reason("a", "Synced", "DeleteFailed").await.contains("role not found"));
    // The Warning follows the status.
    reconcile_testkit::eventually("the Warning", || async {
        world.events("DeleteFailed").await.pop().ok_or("there is none".to_owned())
    })
    .await;
    let mark = world.cluster.audit().mark();
    world.cloud.wait_for("delete", 4).await;
    world
        .cluster
        .audit()
        .since(mark)
        .await
        .by(&world.user)
        .matching(|request| request.resource != "doproviderconfigs")
        .assert_quiet();
    assert_eq!(world.events("DeleteFailed").await.len(), 1);
    world.controller.wait_for_log("retry_in").await;
    world.cloud.release("all.fail-delete");
    world.wait_until_gone(API, RESOURCE, "a").await;
    assert!(world.cloud.ids().is_empty());
}

#[tokio::test]
async fn what_is_already_gone_or_orphaned_needs_no_successful_delete() {
    let world = World::start().await;
    let gone = world.provision(resource("Item", "gone", json!({}))).await;
    world.cloud.remove(id(&gone));
    world.destroy("gone").await;

    let kept = world.provision(resource("Item", "kept", json!({"deletionPolicy": "Orphan"}))).await;
    world
        .apply(object(
            "DoUsage",
            "use",
            &json!({"of": {"name": "kept"}, "reason": "the app reads it"}),
        ))
        .await;
    world.settle().await;
    world.delete(API, RESOURCE, "kept").await;
    assert!(
        world.reason("kept", "Ready", "BlockedByDependents").await.contains("the app reads it")
    );
    world.delete(API, "DoUsage", "use").await;
    world.wait_until_gone(API, RESOURCE, "kept").await;
    assert_eq!(world.cloud.ids(), [id(&kept)]);
    world.wait_for_no_state().await;
}

#[tokio::test]
async fn a_protected_profile_goes_after_its_last_resource() {
    const PROFILE: &str = "DoProviderConfig";
    let mut world = World::with(&["--protect-profiles"]).await;
    world.provision(resource("Item", "a", json!({}))).await;
    world.delete(API, PROFILE, "cloud").await;
    reason_of(&world, API, PROFILE, "cloud", "Ready", "DeletionBlocked").await;
    world.respecify("a", json!({"properties": {"value": "still served"}})).await;
    world.synced("a").await;
    world.assert_quiet_restart().await;
    world.destroy("a").await;
    world.wait_until_gone(API, PROFILE, "cloud").await;
}

#[tokio::test]
async fn an_unprotected_profile_sheds_the_finalizer_of_an_earlier_setting() {
    let world = World::start().await;
    world.provision(resource("Item", "a", json!({}))).await;
    let held = json!({"metadata": {"finalizers": ["fixpoint.dev/in-use"]}});
    world.patch(API, "DoProviderConfig", "cloud", held).await;
    world.delete(API, "DoProviderConfig", "cloud").await;
    world.wait_until_gone(API, "DoProviderConfig", "cloud").await;
}

#[tokio::test]
async fn a_cycle_is_named_and_can_still_be_deleted_in_the_foreground() {
    let world = World::start().await;
    for name in ["a", "b"] {
        world.provision(resource("Item", name, json!({}))).await;
    }
    for (name, other) in [("a", "b"), ("b", "a")] {
        world.respecify(name, json!({"references": [reference("value", other, "id")]})).await;
    }
    assert!(world.reason("a", "Synced", "CyclicReference").await.ends_with("a -> b -> a"));
    for name in ["a", "b"] {
        world.api(API, RESOURCE).await.delete(name, &DeleteParams::foreground()).await.unwrap();
    }
    world.cloud.wait_for_objects(0).await;
    assert!(world.cloud.of("delete")[0]["name"].as_str().unwrap().starts_with("b-"));
}

#[tokio::test]
async fn state_follows_a_restored_object_and_not_a_namesake() {
    let mut world = World::start().await;
    let backup = world.provision(resource("Unreadable", "restored", json!({}))).await;
    let lost = world.provision(resource("Unreadable", "namesake", json!({}))).await;
    let states = world.states().await;
    world.controller.kill();
    for name in ["restored", "namesake"] {
        world.patch(API, RESOURCE, name, json!({"metadata": {"finalizers": null}})).await;
        world.destroy(name).await;
    }
    let restored = |mut object: Value| {
        let fields = object.as_object_mut().unwrap();
        fields.remove("status");
        fields["metadata"].as_object_mut().unwrap().retain(|field, _| {
            !["uid", "resourceVersion", "managedFields"].contains(&field.as_str())
        });
        object
    };
    for mut state in states {
        (state["apiVersion"], state["kind"]) = ("v1".into(), "Secret".into());
        world.system.delete("v1", "Secret", state["metadata"]["name"].as_str().unwrap()).await;
        world.system.create(restored(state)).await;
    }
    world.create(restored(backup.clone())).await;
    world.restart().await;
    assert_eq!(world.synced("restored").await["status"]["outputs"], backup["status"]["outputs"]);
    world.apply(resource("Unreadable", "namesake", json!({}))).await;
    assert!(world.reason("namesake", "Ready", "EarlierResourceExists").await.contains(id(&lost)));
    world.annotate("namesake", APPROVE, "1").await;
    assert_ne!(id(&world.synced("namesake").await), id(&lost));
    assert!(
        world.events("OrphanedOldResource").await[0]["message"]
            .as_str()
            .unwrap()
            .contains(id(&lost))
    );

    world.destroy("restored").await;
    world.destroy("namesake").await;
    assert_eq!(world.cloud.ids(), [id(&lost)]);
}

#[tokio::test]
async fn a_damaged_status_holds_up_no_deletion() {
    let world = World::start().await;
    world.provision(resource("Item", "a", json!({}))).await;
    // The CRD admits this offset, and no clock has it.
    let mut conditions = world.get(API, RESOURCE, "a").await["status"]["conditions"].take();
    conditions[0]["lastTransitionTime"] = "2027-02-01T09:00:00+30:00".into();
    world.patch_status(API, RESOURCE, "a", json!({"conditions": conditions})).await;
    world.delete(API, RESOURCE, "a").await;
    world.wait_until_gone(API, RESOURCE, "a").await;
    assert_eq!((world.cloud.count("delete"), world.cloud.ids().len()), (1, 0));
}
