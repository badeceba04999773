//! Events. Callers send one when something happens, never because a pass ran.

use k8s_openapi::api::core::v1::Event;
use kube::Client;
use reconcile_core::object::{Kind, Object, Objects};
use serde_json::json;

use crate::{api::names, fault::compact};

pub struct Events(Objects);

impl Events {
    pub fn new(client: Client) -> Self {
        Self(Objects::new(client, Kind::of::<Event>()))
    }

    pub async fn note(&self, object: &Object, reason: &str, message: &str) {
        self.send(object, "Normal", reason, message).await;
    }

    pub async fn warn(&self, object: &Object, reason: &str, message: &str) {
        self.send(object, "Warning", reason, message).await;
    }

    /// An Event that cannot be written, as in a terminating namespace, is only logged.
    async fn send(&self, object: &Object, level: &str, reason: &str, message: &str) {
        let message = compact(message);
        tracing::info!(reason, "{message}");
        let now = format!("{:.0}", jiff::Timestamp::now());
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {
                "generateName": format!("{}-", object.name().get(..50).unwrap_or(object.name()).trim_end_matches('.')),
                "namespace": object.namespace().unwrap_or("default"),
            },
            "involvedObject": {
                "apiVersion": object["apiVersion"],
                "kind": object["kind"],
                "namespace": object.namespace(),
                "name": object.name(),
                "uid": object.uid(),
            },
            "type": level,
            "reason": reason,
            "message": message,
            "source": {"component": names::DOPLANE},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        if let Err(error) = self.0.create(&event).await {
            tracing::debug!(%error, "an Event was lost");
        }
    }
}
