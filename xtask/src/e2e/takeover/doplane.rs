//! doplane's examples need clouds or downloaded providers, so these use the fixture provider.

use reconcile_testkit::parse_yaml;
use serde_json::Value;

use super::snapshot::Allowance;
use super::{EDITED, Subject};
use crate::peer::doplane::EXTERNAL;

pub const SUBJECT: Subject = Subject {
    folder: "doplane",
    groups: |_| Ok(vec![parse_yaml(include_str!("doplane.yaml"))]),
    edit,
    is_controlled: |object| object["kind"] == EXTERNAL,
    is_removed: |object| object["kind"] == "DoResource" || object["kind"] == "DoComposite",
    allowances: &[
        Allowance { kind: "DoResource", path: "/crossplane.io~1external-create-" },
        Allowance { kind: "DoComposite", path: "/metadata/finalizers" },
    ],
};

fn edit(mut object: Value) -> Option<Value> {
    let field = if object["kind"] == "DoComposite" { "parameters" } else { "properties" };
    *object.pointer_mut(&format!("/spec/{field}/value"))? = EDITED.into();
    Some(object)
}
