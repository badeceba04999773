//! A scenario's results, for people and as files.

use std::path::Path;
use std::{fmt, fs, thread};

use anyhow::{Context, Result};
use serde::Serialize;

use super::figures::{Figure, Summary, summarize};
use super::{Bench, chart};

#[derive(Serialize)]
pub struct Report {
    /// The version of this layout.
    format: u32,
    scenario: String,
    fixpoint: &'static str,
    profile: String,
    scale: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    peer: Option<String>,
    machine: String,
    figures: Vec<Summary>,
}

impl Report {
    pub fn new(bench: &Bench, runs: &[Vec<Figure>]) -> Result<Self> {
        Ok(Self {
            format: 1,
            scenario: bench.scenario.clone(),
            fixpoint: crate::image::VERSION,
            profile: bench.profile.clone(),
            scale: bench.scale,
            peer: (bench.peer.as_ref().map(|peer| format!("{} {}", peer.name, peer.version)))
                .or_else(|| bench.packaged.as_ref().map(|peer| peer.title.clone())),
            machine: machine(),
            figures: summarize(runs)?,
        })
    }

    pub fn misses(&self) -> impl Iterator<Item = &Summary> {
        self.figures.iter().filter(|figure| figure.misses())
    }

    /// Writes `SCENARIO.json`, and `SCENARIO.svg` if there is something to compare.
    pub fn write(&self, folder: &Path) -> Result<()> {
        let write = |extension: &str, text: String| {
            let path = folder.join(format!("{}.{extension}", self.scenario));
            fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))
        };
        write("json", serde_json::to_string_pretty(self)? + "\n")?;
        chart::draw(&self.scenario, &self.figures).map_or(Ok(()), |svg| write("svg", svg))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = self.figures.first().map_or(0, |figure| figure.runs.len());
        write!(f, "{}: median (range) of {runs}, {} profile", self.scenario, self.profile)?;
        writeln!(f, ", scale {}, {}", self.scale, self.machine)?;
        self.figures.iter().try_for_each(|figure| writeln!(f, "  {figure}"))
    }
}

fn machine() -> String {
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let cores = thread::available_parallelism().map_or(1, usize::from);
    format!("{cores} cores of {}", model.map_or("an unknown processor", |(_, model)| model))
}
