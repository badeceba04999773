//! A fresh control plane on which one contender, or the floor, makes a shape's children.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use reconcile_testkit::{Audit, Cluster, Controller, Mark, Requests, Scope, User};
use serde_json::{Value, json};

use super::shape::{API, KIND, Shape};
use crate::bench::Bench;
use crate::bench::figures::OURS;
use crate::bench::observer::{Observer, is_ready};
use crate::peer::kro;

pub const FLOOR: &str = "floor";
pub const TUNED: &str = "kro, tuned";
/// Instances that are being created at once.
const IN_FLIGHT: usize = 16;
/// Children of one instance that the floor applies at once.
const WIDTH: usize = 32;

pub struct Stage {
    pub controller: Controller,
    pub ns: Scope,
    pub shape: Shape,
    user: User,
    audit: Audit,
    pub cluster: Cluster,
}

pub fn contenders(bench: &Bench) -> &'static [&'static str] {
    if bench.peer.is_some() { &[FLOOR, OURS, TUNED] } else { &[FLOOR, OURS] }
}

pub fn name(index: usize) -> String {
    format!("bundle-{index:06}")
}

pub fn shows(note: &str) -> impl Fn(&Value) -> bool {
    move |instance| is_ready(instance) && instance["status"]["note"] == note
}

impl Stage {
    pub async fn start(bench: &Bench, contender: &str, shape: Shape) -> Result<Self> {
        Self::with_workers(bench, contender, shape, kro::WORKERS).await
    }

    /// `workers` is for tuned kro.
    pub async fn with_workers(
        bench: &Bench,
        contender: &str,
        shape: Shape,
        workers: usize,
    ) -> Result<Self> {
        let (cluster, ours) = bench.cluster_for("graph-instance").await?;
        let (user, ns) = (cluster.admin_user("measured").await, cluster.namespace("bench").await);
        let mut controller = match (contender, &bench.peer) {
            (TUNED, Some(peer)) => kro::start_tuned(&peer.program, &user, workers).await,
            _ => Controller::start(&ours, &user, &[]).await,
        };
        shape.install(&cluster).await;
        // The server holds up each create of a kind that is under five seconds old.
        tokio::time::sleep(Duration::from_secs(5)).await;
        let audit = cluster.audit().with_deadline(Duration::from_mins(30));
        audit.settle(&user).await;
        if contender == FLOOR {
            controller.kill();
            // Discovery is no part of the floor.
            for [version, kind] in shape.kinds().into_iter().chain([[API, KIND]]) {
                user.api(version, kind).await;
            }
        }
        Ok(Self { controller, ns, shape, user, audit, cluster })
    }

    /// Creates these instances, and returns the seconds until all are Ready.
    pub async fn converge(&self, contender: &str, indexes: std::ops::Range<usize>) -> Result<f64> {
        let mut observer = Observer::start(&self.ns, API, KIND).await?;
        let (bare, count) = (self.user.within(self.ns.name()), indexes.len());
        let create = async |index: usize| {
            let name = name(index);
            self.ns.create(Shape::instance(&name, "first")).await;
            if contender == FLOOR { self.stand_in(&bare, &name).await } else { Ok(()) }
        };
        let started = Instant::now();
        let creations = stream::iter(indexes).map(create).buffer_unordered(IN_FLIGHT);
        tokio::try_join!(creations.try_collect::<()>(), observer.until(count, shows("first")))?;
        Ok(started.elapsed().as_secs_f64())
    }

    /// The least that any controller must do: one apply for each child, and one status write.
    async fn stand_in(&self, bare: &Scope, name: &str) -> Result<()> {
        for level in self.shape.children(name, "first")? {
            stream::iter(level)
                .map(|child| bare.apply(child))
                .buffer_unordered(WIDTH)
                .count()
                .await;
        }
        let ready = json!({"type": "Ready", "status": "True"});
        bare.patch_status(API, KIND, name, json!({"note": "first", "conditions": [ready]})).await;
        Ok(())
    }

    pub async fn edit(&self, index: usize, note: &str) {
        self.ns.patch(API, KIND, &name(index), json!({"spec": {"note": note}})).await;
    }

    pub async fn redefine(&self) {
        self.cluster.apply(self.shape.definition()).await;
    }

    pub fn mark(&self) -> Mark {
        self.audit.mark()
    }

    /// The contender's requests from `mark` until it has stopped writing.
    pub async fn requests_until_quiet(&self, mark: Mark) -> Requests {
        // Longer than kro's wait between passes.
        let ours = |request: &reconcile_testkit::Request| request.user == self.user.name();
        self.audit.settle_matching(Duration::from_secs(4), ours).await;
        self.audit.since(mark).await.by(&self.user)
    }
}
