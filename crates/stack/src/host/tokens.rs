//! The tokens that the controller shows to agents. Each is good for one workspace only, so an agent
//! can use it neither on the API server nor on another agent.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{authentication::v1::TokenRequest, core::v1::ServiceAccount};
use kube::{Api, api::PostParams};
use parking_lot::Mutex;
use reconcile_core::{
    driver::{Error, Stop},
    object::{ApiError, Key},
};
use serde_json::json;
use stack_agent::protocol::Secret;

use crate::{
    stop::{if_refused, restate},
    workspace::state::Reason,
};

const RENEW_BEFORE: SignedDuration = SignedDuration::from_mins(5);

pub fn audience(workspace: &Key) -> String {
    format!("{}.{}", workspace.name(), workspace.namespace().unwrap_or_default())
}

pub struct Tokens {
    accounts: Api<ServiceAccount>,
    account: String,
    minted: Mutex<HashMap<Key, (Secret, Timestamp)>>,
}

impl Tokens {
    pub fn new(accounts: Api<ServiceAccount>, account: String) -> Self {
        Self { accounts, account, minted: Mutex::default() }
    }

    pub async fn for_workspace(&self, workspace: &Key) -> Result<Secret, Stop<Reason>> {
        let fresh = |expiry: &Timestamp| expiry.duration_since(Timestamp::now()) > RENEW_BEFORE;
        if let Some((token, _)) = self.minted.lock().get(workspace).filter(|(_, end)| fresh(end)) {
            return Ok(token.clone());
        }
        let request =
            json!({"spec": {"audiences": [audience(workspace)], "expirationSeconds": 3600}});
        let params = PostParams::default();
        let answer = self.accounts.create_subresource::<_, TokenRequest>(
            "token",
            &self.account,
            &params,
            &request,
        );
        let answer = answer.await.map_err(|error| {
            let error = ApiError::from_kube(format!("get a token for {}", self.account), error);
            restate(if_refused(error), |(), why| Reason::Unauthenticated.because(why))
        });
        let status = answer?.status.ok_or_else(|| Error::other("the server gave no token"))?;
        let token = Secret::from(status.token);
        let mut minted = self.minted.lock();
        minted.retain(|_, (_, end)| fresh(end));
        minted.insert(workspace.clone(), (token.clone(), status.expiration_timestamp.0));
        Ok(token)
    }

    pub fn forget(&self, workspace: &Key) {
        self.minted.lock().remove(workspace);
    }
}
