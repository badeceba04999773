//! What has passed through the proxy in one run, and when the run's fault is due.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::call::{Call, WATCH};
use super::lag::Lag;
use super::point::{Fault, Point, Site, Visit};

pub(super) struct Traffic {
    namespace: String,
    point: Option<Point>,
    step: String,
    counts: BTreeMap<(&'static str, String), usize>,
    busy: usize,
    /// `None` until the running process has sent a request.
    active: Option<Instant>,
    /// When it sent its first.
    pub connected: Option<Instant>,
    pub visits: Vec<Visit>,
    pub fired: bool,
    /// The step's writes and its fault, for a report.
    pub history: Vec<String>,
    /// Where the namespace keeps each resource that the controller watched or wrote.
    pub collections: BTreeMap<(String, String), String>,
    /// The objects that it wrote elsewhere, and whether it created them.
    pub elsewhere: BTreeMap<String, bool>,
    pub lag: Option<Lag>,
}

/// A write's place among the visits, and the fault that is due there.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    visit: usize,
    pub fault: Option<Fault>,
}

/// While one exists, the controller is not quiet.
pub(super) struct Busy(Arc<Mutex<Traffic>>);

impl Traffic {
    pub fn new(namespace: &str, point: Option<Point>) -> Self {
        Self {
            namespace: namespace.to_owned(),
            point,
            step: String::new(),
            counts: BTreeMap::new(),
            busy: 0,
            active: None,
            connected: None,
            visits: Vec::new(),
            fired: false,
            history: Vec::new(),
            collections: BTreeMap::new(),
            elsewhere: BTreeMap::new(),
            lag: None,
        }
    }

    pub fn begin(&mut self, step: &str) {
        step.clone_into(&mut self.step);
        self.counts.clear();
        self.history.clear();
        self.stir();
    }

    /// Notes any request, and returns its turn if it is a write.
    pub fn request(&mut self, call: Option<&Call>) -> Option<Turn> {
        self.active.get_or_insert(*self.connected.get_or_insert_with(Instant::now));
        let call = call.filter(|call| call.verb != "get")?;
        self.stir();
        let here = call.namespace == self.namespace;
        if is_state(call) && (here || call.namespace.is_empty() && !call.is_write()) {
            let path = call.collection_in(&self.namespace);
            self.collections.entry((call.group.clone(), call.plural.clone())).or_insert(path);
        }
        if !call.is_write() {
            return None;
        }
        let site = self.count(call.verb, call.resource());
        let fault = self.fault_at(&site);
        self.visits.push((site, call.conditional));
        Some(Turn { visit: self.visits.len() - 1, fault })
    }

    /// Notes the server's answer to a write.
    pub fn answered(&mut self, call: &Call, turn: Turn, status: http::StatusCode) {
        self.remark(call, status.as_str());
        let created = status == http::StatusCode::CREATED && call.subresource.is_empty();
        // An apply may name a version and yet create, and then there was no object to outdate.
        self.visits[turn.visit].1 &= !created;
        let named = status.is_success() && !call.name.is_empty();
        if named && is_state(call) && call.namespace != self.namespace {
            *self.elsewhere.entry(call.object()).or_default() |= created;
        }
    }

    /// Notes an event on a watch, and returns the fault that it suffers.
    ///
    /// A delay lasts for the step. An expiry takes the first event of its type: a controller that
    /// copes with a missed creation may still not notice a missed deletion.
    pub fn event(&mut self, watch: &Call, change: &'static str) -> Option<Fault> {
        let [delay, expiry] = [WATCH, change].map(|verb| self.count(verb, watch.resource()));
        for site in [&delay, &expiry].into_iter().filter(|site| site.nth == 1) {
            self.visits.push((site.clone(), false));
        }
        let fault = self.fault_at(&Site { nth: 1, ..delay }).or_else(|| self.fault_at(&expiry))?;
        self.fire(watch);
        Some(fault)
    }

    pub fn fire(&mut self, call: &Call) {
        if let Some(point) = self.point.as_ref().filter(|_| !self.fired) {
            self.fired = true;
            self.remark(call, &format!("THE FAULT, {}", point.fault.name()));
            self.stir();
        }
    }

    pub fn restarted(&mut self, how_it_ended: &str) {
        (self.active, self.connected) = (None, None);
        self.history.push(format!("restarted after {how_it_ended}"));
    }

    /// Since when it has neither written nor opened a watch, with nothing in flight or held back.
    pub fn quiet_since(&self) -> Option<Instant> {
        self.active.filter(|_| self.busy == 0)
    }

    fn remark(&mut self, call: &Call, outcome: &str) {
        let request = format!("{} {} {}", call.verb, call.resource(), call.name);
        self.history.push(format!("{}: {outcome}", request.trim_end()));
    }

    fn count(&mut self, verb: &'static str, resource: String) -> Site {
        let count = self.counts.entry((verb, resource.clone())).or_default();
        *count += 1;
        Site { step: self.step.clone(), verb: verb.to_owned(), resource, nth: *count }
    }

    fn fault_at(&self, site: &Site) -> Option<Fault> {
        self.point.as_ref().filter(|point| point.site == *site).map(|point| point.fault)
    }

    fn stir(&mut self) {
        self.active = self.active.map(|_| Instant::now());
    }
}

impl Busy {
    pub fn new(traffic: &Arc<Mutex<Traffic>>) -> Self {
        traffic.lock().busy += 1;
        Self(Arc::clone(traffic))
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let mut traffic = self.0.lock();
        traffic.busy -= 1;
        traffic.stir();
    }
}

/// Events tell of the way taken, which a fault is meant to change.
fn is_state(call: &Call) -> bool {
    !matches!((&*call.group, &*call.plural), ("" | "events.k8s.io", "events"))
}
