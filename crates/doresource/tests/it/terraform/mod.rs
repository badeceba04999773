//! Terraform's real providers behind Pulumi's dynamic bridge, found through a registry on loopback.

mod aws;
mod database;
mod random;

use std::fs;

use axum::{Json, Router, routing::get};
use pulumi_testkit::Pulumi;
use reconcile_testkit::{
    condition,
    tools::{self, Tool},
};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::world::{API, RESOURCE, World, object, secret};

/// All that a test needs, while there is a network to get it from.
fn install(wanted: &[Tool]) -> Pulumi {
    tools::install(Tool::STANDARD).unwrap();
    Pulumi::install_with_terraform(wanted)
}

/// Serves these schemas as a registry. Returns its URL, and the package of each.
async fn registry(pulumi: &Pulumi, schemas: &[Tool]) -> (String, Vec<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let registry = format!("http://{}", listener.local_addr().unwrap());
    let (mut routes, mut packages) = (Router::new(), Vec::new());
    for &schema in schemas {
        let schema: Value =
            serde_json::from_slice(&fs::read(pulumi.path_of(schema)).unwrap()).unwrap();
        let [name, version] = ["name", "version"].map(|field| schema[field].as_str().unwrap());
        let (package, document) = (format!("opentofu/hashicorp/{name}"), format!("/{name}.json"));
        packages.push(format!("{package}@{version}"));
        let entry = json!({"version": version, "schemaURL": format!("{registry}{document}")});
        let path = format!("/api/preview/registry/packages/{package}/versions/{version}");
        routes = routes.route(&path, get(Json(entry))).route(&document, get(Json(schema)));
    }
    tokio::spawn(axum::serve(listener, routes).into_future());
    (registry, packages)
}

/// A world whose profile `terraform` has the package of this schema.
async fn start(pulumi: Pulumi, schema: Tool, mut credentials: Value) -> World {
    let (registry, packages) = registry(&pulumi, &[schema]).await;
    let profile = json!({"package": packages[0], "credentialsSecretRef": {"name": "terraform"}});
    let world = World::with_tools(pulumi, &[], &[]).await;
    credentials["PULUMI_API"] = registry.into();
    world.apply(secret("terraform", &credentials)).await;
    world.apply(object("DoProviderConfig", "terraform", &profile)).await;
    world
}

fn resource(token: &str, name: &str, mut spec: Value) -> Value {
    spec["type"] = token.into();
    spec["providerRef"] = json!({"kind": "DoProviderConfig", "name": "terraform"});
    object(RESOURCE, name, &spec)
}

/// Fails if a poll finds drift, or a second one changes the stored state.
async fn assert_quiet_polls(world: &World, name: &str) {
    let owner = format!("{}/{name}", world.name());
    let state = async || {
        let polled = world.poll(name).await;
        assert!(condition(&polled, "Drifted").is_null(), "{polled}");
        assert_eq!(condition(&polled, "Synced")["status"], "True", "{polled}");
        let is_its = |it: &Value| it["metadata"]["annotations"]["fixpoint.dev/resource"] == owner;
        world.states().await.into_iter().find(is_its).unwrap()["metadata"]["resourceVersion"].take()
    };
    assert_eq!(state().await, state().await, "a poll of {name} wrote its state");
}

/// Rebuilds the state of these resources from their status. Fails if that changes any of them.
async fn rebuild(world: &mut World, names: &[&str]) {
    let changes = async |world: &World| {
        let mut seen = Vec::new();
        for reason in ["Created", "Updated", "Replaced", "Deleted"] {
            seen.extend(world.events(reason).await);
        }
        for name in names {
            let found = world.get(API, RESOURCE, name).await;
            let created =
                &found["metadata"]["annotations"]["crossplane.io/external-create-succeeded"];
            seen.extend([found["status"]["id"].clone(), created.clone()]);
        }
        seen
    };
    world.settle().await;
    let before = changes(world).await;
    world.lose_state().await;
    world.restart().await;
    for name in names {
        world.poll(name).await;
        world.synced(name).await;
    }
    assert_eq!(changes(world).await, before);
}
