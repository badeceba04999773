//! A namespace on the shared cluster, and a user whose requests can be counted.

use std::ops::Deref;

use reconcile_core::{
    apply::{Applied, Applier, Outcome, Receipts},
    fingerprint,
    object::{GroupKind, Kind, Object, Objects},
    prune::ApplySet,
};
use reconcile_testkit::{Cluster, Mark, Requests, Scope, User, crd};
use serde_json::{Value, json};

pub const MANAGER: &str = "example.com/children";

/// It dereferences to an administrator's scope in the namespace.
pub struct Bed {
    pub cluster: Cluster,
    pub user: User,
    pub applier: Applier,
    namespace: Scope,
}

impl Bed {
    pub async fn new() -> Self {
        let cluster = Cluster::shared().await;
        let (user, namespace) = (cluster.admin_user("core").await, cluster.namespace("core").await);
        let applier = Applier::new(MANAGER, fingerprint::Key::generate().unwrap());
        Self { cluster, user, applier, namespace }
    }

    pub async fn objects(&self, group: &str, kind: &str) -> Objects {
        let kind = Kind::discover(&self.user.client(), &GroupKind::new(group, kind), None).await;
        Objects::new(self.user.client(), kind.unwrap().unwrap())
    }

    pub async fn config_maps(&self) -> Objects {
        self.objects("", "ConfigMap").await
    }

    /// Installs a kind called Widget with this schema for its spec.
    pub async fn widgets(&self, spec: Value) -> Objects {
        let group = format!("{}.example.com", self.name());
        let mut definition = crd(&group, "Widget");
        let status = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let properties = Value::from_iter([("spec", spec), ("status", status)]);
        definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
            json!({"type": "object", "properties": properties});
        self.install_crd(definition).await;
        self.objects(&group, "Widget").await
    }

    /// `fields`, named within the namespace.
    pub fn manifest(&self, name: &str, mut fields: Value) -> Value {
        fields["metadata"]["name"] = name.into();
        fields["metadata"]["namespace"] = self.name().into();
        fields
    }

    /// A new ConfigMap, to be a parent.
    pub async fn parent(&self, name: &str) -> (Object, ApplySet) {
        let parent = Object::new(
            self.create(self.manifest(name, json!({"apiVersion": "v1", "kind": "ConfigMap"})))
                .await,
        );
        let set = ApplySet::of(&parent, MANAGER);
        (parent, set)
    }

    pub async fn member(
        &self,
        objects: &Objects,
        set: &ApplySet,
        name: &str,
        fields: Value,
    ) -> Object {
        let applied =
            self.applier.apply(objects, self.manifest(name, fields)).member_of(set).send().await;
        applied.unwrap().object.unwrap()
    }

    /// Applies `manifest` unless `receipts` say that there is no need, and keeps the new receipt.
    pub async fn converge(
        &self,
        objects: &Objects,
        manifest: &Value,
        receipts: &mut Receipts,
    ) -> Applied {
        let applied =
            self.applier.apply(objects, manifest.clone()).unless(receipts).send().await.unwrap();
        receipts.extend(applied.receipt);
        applied
    }

    /// Creates the object, checks that applying it again sends no write, and returns it.
    pub async fn settles(
        &self,
        objects: &Objects,
        manifest: &Value,
        receipts: &mut Receipts,
    ) -> Object {
        assert_eq!(self.converge(objects, manifest, receipts).await.outcome, Outcome::Created);
        let mark = self.mark();
        *receipts = Receipts::parse(&receipts.to_string());
        let again = self.converge(objects, manifest, receipts).await;
        assert_eq!(again.outcome, Outcome::Skipped);
        self.requests(mark).await.assert_quiet();
        again.object.unwrap()
    }

    pub fn mark(&self) -> Mark {
        self.cluster.audit().mark()
    }

    pub async fn requests(&self, mark: Mark) -> Requests {
        self.cluster.audit().since(mark).await.by(&self.user)
    }
}

impl Deref for Bed {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.namespace
    }
}
