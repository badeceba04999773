//! What an author writes.

use std::{
    ops::{Deref, DerefMut},
    time::Duration,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Context, Error, Next, Reason, Stop, Target};
use crate::{
    object::{Decode, DecodeError, Object},
    status::Conditions,
};

/// A controller's decisions about one kind. Only [`apply`](Self::apply) is required. See the
/// [module](super) for the order of the calls.
pub trait Reconciler: Sized + Send + Sync + 'static {
    /// The typed resource. For kinds that are [known only at run time](super::Kinds), [`Object`].
    type Kind: Decode + Send;
    /// Its status. Unless you store these another way, it has the fields of [`Status`].
    type Status: Serialize + DeserializeOwned + Default + Send + Sync;
    /// Your reasons for a [`Stop`].
    type Reason: Reason;
    /// What is remembered of each object between passes, or `()`. It may be lost at any time, and
    /// goes with its object.
    type State: Default + Send + Sync + 'static;

    /// Brings the world in line with `resource`, whose status is in `pass.status`.
    ///
    /// `Ok` says that all which it asks for exists and is in use: the object becomes Ready, and
    /// children that this pass did not [apply](Context::apply) are pruned. To end early, [`Stop`].
    fn apply(
        &self,
        resource: Self::Kind,
        pass: &mut Pass<Self>,
    ) -> impl Future<Output = Result<Next, Stop<Self::Reason>>> + Send;

    /// Removes what an object that is being deleted has made outside the cluster. `Ok` removes the
    /// [finalizer](super::Controller::finalizer). Children are left to the garbage collector.
    ///
    /// It gets no decoded resource, since deletion must work from recorded state alone.
    fn clean_up(
        &self,
        pass: &mut Pass<Self>,
    ) -> impl Future<Output = Result<(), Stop<Self::Reason>>> + Send {
        let _ = pass;
        async { Ok(()) }
    }

    /// Turns the way that the pass ended into conditions, by default with [`Pass::set_ready`].
    ///
    /// If the server refuses the status, this is called once more, on the stored status and with
    /// [`Error::Status`].
    fn report(
        &self,
        pass: &mut Pass<Self>,
        stop: Option<&Stop<Self::Reason>>,
    ) -> impl Future<Output = ()> + Send {
        pass.set_ready(stop);
        async {}
    }

    /// Does what must wait until the status is stored. `changed` says whether that took a write.
    /// [`Context::object`] still shows the earlier status.
    fn reported(
        &self,
        pass: &mut Pass<Self>,
        changed: bool,
    ) -> impl Future<Output = Result<(), Error>> + Send {
        let _ = (pass, changed);
        async { Ok(()) }
    }

    /// Called last, however the pass ended, for metrics of your own.
    fn finished(&self, pass: &Pass<Self>, stop: Option<&Stop<Self::Reason>>, took: Duration) {
        let _ = (pass, stop, took);
    }

    /// Called for a target that the cache lacks. The object may only have left the shard, so ask
    /// the server before removing anything.
    fn forget(&self, target: &Target) -> impl Future<Output = Result<(), Error>> + Send {
        let _ = target;
        async { Ok(()) }
    }

    /// Whether this replica reconciles `object`. By default, if it is in the shard.
    fn is_ours(
        &self,
        object: &Object,
        in_shard: bool,
    ) -> impl Future<Output = Result<bool, Error>> + Send {
        let _ = object;
        async move { Ok(in_shard) }
    }

    /// Reads the stored status.
    ///
    /// # Errors
    /// By default, if it does not fit. It may record something that must not be lost, so the object
    /// then gets a Warning and no pass.
    fn read_status(object: &Object) -> Result<Self::Status, DecodeError> {
        object.status()
    }
}

/// One pass over one object. It dereferences to its [`Context`], which reads and writes.
pub struct Pass<R: Reconciler> {
    /// The status to write. It starts as the stored one.
    pub status: R::Status,
    /// The conditions to write. If the pass sets or keeps none, those in `status` stand.
    pub conditions: Conditions,
    /// What earlier passes over this very object left.
    pub state: R::State,
    /// The rest, as a field so that it can be borrowed beside the others.
    pub context: Context,
}

impl<R: Reconciler> Deref for Pass<R> {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

impl<R: Reconciler> DerefMut for Pass<R> {
    fn deref_mut(&mut self) -> &mut Context {
        &mut self.context
    }
}

/// The fields of a status that the driver fills in. Use it as your status, or put it into yours
/// with `#[serde(flatten)]`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Status {
    /// Ready, and while that is false, Reconciling or Stalled.
    pub conditions: Vec<Condition>,
    /// Proof that the children are as they were last applied.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub receipts: String,
    /// The record of what exists outside the cluster.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub external: String,
}
