//! What a test sets up: namespaces, CRDs and manifests.

use serde_json::{Value, json};

use super::{Scope, text};
use crate::{OrFail, unique};

const CRD_VERSION: &str = "apiextensions.k8s.io/v1";
const CRD_KIND: &str = "CustomResourceDefinition";

/// The documents of a YAML stream, without the empty ones.
///
/// As for kubectl, `0644` is octal and the last of two equal keys wins.
pub fn parse_yaml(yaml: &str) -> Vec<Value> {
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
    };
    serde_saphyr::from_multiple_with_options(yaml, options).or_fail("parse YAML")
}

/// A namespaced CRD at version `v1` that accepts any fields and has a status subresource.
/// Its plural is the kind in lower case with an `s`.
pub fn crd(group: &str, kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    json!({
        "apiVersion": CRD_VERSION, "kind": CRD_KIND,
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {
                    "type": "object", "x-kubernetes-preserve-unknown-fields": true,
                }},
            }],
        },
    })
}

impl Scope {
    /// Creates a namespace named `prefix` with a unique suffix, and returns a scope within it.
    ///
    /// It already holds the `default` service account and the `kube-root-ca.crt` ConfigMap.
    pub async fn namespace(&self, prefix: &str) -> Self {
        let name = unique(prefix);
        self.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
            .await;
        let scope = self.within(&name);
        scope.wait_until_exists("v1", "ServiceAccount", "default").await;
        scope.wait_until_exists("v1", "ConfigMap", "kube-root-ca.crt").await;
        scope
    }

    /// Applies each document of `yaml` in turn, and returns the results. CRDs are waited for.
    pub async fn apply_yaml(&self, yaml: &str) -> Vec<Value> {
        let mut applied = Vec::new();
        for object in parse_yaml(yaml) {
            applied.push(self.install(object).await);
        }
        applied
    }

    /// Applies an object, and waits for it if it is a CRD.
    pub(crate) async fn install(&self, object: Value) -> Value {
        if object["kind"] == CRD_KIND {
            self.install_crd(object).await
        } else {
            self.apply(object).await
        }
    }

    /// Applies a CRD, and waits until it is established and discovery lists its served versions.
    pub async fn install_crd(&self, crd: Value) -> Value {
        let crd = self.apply(crd).await;
        let name = text(&crd, "/metadata/name");
        let crd = self.wait_for_condition(CRD_VERSION, CRD_KIND, name, "Established", "True").await;
        for version in crd["spec"]["versions"].as_array().into_iter().flatten() {
            if version["served"] == true {
                let api_version =
                    format!("{}/{}", text(&crd, "/spec/group"), text(version, "/name"));
                self.kind(&api_version, text(&crd, "/spec/names/kind")).await;
            }
        }
        crd
    }
}
