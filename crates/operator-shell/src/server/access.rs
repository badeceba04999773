//! Asks the API server whether a scraper's token may get `/metrics`.

use std::{collections::HashMap, time::Duration};

use http::{HeaderMap, StatusCode, header::AUTHORIZATION};
use k8s_openapi::api::{authentication::v1::TokenReview, authorization::v1::SubjectAccessReview};
use kube::{Api, Client, api::PostParams};
use parking_lot::Mutex;
use serde_json::{from_value, json};
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use crate::error::{BoxError, Chain};

/// How long a token stays allowed without another review. Refusals are not remembered, so strangers fill no memory.
const ALLOWED_FOR: Duration = Duration::from_mins(1);

pub(super) struct Access {
    client: Client,
    allowed: Mutex<HashMap<[u8; 32], Instant>>,
    /// One review at a time, so that strangers cannot turn the endpoint on the API server.
    reviewing: tokio::sync::Mutex<()>,
}

impl Access {
    pub fn new(client: Client) -> Self {
        Self { client, allowed: Mutex::default(), reviewing: tokio::sync::Mutex::default() }
    }

    pub async fn check(&self, headers: &HeaderMap) -> Result<(), StatusCode> {
        let token = bearer(headers).ok_or(StatusCode::UNAUTHORIZED)?;
        let digest: [u8; 32] = Sha256::digest(token).into();
        if self.allowed.lock().get(&digest).is_some_and(|since| since.elapsed() < ALLOWED_FOR) {
            return Ok(());
        }
        let _turn = self.reviewing.lock().await;
        self.review(token).await.unwrap_or_else(|error| {
            tracing::warn!(error = %Chain(&*error), "cannot review a request for metrics");
            Err(StatusCode::INTERNAL_SERVER_ERROR)
        })?;
        let mut allowed = self.allowed.lock();
        allowed.retain(|_, since| since.elapsed() < ALLOWED_FOR);
        allowed.insert(digest, Instant::now());
        Ok(())
    }

    async fn review(&self, token: &str) -> Result<Result<(), StatusCode>, BoxError> {
        let params = PostParams::default();
        let review: TokenReview = from_value(json!({"metadata": {}, "spec": {"token": token}}))?;
        let status = Api::all(self.client.clone())
            .create(&params, &review)
            .await?
            .status
            .unwrap_or_default();
        let Some(user) = status.user.filter(|_| status.authenticated == Some(true)) else {
            return Ok(Err(StatusCode::UNAUTHORIZED));
        };
        let review: SubjectAccessReview = from_value(json!({"metadata": {}, "spec": {
            "user": user.username,
            "uid": user.uid,
            "groups": user.groups,
            "extra": user.extra,
            "nonResourceAttributes": {"path": "/metrics", "verb": "get"},
        }}))?;
        let status = Api::all(self.client.clone()).create(&params, &review).await?.status;
        Ok(if status.is_some_and(|status| status.allowed) {
            Ok(())
        } else {
            Err(StatusCode::FORBIDDEN)
        })
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    Some(token.trim()).filter(|token| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty())
}
