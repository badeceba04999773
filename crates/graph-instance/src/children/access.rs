//! Whose rights a pass uses.
//!
//! The controller watches with its own rights, so a cache holds more than an account may see.
//! Nothing in one is used for an account until the server has let that account list it.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use reconcile_core::{
    driver::{Context, Query, Reader, Reference},
    object::{ApiError, Kind, Objects},
};

/// It matches nothing: only the server's consent is wanted.
const PROBE: &str = "fixpoint.dev/probe,!fixpoint.dev/probe";

type Place = (Kind, Option<String>);

/// The default is the controller's own rights.
#[derive(Default)]
pub struct Access {
    account: Option<Reader>,
    /// For this pass only, since no watch says when a right is taken away.
    checked: Mutex<HashMap<Place, Result<(), ApiError>>>,
}

impl Access {
    pub fn of(account: Reader) -> Self {
        Self { account: Some(account), ..Self::default() }
    }

    /// The account's user name, unless it is the controller.
    pub fn user(&self) -> Option<&str> {
        self.account.as_ref().map(Reader::name)
    }

    /// Has the requests of `objects` made with these rights.
    pub fn through(&self, objects: Objects) -> Objects {
        self.account.iter().map(Reader::client).fold(objects, Objects::with_client)
    }

    pub fn refer(&self, context: &Context, kind: &Kind, query: Query) -> Arc<Reference> {
        context.refer_as(self.account.as_ref(), kind, query)
    }

    pub fn watch(&self, context: &Context, kind: &Kind, query: Query) -> Arc<Reference> {
        context.watch_as(self.account.as_ref(), kind, query)
    }

    /// Succeeds if the cache of children works for `kind`, and may be used in `namespace`.
    pub async fn check(
        &self,
        context: &Context,
        kind: &Kind,
        namespace: Option<&str>,
    ) -> Result<(), ApiError> {
        if let Some(account) = &self.account {
            let place = (kind.clone(), namespace.map(str::to_owned));
            let known = self.checked.lock().get(&place).cloned();
            if let Some(verdict) = known {
                verdict?;
            } else {
                let objects = Objects::new(account.client(), kind.clone());
                let verdict = objects.list_metadata(namespace, PROBE).await.map(drop);
                self.checked.lock().insert(place, verdict.clone());
                verdict?;
            }
        }
        context.members(kind).synced().await
    }
}
