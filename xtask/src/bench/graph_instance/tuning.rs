//! kro with several numbers of workers, to show that the other scenarios give it its best.

use anyhow::{Result, ensure};

use super::shape::Shape;
use super::stage::{Stage, TUNED};
use crate::bench::{Bench, figure};
use crate::peer::kro::WORKERS;

/// Runs of one setting differ by this much.
const NOISE: f64 = 1.1;

pub async fn tuning(bench: &Bench) -> Result<()> {
    ensure!(bench.peer.is_some(), "it measures only kro: name your build with --peer");
    let (count, mut times) = (bench.size(1000), Vec::new());
    for workers in [WORKERS, WORKERS.div_ceil(4), WORKERS * 4] {
        let stage = Stage::with_workers(bench, TUNED, Shape::five("1"), workers).await?;
        let seconds = stage.converge(TUNED, 0..count).await?;
        stage.shape.verify(&stage.ns, count).await?;
        figure(&format!("time to Ready with {workers} workers"), seconds, "s");
        times.push(seconds);
    }
    let what = format!("{WORKERS} workers against the better of the others");
    bench.at_most(&what, times[0] / times[1].min(times[2]), NOISE, "times");
    Ok(())
}
