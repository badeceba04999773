//! Leader election, alone, beside client-go, and in shards.

use kube::{Api, api::ListParams};
use operator_shell::{NotLeading, Scope, Shell};
use reconcile_testkit::eventually;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    relay::{Network, Relay},
    support::{ELECT, LEASE, LEASE_DURATION, LEASES, Setting, soon, write},
};

fn leads(shell: &Shell) -> bool {
    shell.leadership(Scope::Shard).is_leading()
}

async fn lead(shell: &Shell) -> operator_shell::Term {
    soon("leadership", shell.leadership(Scope::Shard).acquired()).await
}

/// Renews the Lease as client-go does, on a clock that is years behind, for longer than any Lease here lasts.
/// Returns when the last renewal was sent.
async fn hold_as_upstream(setting: &Setting, rivals: &[&Shell]) -> Instant {
    let mut renewed = Instant::now();
    for second in 0..24 {
        renewed = Instant::now();
        renew_as_upstream(setting, second).await;
        sleep(LEASE_DURATION / 20).await;
        assert!(!rivals.iter().any(|rival| leads(rival)));
    }
    renewed
}

async fn renew_as_upstream(setting: &Setting, second: u32) {
    let spec = json!({
        "holderIdentity": "kro-5d9c_0b1f",
        "leaseDurationSeconds": 10,
        "leaseTransitions": 3,
        "renewTime": format!("2020-01-01T00:00:{second:02}.000000Z"),
    });
    setting.apply(json!({"apiVersion": LEASES, "kind": "Lease", "metadata": {"name": LEASE}, "spec": spec})).await;
}

#[tokio::test]
async fn only_the_leader_writes_and_stopping_hands_the_lease_over() {
    let setting = Setting::new().await;
    // So long that only a release can end the wait below.
    let flags =
        "--leader-elect --leader-election-lease-duration=1h --leader-election-renew-deadline=30m";
    let first = setting.shell(flags).await;
    lead(&first).await;
    let second = setting.shell(flags).await;

    write(first.client()).await.unwrap();
    write(first.client_for(Scope::Cluster)).await.unwrap();
    assert!(NotLeading::caused(&write(second.client()).await.unwrap_err()));
    assert!(NotLeading::caused(&write(second.client_for(Scope::Cluster)).await.unwrap_err()));
    write(second.unfenced_client()).await.unwrap();
    let readable: Api<k8s_openapi::api::core::v1::ConfigMap> =
        Api::default_namespaced(second.client());
    let names = readable
        .list(&ListParams::default())
        .await
        .unwrap()
        .into_iter()
        .filter_map(|map| map.metadata.name);
    assert_eq!(names.filter(|name| name.starts_with("written")).count(), 3);

    first.stop().await;
    assert!(NotLeading::caused(&write(first.client()).await.unwrap_err()));
    lead(&second).await;
    write(second.client()).await.unwrap();
    let lease = setting.lease(LEASE).await;
    assert_eq!(
        (&lease["leaseTransitions"], &lease["leaseDurationSeconds"]),
        (&json!(1), &json!(3600))
    );

    second.stop().await;
    assert_eq!(setting.lease(LEASE).await["holderIdentity"], "");
}

#[tokio::test]
async fn upstream_keeps_its_lease_until_it_stops_renewing_whatever_its_clock_says() {
    let setting = Setting::new().await;
    renew_as_upstream(&setting, 59).await;
    let whole = setting.shell(ELECT).await;
    let last_renewal = hold_as_upstream(&setting, &[&whole]).await;
    lead(&whole).await;
    assert!(last_renewal.elapsed().as_secs() >= 10, "upstream's duration counts, not ours");
    assert_eq!(setting.lease(LEASE).await["leaseTransitions"], 4);
}

#[tokio::test]
async fn a_leader_that_is_cut_off_stops_before_its_rival_starts_and_later_resumes() {
    let setting = Setting::new().await;
    let relay = Relay::new(&setting.user).await;
    let first = setting.shell_with(relay.kubeconfig(), ELECT).await;
    let term = lead(&first).await;
    let second = setting.shell(ELECT).await;

    relay.set(Network::Silent);
    let in_flight = tokio::spawn(write(first.client()));
    lead(&second).await;
    assert!(!term.is_current() && !leads(&first));
    assert!(NotLeading::caused(&in_flight.await.unwrap().unwrap_err()));

    relay.set(Network::Healthy);
    second.stop().await;
    lead(&first).await;
    write(first.client()).await.unwrap();
    assert!(!term.is_current());
}

#[tokio::test]
async fn shards_act_side_by_side_but_never_beside_upstream() {
    let setting = Setting::new().await;
    renew_as_upstream(&setting, 59).await;
    let blue = setting.shell(&format!("{ELECT} --watch-label-selector=shard=blue")).await;
    let green = setting.shell(&format!("{ELECT} --watch-label-selector=shard=green")).await;
    hold_as_upstream(&setting, &[&blue, &green]).await;
    assert_eq!(
        setting.list(LEASES, "Lease").await.len(),
        3,
        "each shard holds its own Lease meanwhile"
    );

    let cluster_leaders =
        || [&blue, &green].map(|shell| shell.leadership(Scope::Cluster).is_leading());
    eventually("both shards to act, and one to lead the cluster", || async {
        let [by_blue, by_green] = cluster_leaders();
        (leads(&blue) && leads(&green) && by_blue != by_green).then_some(()).ok_or("not yet")
    })
    .await;
    let follower = if cluster_leaders()[0] { &green } else { &blue };
    write(follower.client()).await.unwrap();
    assert!(NotLeading::caused(&write(follower.client_for(Scope::Cluster)).await.unwrap_err()));

    renew_as_upstream(&setting, 58).await;
    eventually("both shards to stop", || async {
        (!leads(&blue) && !leads(&green)).then_some(()).ok_or("acting")
    })
    .await;
}

#[tokio::test]
async fn an_unsharded_replica_cannot_slip_in_when_one_shard_stops() {
    let setting = Setting::new().await;
    let blue = setting.shell(&format!("{ELECT} --watch-namespaces=blue")).await;
    lead(&blue).await;
    let green = setting.shell(&format!("{ELECT} --watch-namespaces=green")).await;
    lead(&green).await;
    let whole = setting.shell(ELECT).await;

    blue.stop().await;
    soon("green to lead the cluster", green.leadership(Scope::Cluster).acquired()).await;
    assert!(!leads(&whole));

    let stopped = Instant::now();
    green.stop().await;
    lead(&whole).await;
    assert!(stopped.elapsed() >= LEASE_DURATION, "other shards might still have been acting");
}

#[tokio::test]
async fn a_widened_shard_waits_for_the_replica_that_it_replaces() {
    let setting = Setting::new().await;
    let flags = "--leader-elect --leader-election-lease-duration=1h --leader-election-renew-deadline=30m \
        --leader-election-retry-period=200ms";
    let old = setting.shell(&format!("{flags} --shard-name=blue --watch-namespaces=a")).await;
    lead(&old).await;
    let new = setting.shell(&format!("{flags} --shard-name=blue --watch-namespaces=a,b")).await;
    // Started later, so the new replica has had at least as long to begin acting.
    let other = setting.shell(&format!("{flags} --shard-name=green --watch-namespaces=c")).await;
    lead(&other).await;
    assert_eq!(setting.list(LEASES, "Lease").await.len(), 3, "the plain Lease, and one a name");
    assert!(leads(&old) && !leads(&new));

    old.stop().await;
    lead(&new).await;
}

#[tokio::test]
async fn timings_that_could_allow_two_leaders_are_refused() {
    let setting = Setting::new().await;
    for (flags, problem) in [
        ("--leader-election-renew-deadline=15s", "shorter than the lease duration, 15s"),
        ("--leader-election-retry-period=9s", "1.2 times the retry period"),
        ("--leader-election-retry-period=3s --watch-namespaces=a", "when sharded"),
        ("--leader-election-id=Not/AName", "is not a Lease name"),
    ] {
        let error = setting
            .try_shell(setting.user.kubeconfig(), &format!("--leader-elect {flags}"))
            .await
            .unwrap_err();
        assert!(error.to_string().contains(problem), "{error}");
    }
}
