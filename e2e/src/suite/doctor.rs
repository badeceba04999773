//! `fixpoint doctor`, on a node that runs all four controllers.

use reconcile_testkit::Process;
use serde_json::{Value, json};

use crate::harness::{Bed, Scenario, scenario};
use crate::{authproxy, doresource, graph_instance, stack};

/// On somebody's own cluster, it could rightly find something.
pub const SCENARIOS: &[Scenario] =
    &[scenario!(finds_nothing_at_rest_or_during_rollouts, needs_node)];

async fn finds_nothing_at_rest_or_during_rollouts(bed: &Bed) {
    // First, as its webhook sees the pods of the others.
    let proxied = authproxy::serve_one(bed).await;
    let (site, (), ()) = tokio::join!(
        graph_instance::serve_one(bed),
        stack::serve_one(bed),
        doresource::serve_one(bed),
    );

    // Long enough for each Lease to be renewed, and for a loop to show.
    let mut at_rest = start(bed, "20s").await;
    assert_healthy(&mut at_rest).await;

    let mut rolling = start(bed, "1h").await;
    tokio::join!(site.roll_out("two"), authproxy::roll_out(&proxied));
    rolling.stop().await;
    let changes = assert_healthy(&mut rolling).await["changes"].as_u64();
    assert!(changes > Some(20), "it saw only {changes:?} changes");
}

async fn start(bed: &Bed, duration: &str) -> Process {
    let mut command = bed.fixpoint();
    command.args(["doctor", "-A", "--verbose", "--output=json", "--for", duration]);
    let doctor = Process::spawn(command);
    doctor.wait_for_log("watching for").await;
    doctor
}

async fn assert_healthy(doctor: &mut Process) -> Value {
    let (status, log) = (doctor.wait_for_exit().await, doctor.log());
    // The report comes after the messages.
    let report = &log[log.find("\n{").expect("a report")..];
    let diagnosis: Value = serde_json::from_str(report).expect("JSON");
    assert_eq!([&diagnosis["findings"], &diagnosis["gaps"]], [&json!([]); 2]);
    assert!(status.success(), "it ended with {status}");
    eprint!("({} objects, {} changes) ", diagnosis["objects"], diagnosis["changes"]);
    diagnosis
}
