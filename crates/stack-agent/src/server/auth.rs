//! Decides who may call.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{SHA256, digest};
use http::StatusCode;
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, UserInfo};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::api::{Api, PostParams};
use parking_lot::Mutex;

use crate::protocol::Secret;

const MAX_VERDICTS: usize = 256;
const REVIEW_TIMEOUT: Duration = Duration::from_secs(15);

/// Leave to call, or the answer that refuses it.
pub(super) type Verdict = Result<(), (StatusCode, String)>;

pub(crate) enum Gate {
    /// Whoever has this token.
    Token(Secret),
    /// Whoever the API server says may `use` the workspace.
    Kube(Box<Reviewer>),
}

pub(crate) struct Reviewer {
    pub client: kube::Client,
    pub audience: String,
    pub namespace: String,
    pub workspace: String,
    /// By the token's digest, with when each expires.
    pub verdicts: Mutex<HashMap<Vec<u8>, (Verdict, Instant)>>,
}

impl Gate {
    pub(super) async fn admit(&self, token: &str) -> Verdict {
        match self {
            _ if token.is_empty() => Err(unauthenticated("there is no bearer token")),
            Self::Token(own) => verify_slices_are_equal(own.expose().as_bytes(), token.as_bytes())
                .map_err(|_| unauthenticated("it is not this agent's")),
            Self::Kube(reviewer) => reviewer.admit(token).await,
        }
    }
}

impl Reviewer {
    async fn admit(&self, token: &str) -> Verdict {
        let key = digest(&SHA256, token.as_bytes()).as_ref().to_vec();
        if let Some((verdict, expiry)) = self.verdicts.lock().get(&key)
            && *expiry > Instant::now()
        {
            return verdict.clone();
        }
        let verdict = match tokio::time::timeout(REVIEW_TIMEOUT, self.review(token)).await {
            Ok(Ok(verdict)) => verdict,
            Ok(Err(error)) => return Err(unavailable(&error.to_string())),
            Err(_) => return Err(unavailable("the API server did not answer")),
        };
        let life = match &verdict {
            Ok(()) => Duration::from_mins(5),
            Err((StatusCode::UNAUTHORIZED, _)) => Duration::from_mins(1),
            Err(_) => Duration::from_secs(5),
        };
        let (mut verdicts, now) = (self.verdicts.lock(), Instant::now());
        verdicts.retain(|_, (_, expiry)| *expiry > now);
        if verdicts.len() < MAX_VERDICTS {
            verdicts.insert(key, (verdict.clone(), now + life));
        }
        verdict
    }

    async fn review(&self, token: &str) -> kube::Result<Verdict> {
        let Some(user) = self.identify(token).await? else {
            return Ok(Err(unauthenticated(&format!(
                "it is not valid for audience {}",
                self.audience
            ))));
        };
        let name = user.username.clone().unwrap_or_default();
        let spec = SubjectAccessReviewSpec {
            user: user.username,
            uid: user.uid,
            groups: user.groups,
            extra: user.extra,
            resource_attributes: Some(ResourceAttributes {
                verb: Some("use".into()),
                group: Some("auto.pulumi.com".into()),
                resource: Some("workspaces".into()),
                subresource: Some("rpc".into()),
                namespace: Some(self.namespace.clone()),
                name: Some(self.workspace.clone()),
                ..ResourceAttributes::default()
            }),
            non_resource_attributes: None,
        };
        let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
        let review = Api::all(self.client.clone()).create(&PostParams::default(), &review).await?;
        if review.status.is_some_and(|status| status.allowed) {
            return Ok(Ok(()));
        }
        let (namespace, workspace) = (&self.namespace, &self.workspace);
        let refusal = format!("{name} may not use workspaces/rpc of {namespace}/{workspace}");
        Ok(Err((StatusCode::FORBIDDEN, refusal)))
    }

    async fn identify(&self, token: &str) -> kube::Result<Option<UserInfo>> {
        let audiences = Some(vec![self.audience.clone()]);
        let spec = TokenReviewSpec { audiences, token: Some(token.to_owned()) };
        let review = TokenReview { spec, ..TokenReview::default() };
        let review = Api::all(self.client.clone()).create(&PostParams::default(), &review).await?;
        let status = review.status.unwrap_or_default();
        // An authenticator that knows nothing of audiences accepts tokens meant for others.
        let meant_for_us = status.audiences.is_some_and(|all| all.contains(&self.audience));
        Ok(status.user.filter(|_| status.authenticated == Some(true) && meant_for_us))
    }
}

fn unauthenticated(why: &str) -> (StatusCode, String) {
    (StatusCode::UNAUTHORIZED, why.to_owned())
}

fn unavailable(cause: &str) -> (StatusCode, String) {
    let message = format!(
        "cannot review the caller, for which the pod's account needs system:auth-delegator: {cause}"
    );
    (StatusCode::SERVICE_UNAVAILABLE, message)
}
