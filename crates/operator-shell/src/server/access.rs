//! Asks the API server whether a scraper's token may get `/metrics`.

use std::time::Duration;

use http::{HeaderMap, StatusCode};
use kube::Client;
use server_kit::review::{Permission, Policy, Reviewer, Verdict, bearer};

use crate::error::Chain;

pub(super) struct Access(Reviewer);

impl Access {
    pub fn new(client: Client) -> Self {
        let policy = Policy {
            audience: None,
            permission: Permission::Get("/metrics"),
            allowed_for: Duration::from_mins(1),
            // So that strangers cannot crowd out the scrapers' verdicts.
            unauthenticated_for: Duration::ZERO,
            forbidden_for: Duration::ZERO,
            one_at_a_time: true,
        };
        Self(Reviewer::new(client, policy))
    }

    pub async fn check(&self, headers: &HeaderMap) -> Result<(), StatusCode> {
        match self.0.review(bearer(headers).ok_or(StatusCode::UNAUTHORIZED)?).await {
            Ok(Verdict::Allowed) => Ok(()),
            Ok(Verdict::Unauthenticated) => Err(StatusCode::UNAUTHORIZED),
            Ok(Verdict::Forbidden { .. }) => Err(StatusCode::FORBIDDEN),
            Err(error) => {
                tracing::warn!(error = %Chain(&error), "cannot review a request for metrics");
                Err(StatusCode::INTERNAL_SERVER_ERROR)
            }
        }
    }
}
