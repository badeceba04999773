//! One run against a cluster: discover, list, watch, and conclude.

use std::{cell::RefCell, pin::pin, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use kube::Client;
use tokio::time::{Instant, MissedTickBehavior};

use super::{
    checks::span,
    cluster::{
        Server,
        discovery::{Catalog, discover},
        follow::Follower,
    },
    coverage::Survey,
    diagnosis::{API_VERSION, Diagnosis, Gap, Step},
    identity::{Kind, Time},
    progress::Progress,
    world::{Thresholds, World},
};
use crate::report::Report;

pub struct Session<'a> {
    /// `None` is the whole cluster.
    pub namespace: Option<String>,
    pub duration: Duration,
    pub thresholds: Thresholds,
    pub report: &'a mut Report,
    pub progress: Progress,
}

pub struct Outcome {
    pub diagnosis: Diagnosis,
    /// Every watch had broken by the end, so a lack of findings means little.
    pub lost_contact: bool,
}

/// What the last tick knew.
#[derive(Default)]
struct Course {
    listed_at: Option<Instant>,
    is_lost: bool,
}

impl Session<'_> {
    pub async fn run(mut self, client: Client) -> Result<Outcome> {
        let mut interruption = pin!(interruption()?);
        self.progress.draw("discovering", 0, 1, "");
        let begun = Instant::now();
        let (server, Catalog { kinds, failed }) = tokio::select! {
            found = self.discover(client) => found?,
            () = &mut interruption => bail!("interrupted before anything was read"),
        };

        let world = RefCell::new(World::new(Survey {
            namespace: self.namespace.clone(),
            undiscovered: failed.iter().map(|(version, _)| version.clone()).collect(),
            started: server.now() - seconds(begun.elapsed()),
        }));
        let follow = |(kind, path)| {
            let shelf = world.borrow_mut().add_shelf(kind);
            Follower::new(&server, &world, shelf, path).run(!self.duration.is_zero())
        };
        let mut followers: FuturesUnordered<_> = kinds.iter().cloned().map(follow).collect();
        let mut ticks = tokio::time::interval(Duration::from_millis(100));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut course = Course::default();
        let mut interrupted = loop {
            tokio::select! {
                () = &mut interruption => break true,
                Some(()) = followers.next() => {}
                _ = ticks.tick() => {
                    let is_over = self.tick(&mut world.borrow_mut(), &mut course);
                    if is_over || followers.is_empty() {
                        break false;
                    }
                }
            }
        };
        drop(followers);
        if self.duration.is_zero() && !interrupted {
            interrupted = tokio::select! {
                () = &mut interruption => true,
                () = list_leftovers_again(&server, &world, kinds) => false,
            };
        }

        let world = world.into_inner();
        let undiscovered = failed.into_iter().map(|(name, failure)| Gap {
            name,
            step: Step::Discover,
            reason: failure.to_string(),
        });
        let (findings, findings_omitted) = world.findings(self.thresholds, server.now());
        let diagnosis = Diagnosis {
            api_version: API_VERSION,
            kind: "Diagnosis",
            namespace: self.namespace,
            watched_seconds: course.listed_at.map_or(0, |start| seconds(start.elapsed())),
            interrupted,
            kinds: world.shelves().iter().filter(|shelf| shelf.is_listed).count(),
            objects: world.objects(),
            changes: world.changes,
            changes_passed_over: world.passed_over(),
            findings,
            findings_omitted,
            gaps: undiscovered.chain(world.shelves().iter().filter_map(Gap::of)).collect(),
        };
        Ok(Outcome { diagnosis, lost_contact: world.has_lost_contact() })
    }

    async fn discover(&self, client: Client) -> Result<(Server, Catalog)> {
        let server = Server::connect(client).await?;
        let catalog = discover(&server, self.namespace.as_deref()).await?;
        if let Some(name) = &self.namespace {
            ensure!(server.may_have_namespace(name).await, "there is no namespace {name}");
        }
        Ok((server, catalog))
    }

    /// Shows how things stand, and says whether the time is up. It starts when every kind is listed.
    fn tick(&mut self, world: &mut World, course: &mut Course) -> bool {
        let Course { listed_at, is_lost } = course;
        if *is_lost != world.has_lost_contact() {
            *is_lost = !*is_lost;
            self.note(
                if *is_lost { "every watch is broken; retrying" } else { "watching again" }.into(),
            );
        }
        for (check, subject) in std::mem::take(&mut world.news) {
            self.note(format!("{}: {subject}", check.name()));
        }
        let (objects, kinds) = (world.objects(), world.shelves().len());
        let settled = world.shelves().iter().filter(|shelf| shelf.is_settled).count();
        if settled < kinds {
            let remark = format!("{settled}/{kinds} kinds, {objects} objects");
            self.progress.draw("listing", settled as u128, kinds as u128, &remark);
            return false;
        }
        if listed_at.is_none() {
            self.note(format!(
                "listed {objects} objects; watching for {}",
                span(seconds(self.duration))
            ));
        }
        let elapsed = listed_at.get_or_insert_with(Instant::now).elapsed();
        let left = span(seconds(self.duration) - seconds(elapsed));
        let remark = format!("{left} left, {objects} objects, {} changes", world.changes);
        let step = if *is_lost { "retrying" } else { "watching" };
        self.progress.draw(step, elapsed.as_millis(), self.duration.as_millis(), &remark);
        elapsed >= self.duration
    }

    fn note(&mut self, message: String) {
        self.progress.erase();
        self.report.detail(message);
    }
}

/// Lists are taken one after another, so a member may have gone, and then its parent, between the
/// two. `kinds` is in the order of the shelves.
async fn list_leftovers_again(server: &Server, world: &RefCell<World>, kinds: Vec<(Kind, String)>) {
    let doubtful = world.borrow().kinds_left_behind(server.now());
    for (shelf, (kind, path)) in kinds.into_iter().enumerate() {
        if doubtful.contains(&kind) {
            Follower::new(server, world, shelf, path).run(false).await;
        }
    }
}

pub fn seconds(duration: Duration) -> Time {
    duration.as_secs().try_into().unwrap_or(Time::MAX)
}

/// Ctrl-C, or the SIGTERM of `timeout` or a kubelet.
#[cfg(unix)]
fn interruption() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let listen = |kind| signal(kind).context("cannot listen for signals");
    let (mut first, mut second) =
        (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    Ok(
        async move { futures::future::select(pin!(first.recv()), pin!(second.recv())).map(drop).await },
    )
}

#[cfg(not(unix))]
fn interruption() -> Result<impl Future<Output = ()>> {
    let mut keys = tokio::signal::windows::ctrl_c().context("cannot listen for Ctrl-C")?;
    Ok(async move { keys.recv().map(drop).await })
}
