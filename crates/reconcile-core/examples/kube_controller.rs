//! A controller on kube's own `Controller`, which takes only `apply` and `status` from the core.
//!
//! Each `Greeting` in the client's namespace gets a ConfigMap that holds its text.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::Condition};
use kube::{
    Api, Client, CustomResource, ResourceExt,
    runtime::{Controller, controller::Action, watcher::Config},
};
use reconcile_core::{
    apply::{self, Applier, Receipts},
    fingerprint,
    object::{Object, Objects},
    status::{self, Conditions, Truth},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, CustomResource)]
#[kube(group = "example.com", version = "v1", kind = "Greeting", namespaced, status = "Status")]
pub(crate) struct Spec {
    text: String,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub(crate) struct Status {
    conditions: Vec<Condition>,
    receipts: String,
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
enum Error {
    Json(#[from] serde_json::Error),
    Apply(#[from] apply::Error),
    Status(#[from] status::Error),
}

struct Context {
    applier: Applier,
    greetings: Objects,
    config_maps: Objects,
}

async fn reconcile(greeting: Arc<Greeting>, context: Arc<Context>) -> Result<Action, Error> {
    let Context { applier, greetings, config_maps } = &*context;
    let owner = Object::from_typed(&*greeting)?;

    let data = Some([("text".to_owned(), greeting.spec.text.clone())].into());
    let mut child = ConfigMap { data, ..ConfigMap::default() };
    child.metadata.name = Some(greeting.name_any());
    let known = Receipts::parse(greeting.status.as_ref().map_or("", |status| &status.receipts));
    let request = applier.apply_typed(config_maps, &child)?.controlled_by(&owner);
    let receipt = request.unless(&known).send().await?.receipt;

    // A child that is being deleted earns no receipt.
    let reason = if receipt.is_some() { "Published" } else { "ChildTerminating" };
    let mut conditions = Conditions::of(&owner);
    conditions.set("Ready", Truth::from(receipt.is_some()), reason, "");
    let receipts = Receipts::from_iter(receipt).to_string();
    let status = Status { conditions: conditions.into_vec(), receipts };
    status::write_typed(greetings, &owner, &status).await?;
    Ok(Action::await_change())
}

/// Runs until it is dropped. With a new `key`, each child is applied once more.
pub(crate) async fn run(client: Client, namespace: String, key: fingerprint::Key) {
    let greetings = Api::<Greeting>::namespaced(client.clone(), &namespace);
    let config_maps = Api::<ConfigMap>::namespaced(client, &namespace);
    let context = Context {
        applier: Applier::new("example.com/greeting", key),
        greetings: greetings.clone().into(),
        config_maps: config_maps.clone().into(),
    };
    Controller::new(greetings, Config::default())
        .owns(config_maps, Config::default())
        .run(reconcile, |_, _, _| Action::requeue(Duration::from_secs(5)), Arc::new(context))
        .for_each(|_| async {})
        .await;
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = Client::try_default().await?;
    let namespace = client.default_namespace().to_owned();
    run(client, namespace, fingerprint::Key::generate()?).await;
    Ok(())
}
