//! Events.

use reconcile_core::{events::Events, object::Object};
use serde_json::json;

use crate::bed::Bed;

#[tokio::test]
async fn a_repeat_is_counted_in_place_even_after_the_server_has_dropped_it() {
    let bed = Bed::new().await;
    // No Event could have this name.
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role"});
    let role = Object::new(bed.create(bed.manifest("System:Odd name", role)).await);
    let events = Events::new(bed.user.client(), "tester");
    let seen = async || {
        let all = bed.list("v1", "Event").await;
        let line = |e: &serde_json::Value| json!([e["type"], e["reason"], e["count"]]).to_string();
        let mut lines: Vec<_> = all.iter().map(line).collect();
        lines.sort();
        lines
    };
    events.note(&role, "Made", &"é".repeat(5000)).await;
    for _ in 0..3 {
        events.warn(&role, "Failed", "again").await;
    }
    assert_eq!(seen().await, [r#"["Normal","Made",1]"#, r#"["Warning","Failed",3]"#]);

    for event in bed.list("v1", "Event").await {
        assert_eq!(event["involvedObject"]["uid"], role.uid());
        assert!(event["message"].as_str().unwrap().len() <= 1024);
        bed.delete("v1", "Event", event["metadata"]["name"].as_str().unwrap()).await;
    }
    events.warn(&role, "Failed", "again").await;
    assert_eq!(seen().await, [r#"["Warning","Failed",4]"#]);
}
