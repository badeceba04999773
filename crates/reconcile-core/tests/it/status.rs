//! Writing status.

use reconcile_core::{
    object::{Object, Objects},
    status::{self, Outcome},
};
use serde_json::{Value, json};

use crate::bed::Bed;

async fn widget(bed: &Bed, widgets: &Objects) -> Object {
    let manifest = json!({"apiVersion": widgets.kind().api_version(), "kind": "Widget"});
    widgets.create(&bed.manifest("w", manifest)).await.unwrap()
}

#[tokio::test]
async fn a_status_is_replaced_whole_and_only_when_it_differs() {
    let bed = Bed::new().await;
    let widgets = bed.widgets(json!({"type": "object"})).await;
    let stale = widget(&bed, &widgets).await;
    let fresh = async || widgets.get(&stale.key()).await.unwrap().unwrap();
    bed.patch_status(
        widgets.kind().api_version(),
        "Widget",
        "w",
        json!({"old": "x".repeat(1_000_000)}),
    )
    .await;

    let wanted = json!({"ratio": 1.0, "list": [{"a": null}], "none": null});
    assert!(matches!(
        status::write(&widgets, &stale, wanted.clone()).await,
        Ok(Outcome::Written { .. })
    ));
    let written = fresh().await;
    assert!(written["status"]["old"].is_null());
    let mark = bed.mark();
    assert!(matches!(
        status::write(&widgets, &written, wanted).await,
        Ok(Outcome::Unchanged { .. })
    ));
    bed.requests(mark).await.assert_at_most(0);
    assert!(matches!(
        status::write(&widgets, &written, json!({"ratio": 1})).await,
        Ok(Outcome::Written { .. })
    ));
}

#[tokio::test]
async fn a_status_never_reaches_a_successor() {
    let bed = Bed::new().await;
    let widgets = bed.widgets(json!({"type": "object"})).await;
    let first = widget(&bed, &widgets).await;
    widgets.delete(&first).await.unwrap();
    assert_eq!(status::write(&widgets, &first, json!({"a": 1})).await, Ok(Outcome::Gone));
    let second = widget(&bed, &widgets).await;
    assert_eq!(status::write(&widgets, &first, json!({"a": 1})).await, Ok(Outcome::Gone));
    assert_eq!(widgets.get(&second.key()).await.unwrap(), Some(second));
}

#[tokio::test]
async fn our_limits_are_within_the_servers() {
    let bed = Bed::new().await;
    let widgets = bed.widgets(json!({"type": "object"})).await;
    let object = widget(&bed, &widgets).await;
    let of_size = |bytes: usize| json!({"a": "x".repeat(bytes - r#"{"a":""}"#.len())});
    assert!(status::write(&widgets, &object, of_size(status::MAX_BYTES)).await.is_ok());
    let mark = bed.mark();
    let refused = status::write(&widgets, &object, of_size(1_700_000)).await.unwrap_err();
    assert_eq!(refused.to_string(), "status takes 1700000 bytes, over the limit of 524288");
    bed.requests(mark).await.assert_at_most(0);

    // Stored receipts take at most 120,003 bytes, which leaves most annotations to the user.
    let annotate = async |bytes: usize| {
        let fields: Value = json!({"metadata": {"annotations": {"a": "x".repeat(bytes)}}});
        reconcile_core::apply::amend(&widgets, &object, "annotator", fields).await
    };
    assert!(annotate(2 * 120_003).await.is_ok());
    assert!(annotate(262_144).await.unwrap_err().to_string().contains("262144"));
}
