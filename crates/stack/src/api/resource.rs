//! An object of our kinds with its spec decoded.

use std::ops::Deref;

use reconcile_core::object::{Decode, DecodeError, MAX_DEPTH, Object};
use serde::de::DeserializeOwned;

use super::{StackSpec, UpdateSpec, WorkspaceSpec, names::REQUEST_ANNOTATION};

pub type Stack = Resource<StackSpec>;
pub type Workspace = Resource<WorkspaceSpec>;
pub type Update = Resource<UpdateSpec>;

pub struct Resource<Spec> {
    pub object: Object,
    pub spec: Spec,
}

/// One that is nested too deeply is decoded too, since its runs must still be recorded.
impl<Spec: DeserializeOwned + Default> Decode for Resource<Spec> {
    fn decode(object: &Object) -> Result<Self, DecodeError> {
        Ok(Self { spec: object.spec::<Option<_>>()?.unwrap_or_default(), object: object.clone() })
    }
}

impl<Spec> Deref for Resource<Spec> {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.object
    }
}

/// A Stack's reconciliation request. A new one asks for a run.
pub fn request_of(stack: &Object) -> &str {
    stack.annotation(REQUEST_ANNOTATION).unwrap_or_default()
}

/// # Errors
/// If parts of the object were too deep to read. Running what is left would deploy something else.
pub fn check_depth(object: &Object) -> Result<(), String> {
    let fault = || format!("{object} is nested more than {MAX_DEPTH} levels deep");
    if object.is_truncated() { Err(fault()) } else { Ok(()) }
}
