//! One generated kind: its instances, and what they should do.

use std::{collections::HashMap, fmt, sync::Arc};

use operator_shell::Shell;
use parking_lot::Mutex;
use reconcile_core::{
    object::{ApiError, Key, Kind, Object, Objects},
    pace::{Priority, Queue},
    watch::{Cache, Change, Origin},
};

use crate::{
    compiler::Program,
    instance::{Memory, inputs_differ},
    metrics::{KindMetrics, Metrics},
    names::{label, manager},
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InstanceKey {
    pub crd: Arc<str>,
    pub key: Key,
}

impl fmt::Display for InstanceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.crd, self.key)
    }
}

/// A revision in service.
pub struct Release {
    pub program: Arc<Program>,
    pub revision: i64,
    /// The GraphRevision, without its spec.
    pub source: Object,
    pub definition_name: String,
    pub definition_uid: String,
}

/// What instances should do. Deletion works under every mandate.
#[derive(Clone)]
pub enum Mandate {
    Run(Arc<Release>),
    /// Report that there is no usable revision.
    Fail(String),
    /// Leave instances as they are: the definition is gone, or its revision is on the way.
    FinalizeOnly,
}

impl Mandate {
    pub fn release(&self) -> Option<&Release> {
        if let Self::Run(release) = self { Some(release) } else { None }
    }

    fn is_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Run(ours), Self::Run(theirs)) => {
                (ours.source.uid(), &ours.definition_uid)
                    == (theirs.source.uid(), &theirs.definition_uid)
                    && ours.program.is_same_as(&theirs.program)
            }
            (Self::Fail(ours), Self::Fail(theirs)) => ours == theirs,
            (Self::FinalizeOnly, Self::FinalizeOnly) => true,
            _ => false,
        }
    }
}

type Memories = Arc<Mutex<HashMap<Key, Arc<Memory>>>>;

pub struct Served {
    /// The CRD's name.
    pub name: Arc<str>,
    /// The definition's name, as the CRD's label has it.
    pub owner: String,
    pub cache: Cache,
    pub objects: Objects,
    pub metrics: Arc<KindMetrics>,
    crd_uid: String,
    /// The generation of the CRD under which the instances were last listed.
    listed_under: Mutex<Option<i64>>,
    mandate: Mutex<Mandate>,
    memories: Memories,
    queue: Queue<InstanceKey>,
}

impl Served {
    /// Starts watching the instances of `crd`, unless it is not yet established.
    pub fn start(
        shell: &Shell,
        crd: &Object,
        queue: &Queue<InstanceKey>,
        metrics: &Metrics,
    ) -> Option<Self> {
        let kind = established_kind(crd)?;
        let name: Arc<str> = crd.name().into();
        let memories = Memories::default();
        let cache = shell
            .watch_shard(kind.clone())
            .managed_by(manager::OTHER)
            .on_change(on_change(Arc::clone(&name), queue.clone(), Arc::clone(&memories)))
            .start();
        Some(Self {
            name,
            owner: crd.label(label::DEFINITION_NAME)?.to_owned(),
            objects: cache.objects(),
            cache,
            metrics: Arc::new(metrics.of_kind(&kind)),
            crd_uid: crd.uid().to_owned(),
            listed_under: Mutex::new(crd.generation()),
            mandate: Mutex::new(Mandate::FinalizeOnly),
            memories,
            queue: queue.clone(),
        })
    }

    pub fn is_for(&self, crd: &Object) -> bool {
        crd.uid() == self.crd_uid && established_kind(crd).as_ref() == Some(self.cache.kind())
    }

    pub fn mandate(&self) -> Mandate {
        self.mandate.lock().clone()
    }

    /// Like [`set_mandate`](Self::set_mandate), but first reads the instances again if `crd` has
    /// changed. Without the defaults that it adds, a new revision would render and prune wrongly.
    pub async fn switch_to(&self, mandate: Mandate, crd: &Object) -> Result<(), ApiError> {
        let is_new = mandate.release().is_some() && !self.mandate.lock().is_same_as(&mandate);
        if is_new && *self.listed_under.lock() != crd.generation() {
            // Nor may the old revision see them without the fields that it drops.
            *self.mandate.lock() = Mandate::FinalizeOnly;
            self.cache.refresh().await?;
            *self.listed_under.lock() = crd.generation();
        }
        self.set_mandate(mandate);
        Ok(())
    }

    /// Changes what instances should do, and has them all reconciled if it differs.
    pub fn set_mandate(&self, mandate: Mandate) {
        let unchanged = self.mandate.lock().is_same_as(&mandate);
        if !unchanged {
            *self.mandate.lock() = mandate;
            for key in self.cache.keys() {
                self.queue
                    .add(InstanceKey { crd: Arc::clone(&self.name), key }, Priority::Background);
            }
        }
    }

    /// What earlier passes over this very instance left behind.
    pub fn memory(&self, instance: &Object) -> Arc<Memory> {
        memory_of(&self.memories, instance)
    }

    pub fn forget(&self, key: &Key) {
        self.memories.lock().remove(key);
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        for key in self.cache.keys() {
            self.queue.retire(&InstanceKey { crd: Arc::clone(&self.name), key });
        }
    }
}

fn memory_of(memories: &Memories, instance: &Object) -> Arc<Memory> {
    let mut memories = memories.lock();
    let known = memories.get(&instance.key()).filter(|memory| memory.is_of(instance)).cloned();
    known.unwrap_or_else(|| {
        let fresh = Arc::new(Memory::new(instance));
        memories.insert(instance.key(), Arc::clone(&fresh));
        fresh
    })
}

fn on_change(crd: Arc<str>, queue: Queue<InstanceKey>, memories: Memories) -> impl Fn(&Change<'_>) {
    move |change| {
        let key = InstanceKey { crd: Arc::clone(&crd), key: change.object().key() };
        let Some(after) = change.after() else {
            memories.lock().remove(&key.key);
            return queue.retire(&key);
        };
        let before = change.before();
        if after.is_terminating() || before.as_ref().is_some_and(Object::is_terminating) {
            memory_of(&memories, after).saw(after);
        }
        let ours = change.origin() == Origin::Echo;
        // A restore of etcd may have put back nothing but the status.
        let relisted = change.origin() == Origin::LaterList;
        if relisted || before.is_none_or(|before| inputs_differ(&before, after, ours)) {
            queue.add(key, change.priority());
        }
    }
}

/// The kind that `crd` serves, once it is established.
fn established_kind(crd: &Object) -> Option<Kind> {
    (crd.condition("Established")["status"] == "True").then_some(())?;
    let spec = &crd["spec"];
    let version = spec["versions"].as_array()?.iter().find(|version| version["storage"] == true)?;
    Some(Kind::new(
        spec["group"].as_str()?,
        version["name"].as_str()?,
        spec["names"]["kind"].as_str()?,
        spec["names"]["plural"].as_str()?,
        spec["scope"] == "Namespaced",
    ))
}
