//! The tokens that the controller shows to agents. Each is good for one workspace only, so an agent
//! can use it neither on the API server nor on another agent.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{authentication::v1::TokenRequest, core::v1::ServiceAccount};
use kube::{Api, api::PostParams};
use parking_lot::Mutex;
use reconcile_core::object::{ApiError, Key};
use serde_json::json;
use stack_agent::protocol::Secret;

use crate::{
    error::{Explain, Halt},
    workspace::{Reason, Unready},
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

    pub async fn for_workspace(&self, workspace: &Key) -> Result<Secret, Halt<Unready>> {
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
            Halt::of_request(ApiError::new(format!("get a token for {}", self.account), &error))
        });
        let status = json!(answer.explain(|why| Unready(Reason::Unauthenticated, why))?.status);
        let token = Secret::from(status["token"].as_str().unwrap_or_default());
        let expiry = status["expirationTimestamp"].as_str().and_then(|time| time.parse().ok());
        let mut minted = self.minted.lock();
        minted.retain(|_, (_, end)| fresh(end));
        minted.insert(workspace.clone(), (token.clone(), expiry.unwrap_or_default()));
        Ok(token)
    }

    pub fn forget(&self, workspace: &Key) {
        self.minted.lock().remove(workspace);
    }
}
