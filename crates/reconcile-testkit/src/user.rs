//! Named users and their rights.

use std::ops::Deref;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::{Scope, eventually, unique};

const RBAC: &str = "rbac.authorization.k8s.io";

/// Someone whose requests the audit log tells apart. It dereferences to a [`Scope`] acting as them.
#[derive(Clone)]
pub struct User {
    name: String,
    kubeconfig: PathBuf,
    scope: Scope,
}

impl User {
    pub(crate) async fn connect(name: &str, kubeconfig: PathBuf) -> Self {
        Self { name: name.to_owned(), scope: Scope::connect(&kubeconfig).await, kubeconfig }
    }

    /// The name that RBAC and the audit log use.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A kubeconfig with this user's credentials.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }
}

impl Deref for User {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.scope
    }
}

impl AsRef<str> for User {
    fn as_ref(&self) -> &str {
        &self.name
    }
}

impl Scope {
    /// Gives `user` a list of RBAC `rules` within this scope, and waits until they are in force.
    pub async fn grant(&self, user: &User, rules: Value) {
        let name = unique("grant");
        let role = if self.namespace.is_some() { "Role" } else { "ClusterRole" };
        // A right that only this role gives shows when the authorizer has seen it and its binding.
        let marker =
            json!({"apiGroups": ["testkit.fixpoint.dev"], "resources": [name], "verbs": ["get"]});
        let Value::Array(mut rules) = rules else { panic!("rules must be a list, not {rules}") };
        rules.push(marker);
        self.apply(json!({
            "apiVersion": format!("{RBAC}/v1"), "kind": role, "metadata": {"name": name},
            "rules": rules,
        }))
        .await;
        self.apply(json!({
            "apiVersion": format!("{RBAC}/v1"), "kind": format!("{role}Binding"),
            "metadata": {"name": name},
            "roleRef": {"apiGroup": RBAC, "kind": role, "name": name},
            "subjects": [{"apiGroup": RBAC, "kind": "User", "name": user.name}],
        }))
        .await;
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
            "spec": {"user": user.name, "resourceAttributes": {
                "namespace": self.namespace, "group": "testkit.fixpoint.dev", "resource": name,
                "verb": "get",
            }},
        });
        eventually("the grant to take effect", || async {
            let review = self.create(review.clone()).await;
            if review["status"]["allowed"] == true { Ok(()) } else { Err(review) }
        })
        .await;
    }
}
