//! A program that reads an earlier release's JSON can read this one's.

#[path = "../../../../../e2e/releases/read.rs"]
#[expect(dead_code, reason = "the objects are for other crates")]
mod read;

use std::mem::discriminant;

use serde_json::{Value, json};

use super::{leave_stuck, object, snapshot, stage};

/// Every field of `old` is in `new`, with the same type.
fn assert_keeps(old: &Value, new: &Value, path: &str) {
    assert_eq!(discriminant(old), discriminant(new), "{path} was {old}, and is {new}");
    for (key, old) in old.as_object().into_iter().flatten() {
        let path = format!("{path}.{key}");
        assert!(new.get(key).is_some(), "{path} is gone");
        assert_keeps(old, &new[key], &path);
    }
    if let Some(old) = old.get(0) {
        assert_keeps(old, &new[0], &format!("{path}[0]"));
    }
}

#[tokio::test]
async fn the_report_on_a_stuck_deletion_keeps_its_fields_and_fixed_values() {
    let (cluster, ns) = stage().await;
    leave_stuck(&ns, object("ConfigMap", "stuck", json!({}))).await;
    let new = snapshot(&cluster, &ns, "--stuck-after 0").diagnosis();
    for release in read::releases() {
        let old: Value = serde_json::from_str(&release.text("doctor.json")).unwrap();
        assert_keeps(&old, &new, "");
        for fixed in ["/apiVersion", "/kind", "/findings/0/check", "/findings/0/object/kind"] {
            assert_eq!(old.pointer(fixed).unwrap(), new.pointer(fixed).unwrap());
        }
    }
}
