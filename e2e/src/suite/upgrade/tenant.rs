//! A namespace with objects of all four controllers.

use reconcile_testkit::{Scope, condition, parse_yaml};
use serde_json::{Value, json};

use crate::harness::{Bed, eventually, items, name_of};

const TYPED: &str = "e2e.fixpoint.dev/v1alpha1";
const PROXY: &str = "cloudsql.cloud.google.com/v1";
const PULUMI: &str = "pulumi.com/v1";
const AUTO: &str = "auto.pulumi.com/v1alpha1";
const DO: &str = "do.pulumi.com/v1alpha1";
const RBAC: &str = "rbac.authorization.k8s.io/v1";
const STACKS: [&str; 2] = ["synced", "held"];

pub const DEFINITIONS: [(&str, &str, &str); 2] = [
    ("kro.run/v1alpha1", "ResourceGraphDefinition", "e2e-shop"),
    (DO, "DoCompositeDefinition", "e2e-tier"),
];
/// What becomes Ready.
const READY: [(&str, &str, &str); 5] = [
    (TYPED, "Shop", "shop"),
    (PROXY, "AuthProxyWorkload", "db"),
    (TYPED, "Tier", "tier"),
    (DO, "DoResource", "account"),
    (PULUMI, "Stack", "synced"),
];

pub struct Tenant<'a> {
    bed: &'a Bed,
    pub ns: Scope,
    /// doresource's namespace, with its runners, their Secrets and its state.
    home: Scope,
}

impl<'a> Tenant<'a> {
    pub async fn new(bed: &'a Bed, home: Scope) -> Self {
        let ns = bed.namespace("upgrade").await;
        bed.create_for_scenario(json!({
            "apiVersion": RBAC, "kind": "ClusterRoleBinding", "metadata": {"name": ns.name()},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "system:auth-delegator"},
            "subjects": [{"kind": "ServiceAccount", "namespace": ns.name(), "name": "default"}],
        }))
        .await;
        let offline = json!({"PULUMI_DISABLE_REGISTRY_RESOLVE": "true", "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true"});
        let login = json!({"password": "a password for tests"});
        for (name, data) in [("provider-credentials", offline), ("login", login)] {
            home.create(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})).await;
        }
        Self { bed, ns, home }
    }

    pub async fn grant_secrets(&self) {
        let grant =
            json!({"metadata": {"annotations": {"fixpoint.dev/granted-to": self.ns.name()}}});
        for name in ["provider-credentials", "login"] {
            self.home.patch("v1", "Secret", name, grant.clone()).await;
        }
    }

    pub async fn populate(&self) {
        self.bed.apply_yaml(include_str!("definitions.yaml")).await;
        for ((api_version, kind, name), served) in
            DEFINITIONS.into_iter().zip(["Ready", "APIServed"])
        {
            self.bed.wait_for_condition(api_version, kind, name, served, "True").await;
        }
        let mut text = include_str!("objects.yaml").replace("<namespace>", self.ns.name());
        for image in ["fixture", "cloud-sql-proxy", "pulumi"] {
            text = text.replace(&format!("<{image}>"), &self.bed.image(image));
        }
        for object in parse_yaml(&text) {
            // The webhook's Service may not lead to it yet.
            eventually("an object to be admitted", || self.ns.try_apply(object.clone())).await;
        }
    }

    pub async fn wait_until_converged(&self) {
        for (api_version, kind, name) in READY {
            self.ns.wait_for_condition(api_version, kind, name, "Ready", "True").await;
        }
        let held = |stack: &Value| condition(stack, "Reconciling")["reason"] == "AwaitingApproval";
        self.ns.wait_for(PULUMI, "Stack", "held", held).await;
        self.wait_for_client(1).await;
    }

    /// Waits until the client has one pod, which is ready and has this many proxies.
    async fn wait_for_client(&self, proxies: usize) {
        eventually("the client's pod", || async {
            match &self.ns.list_labelled("v1", "Pod", "app=client").await[..] {
                [pod]
                    if items(&pod["spec"]["initContainers"]).len() == proxies
                        && condition(pod, "Ready")["status"] == "True" =>
                {
                    Ok(())
                }
                pods => Err(json!(pods)),
            }
        })
        .await;
    }

    /// A workspace pod copies its agent from the controller's image, and so follows that.
    pub async fn wait_for_agents(&self, image: &str) {
        for stack in STACKS {
            let is_current = |pod: &Value| {
                pod["spec"]["initContainers"][0]["image"] == image
                    && pod["metadata"]["annotations"]["auto.pulumi.com/initialized"] == "true"
            };
            self.ns.wait_for("v1", "Pod", &format!("{stack}-workspace-0"), is_current).await;
            self.ns.wait_for_condition(AUTO, "Workspace", stack, "Ready", "True").await;
        }
    }

    pub async fn wait_for_no_runner(&self) {
        wait_for_none(&self.home, "v1", "Pod", "fixpoint.dev/runner").await;
    }

    /// doresource's stored state.
    pub async fn states(&self) -> Vec<Value> {
        self.home.list_labelled("v1", "Secret", "fixpoint.dev/state").await
    }

    /// Prunes a child, runs a plan and updates a resource, each of which the earlier release made.
    pub async fn change(&self) {
        let ns = &self.ns;
        ns.patch(TYPED, "Shop", "shop", json!({"spec": {"banner": false}})).await;
        let plan = ns.get(PULUMI, "Stack", "held").await["status"]["plan"]["id"].take();
        let approval = json!({"metadata": {"annotations": {"fixpoint.dev/approved-plan": plan}}});
        ns.patch(PULUMI, "Stack", "held", approval).await;
        let edit = json!({"spec": {"properties": {"size": 2}}});
        let before = ns.patch(DO, "DoResource", "account", edit).await;

        ns.wait_until_gone("v1", "ConfigMap", "banner").await;
        let resized = |account: &Value| account["status"]["outputs"]["size"] == 2;
        let after = ns.wait_for(DO, "DoResource", "account", resized).await;
        assert_eq!(after["status"]["id"], before["status"]["id"]);
        let held = ns.wait_for_condition(PULUMI, "Stack", "held", "Ready", "True").await;
        assert_eq!(held["status"]["outputs"]["value"], "approved");
    }

    /// Deletes the user's objects, and waits until all that was made for them has gone.
    pub async fn delete(&self) {
        let (ns, owners) = (&self.ns, [&READY[..], &[(PULUMI, "Stack", "held")]].concat());
        for objects in [&owners[..], &DEFINITIONS] {
            for (api_version, kind, name) in objects {
                ns.delete(api_version, kind, name).await;
            }
            for (api_version, kind, name) in objects {
                ns.wait_until_gone(api_version, kind, name).await;
            }
        }
        for (api_version, kind) in [
            ("v1", "Service"),
            ("apps/v1", "StatefulSet"),
            (AUTO, "Workspace"),
            (AUTO, "Update"),
            (DO, "DoComposite"),
            (DO, "DoResource"),
        ] {
            wait_for_none(ns, api_version, kind, "").await;
        }
        ns.wait_until_gone("apps/v1", "Deployment", "shop").await;
        ns.wait_until_gone("v1", "Secret", "connection").await;
        wait_for_none(&self.home, "v1", "Secret", "fixpoint.dev/state").await;
        self.wait_for_client(0).await;
        let events = json!(ns.list("v1", "Event").await).to_string();
        assert!(events.contains("destroy succeeded: delete 2"), "{events}");
    }
}

async fn wait_for_none(ns: &Scope, api_version: &str, kind: &str, selector: &str) {
    eventually(&format!("every {kind} {selector} to go"), || async {
        let left = ns.list_labelled(api_version, kind, selector).await;
        left.first().map_or(Ok(()), |object| Err(name_of(object).to_owned()))
    })
    .await;
}
