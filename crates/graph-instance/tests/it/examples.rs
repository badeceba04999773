//! The guide's quick start and `examples/graph-instance`, as they are written.

#[path = "../../../../xtask/tests/support/walkthrough.rs"]
mod walkthrough;

use crate::world::World;

#[tokio::test]
async fn the_quick_start_and_the_examples_do_what_they_say() {
    let world = World::dedicated(&[]).await;
    walkthrough::Reader::new(&world.cluster).follow("graph-instance").await;
}
