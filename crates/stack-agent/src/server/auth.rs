//! Decides who may call.

use std::time::Duration;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use http::StatusCode;
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use server_kit::review::{Permission, Policy, Reviewer, Verdict};

use crate::protocol::Secret;

const REVIEW_TIMEOUT: Duration = Duration::from_secs(15);

/// Leave to call, or the answer that refuses it.
pub(super) type Admission = Result<(), (StatusCode, String)>;

pub(crate) enum Gate {
    /// Whoever has this token.
    Token(Secret),
    /// Whoever the API server says may `use` the workspace.
    Kube(Box<KubeGate>),
}

pub(crate) struct KubeGate {
    reviewer: Reviewer,
    audience: String,
    /// As `NAMESPACE/NAME`.
    workspace: String,
}

impl Gate {
    pub(super) async fn admit(&self, token: Option<&str>) -> Admission {
        let token = token.ok_or_else(|| unauthenticated("there is no bearer token"))?;
        match self {
            Self::Token(own) => verify_slices_are_equal(own.expose().as_bytes(), token.as_bytes())
                .map_err(|_| unauthenticated("it is not this agent's")),
            Self::Kube(gate) => gate.admit(token).await,
        }
    }
}

impl KubeGate {
    pub(crate) fn new(client: kube::Client, audience: String, namespace: &str, name: &str) -> Self {
        let permission = ResourceAttributes {
            verb: Some("use".into()),
            group: Some("auto.pulumi.com".into()),
            resource: Some("workspaces".into()),
            subresource: Some("rpc".into()),
            namespace: Some(namespace.into()),
            name: Some(name.into()),
            ..ResourceAttributes::default()
        };
        let policy = Policy {
            audience: Some(audience.clone()),
            permission: Permission::Resource(permission.into()),
            allowed_for: Duration::from_mins(5),
            unauthenticated_for: Duration::from_mins(1),
            forbidden_for: Duration::from_secs(5),
            one_at_a_time: false,
        };
        Self {
            reviewer: Reviewer::new(client, policy),
            audience,
            workspace: format!("{namespace}/{name}"),
        }
    }

    async fn admit(&self, token: &str) -> Admission {
        let Self { reviewer, audience, workspace } = self;
        match tokio::time::timeout(REVIEW_TIMEOUT, reviewer.review(token)).await {
            Ok(Ok(Verdict::Allowed)) => Ok(()),
            Ok(Ok(Verdict::Unauthenticated)) => {
                Err(unauthenticated(&format!("it is not valid for audience {audience}")))
            }
            Ok(Ok(Verdict::Forbidden { user })) => Err((
                StatusCode::FORBIDDEN,
                format!("{user} may not use workspaces/rpc of {workspace}"),
            )),
            Ok(Err(error)) => Err(unavailable(&error.to_string())),
            Err(_) => Err(unavailable("the API server did not answer")),
        }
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
