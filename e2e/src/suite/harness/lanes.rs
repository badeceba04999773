//! Which scenarios may run at the same time.
//!
//! A controller serves the whole cluster, so two of its scenarios would act on each other's objects.
//! Those of different controllers share nothing: each controller has a lane, and the lanes run side by side.

use std::sync::Mutex;

use super::{GROUP, PLATFORM_GROUP, Scenario};

pub struct Lane {
    suite: &'static str,
    /// The API group in which its scenarios define kinds.
    pub group: Option<&'static str>,
    /// Held by the scenario that is running.
    pub turn: Mutex<()>,
}

static LANES: [Lane; 4] = [
    Lane::new("graph-instance", Some(GROUP)),
    Lane::new("authproxy", None),
    Lane::new("stack", None),
    Lane::new("doresource", Some(PLATFORM_GROUP)),
];

impl Lane {
    const fn new(suite: &'static str, group: Option<&'static str>) -> Self {
        Self { suite, group, turn: Mutex::new(()) }
    }
}

/// A scenario without a lane has the cluster to itself.
pub fn lane(suite: &str, scenario: &Scenario) -> Option<&'static Lane> {
    LANES.iter().find(|lane| lane.suite == suite && !scenario.stops_api_server)
}

/// Splits scenarios into rounds, which hold either only scenarios with a lane or only ones without.
/// An outage comes last, as parts of the cluster take minutes to get over it.
pub fn rounds<'a>(
    mut scenarios: Vec<(&'a str, &'static Scenario)>,
) -> Vec<Vec<(&'a str, &'static Scenario)>> {
    scenarios.sort_by_key(|(_, scenario)| scenario.stops_api_server);
    let has_lane = |(suite, scenario): &(&str, &Scenario)| lane(suite, scenario).is_some();
    scenarios.chunk_by(|a, b| has_lane(a) == has_lane(b)).map(<[_]>::to_vec).collect()
}

#[cfg(test)]
mod tests {
    use super::super::{Bed, scenario};
    use super::*;

    async fn plain(_: &Bed) {}
    async fn outage(_: &Bed) {}
    static PLAIN: Scenario = scenario!(plain);
    static OUTAGE: Scenario = scenario!(outage, stops_api_server);

    #[test]
    fn only_controllers_share_the_cluster_and_an_outage_comes_last() {
        let rounds = rounds(vec![
            ("doctor", &PLAIN),
            ("graph-instance", &PLAIN),
            ("graph-instance", &OUTAGE),
            ("stack", &PLAIN),
            ("upgrade", &PLAIN),
        ]);
        let names = |round: &Vec<(&str, &Scenario)>| {
            round
                .iter()
                .map(|(suite, it)| format!("{suite}::{}", it.name))
                .collect::<Vec<_>>()
                .join(" ")
        };
        assert_eq!(
            rounds.iter().map(names).collect::<Vec<_>>(),
            [
                "doctor::plain",
                "graph-instance::plain stack::plain",
                "upgrade::plain graph-instance::outage"
            ]
        );
    }
}
