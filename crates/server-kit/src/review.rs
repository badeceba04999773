//! Asks the API server who holds a token, and whether they may call.
//!
//! The server's own account needs the role `system:auth-delegator`.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use http::{HeaderMap, header::AUTHORIZATION};
use k8s_openapi::api::{
    authentication::v1::{TokenReview, TokenReviewSpec, TokenReviewStatus, UserInfo},
    authorization::v1::{
        NonResourceAttributes, ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
    },
};
use kube::{Api, Client, api::PostParams};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;

/// So that strangers fill no memory.
const MAX_VERDICTS: usize = 256;

/// Who may call, and how often the API server is asked.
#[derive(Clone, Debug)]
pub struct Policy {
    /// What a token must be meant for. `None` takes tokens for the API server itself.
    pub audience: Option<String>,
    /// What its holder must be allowed.
    pub permission: Permission,
    /// How long [`Verdict::Allowed`] stands without another review.
    pub allowed_for: Duration,
    /// How long [`Verdict::Unauthenticated`] does.
    pub unauthenticated_for: Duration,
    /// How long [`Verdict::Forbidden`] does.
    pub forbidden_for: Duration,
    /// Whether reviews take turns, so that strangers cannot turn the server on the API server.
    pub one_at_a_time: bool,
}

/// What RBAC must grant a caller.
#[derive(Clone, Debug)]
pub enum Permission {
    /// A verb on a resource.
    Resource(Box<ResourceAttributes>),
    /// The verb `get` on a path, such as `/metrics`.
    Get(&'static str),
}

/// What the API server says of a token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Its holder may call.
    Allowed,
    /// It is not valid, or is meant for another audience.
    Unauthenticated,
    /// Its holder lacks the permission.
    Forbidden {
        /// The holder's name.
        user: String,
    },
}

/// Reviews tokens under one [`Policy`], and remembers the verdicts.
pub struct Reviewer {
    client: Client,
    policy: Policy,
    /// By the token's digest, with when each expires.
    verdicts: Mutex<HashMap<[u8; 32], (Verdict, Instant)>>,
    turns: Semaphore,
}

/// The bearer token of a request, if it has one.
pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    Some(token.trim()).filter(|token| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty())
}

impl Reviewer {
    /// A reviewer that asks through `client`.
    pub fn new(client: Client, policy: Policy) -> Self {
        let turns = Semaphore::new(if policy.one_at_a_time { 1 } else { Semaphore::MAX_PERMITS });
        Self { client, policy, verdicts: Mutex::default(), turns }
    }

    /// The verdict on `token`. It costs at most two requests, and none while the last one stands.
    ///
    /// # Errors
    /// If the API server does not review it. That is not remembered.
    pub async fn review(&self, token: &str) -> kube::Result<Verdict> {
        let digest: [u8; 32] = Sha256::digest(token).into();
        if let Some((verdict, expiry)) = self.verdicts.lock().get(&digest)
            && *expiry > Instant::now()
        {
            return Ok(verdict.clone());
        }
        let _turn = self.turns.acquire().await;
        let verdict = match self.identify(token).await? {
            Some(user) => self.authorize(user).await?,
            None => Verdict::Unauthenticated,
        };
        let life = match verdict {
            Verdict::Allowed => self.policy.allowed_for,
            Verdict::Unauthenticated => self.policy.unauthenticated_for,
            Verdict::Forbidden { .. } => self.policy.forbidden_for,
        };
        let (mut verdicts, now) = (self.verdicts.lock(), Instant::now());
        verdicts.retain(|_, (_, expiry)| *expiry > now);
        if verdicts.len() < MAX_VERDICTS {
            verdicts.insert(digest, (verdict.clone(), now + life));
        }
        Ok(verdict)
    }

    async fn identify(&self, token: &str) -> kube::Result<Option<UserInfo>> {
        let audiences = self.policy.audience.clone().map(|audience| vec![audience]);
        let spec = TokenReviewSpec { audiences, token: Some(token.to_owned()) };
        let review = TokenReview { spec, ..TokenReview::default() };
        let review = Api::all(self.client.clone()).create(&PostParams::default(), &review).await?;
        Ok(holder(review.status.unwrap_or_default(), self.policy.audience.as_ref()))
    }

    async fn authorize(&self, user: UserInfo) -> kube::Result<Verdict> {
        let name = user.username.clone().unwrap_or_default();
        let mut spec = SubjectAccessReviewSpec {
            user: user.username,
            uid: user.uid,
            groups: user.groups,
            extra: user.extra,
            ..SubjectAccessReviewSpec::default()
        };
        match self.policy.permission.clone() {
            Permission::Resource(attributes) => spec.resource_attributes = Some(*attributes),
            Permission::Get(path) => {
                let (path, verb) = (Some(path.into()), Some("get".into()));
                spec.non_resource_attributes = Some(NonResourceAttributes { path, verb });
            }
        }
        let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
        let review = Api::all(self.client.clone()).create(&PostParams::default(), &review).await?;
        let is_allowed = review.status.is_some_and(|status| status.allowed);
        Ok(if is_allowed { Verdict::Allowed } else { Verdict::Forbidden { user: name } })
    }
}

fn holder(status: TokenReviewStatus, audience: Option<&String>) -> Option<UserInfo> {
    // An authenticator that knows nothing of audiences accepts tokens meant for others.
    let confirmed = status.audiences.unwrap_or_default();
    let is_for_us = audience.is_none_or(|audience| confirmed.contains(audience));
    status.user.filter(|_| status.authenticated == Some(true) && is_for_us)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_counts_only_if_its_audience_is_confirmed() {
        let counts = |authenticated, confirmed: Option<&str>, wanted: Option<&str>| {
            let status = TokenReviewStatus {
                authenticated: Some(authenticated),
                audiences: confirmed.map(|audience| vec![audience.into()]),
                user: Some(UserInfo::default()),
                error: None,
            };
            holder(status, wanted.map(String::from).as_ref()).is_some()
        };
        assert!(counts(true, Some("a"), Some("a")) && counts(true, None, None));
        assert!(!counts(true, None, Some("a")) && !counts(true, Some("b"), Some("a")));
        assert!(!counts(false, Some("a"), Some("a")));
    }

    #[test]
    fn only_a_bearer_token_is_taken() {
        let of = |value: &str| {
            let headers = HeaderMap::from_iter([(AUTHORIZATION, value.parse().unwrap())]);
            bearer(&headers).map(str::to_owned)
        };
        assert_eq!(of("bearer  abc ").as_deref(), Some("abc"));
        assert_eq!([of("Basic abc"), of("Bearer "), of("abc")], [None, None, None]);
    }
}
