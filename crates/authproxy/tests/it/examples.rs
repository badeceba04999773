//! The guide's quick start and `examples/authproxy`, as they are written.

#[path = "../../../../xtask/tests/support/walkthrough.rs"]
mod walkthrough;

use crate::rig::Rig;

#[tokio::test]
async fn the_quick_start_and_the_examples_do_what_they_say() {
    let rig = Rig::new().await;
    let _controller = rig.start(&[]).await;
    walkthrough::Reader::new(&rig).follow("authproxy").await;
}
