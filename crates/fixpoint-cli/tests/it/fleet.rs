//! A cluster with the controller, for the commands that work on what it serves.

use std::{ops::Deref, path::Path};

use reconcile_testkit::{Cluster, Controller, Scope, condition, eventually_within};
use serde_json::{Value, json};

use crate::support::{FIXPOINT, Outcome, graph};

pub const KRO: &str = "kro.run/v1alpha1";
pub const API: &str = "kro.run/v1";

/// It dereferences to the namespace `default`. The definition is called `app`, and makes the kind `App`.
pub struct Fleet {
    pub controller: Controller,
    pub user: String,
    pub cluster: Cluster,
    home: Scope,
}

impl Fleet {
    pub async fn start() -> Self {
        let program = Path::new(FIXPOINT).with_file_name("graph-instance-controller");
        assert!(program.exists(), "build the controller first: cargo build -p graph-instance");
        let cluster = Cluster::start().await;
        for crd in graph_instance::crds() {
            cluster.install_crd(json!(crd)).await;
        }
        let user = cluster.admin_user("controller").await;
        let controller =
            Controller::start(program, &user, &["--feature-gates=GraphKind=true"]).await;
        Self { controller, user: user.name().to_owned(), home: cluster.within("default"), cluster }
    }

    /// `fixpoint graph ARGUMENTS` on this cluster.
    pub fn run(&self, arguments: &str, input: &Value) -> Outcome {
        graph(
            &format!("{arguments} --kubeconfig {}", self.cluster.kubeconfig().display()),
            input.to_string(),
        )
    }

    pub async fn define(&self, definition: &Value, reason: &str) -> Value {
        self.apply(definition.clone()).await;
        self.rollout_is(reason).await
    }

    pub async fn rollout_is(&self, reason: &str) -> Value {
        eventually_within(std::time::Duration::from_mins(3), reason, || async {
            let found = self.get(KRO, "ResourceGraphDefinition", "app").await;
            let rolled_out = condition(&found, "RolledOut");
            let is_current = rolled_out["observedGeneration"] == found["metadata"]["generation"];
            if is_current && rolled_out["reason"] == reason {
                Ok(found)
            } else {
                Err(rolled_out.clone())
            }
        })
        .await
    }

    /// Waits until the controller has judged the instance as it is now.
    pub async fn judged(&self, name: &str) -> Value {
        let is_judged = |it: &Value| {
            condition(it, "Ready")["observedGeneration"] == it["metadata"]["generation"]
        };
        self.wait_for(API, "App", name, is_judged).await
    }
}

impl Deref for Fleet {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.home
    }
}

pub fn definition(mut spec: Value) -> Value {
    (spec["schema"]["apiVersion"], spec["schema"]["kind"]) = ("v1".into(), "App".into());
    json!({"apiVersion": KRO, "kind": "ResourceGraphDefinition", "metadata": {"name": "app"}, "spec": spec})
}

pub fn instance(name: &str, spec: &Value) -> Value {
    json!({"apiVersion": API, "kind": "App", "metadata": {"name": name}, "spec": spec})
}

/// A resource that makes the object `INSTANCE-NAME`.
pub fn resource(id: &str, kind: &str, name: &str, data: &Value) -> Value {
    let (metadata, field) = (
        json!({"name": format!("${{schema.metadata.name}}-{name}")}),
        if kind == "Secret" { "stringData" } else { "data" },
    );
    json!({"id": id, "template": {"apiVersion": "v1", "kind": kind, "metadata": metadata, field: data}})
}
