//! One large instance at a time: wide, or deep.

use std::collections::HashMap;

use anyhow::Result;

use super::shape::Shape;
use super::stage::{FLOOR, Stage, contenders};
use crate::bench::Bench;
use crate::bench::figures::{OURS, compared, float, median};

pub async fn collection(bench: &Bench) -> Result<()> {
    let items = bench.size(1000).min(1000);
    one_at_a_time(bench, 3, items, || Shape::collection(items)).await
}

pub async fn chain(bench: &Bench) -> Result<()> {
    one_at_a_time(bench, bench.size(15), 20, || Shape::chain(20)).await
}

async fn one_at_a_time(
    bench: &Bench,
    rounds: usize,
    children: usize,
    shape: impl Fn() -> Shape,
) -> Result<()> {
    let mut medians = HashMap::new();
    for &contender in contenders(bench) {
        let stage = Stage::start(bench, contender, shape()).await?;
        let (mark, mut times) = (stage.mark(), Vec::new());
        for round in 0..rounds {
            times.push(stage.converge(contender, round..round + 1).await? * 1e3);
        }
        let requests = stage.requests_until_quiet(mark).await;
        stage.shape.verify(&stage.ns, rounds).await?;
        compared(contender, "time to Ready", median(&times), "ms");
        compared(contender, "requests for one", float(requests.len()) / float(rounds), "");
        if contender == OURS {
            let writes = float(requests.mutating().len()) / float(rounds);
            bench.at_most("writes for one", writes, float(children + 2), "");
        }
        medians.insert(contender, median(&times));
    }
    bench.at_most("time against the floor", medians[OURS] / medians[FLOOR], 2.0, "times");
    Ok(())
}
