//! Renews credentials from a plugin or a file when their certificate runs out, or the server refuses them. A certificate
//! belongs to a connection, so each renewal makes a new pool. Open watches finish on the old one.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, SystemTime},
};

use http::StatusCode;
use kube::client::AuthError;
use tokio::{sync::Mutex, time::Instant};
use tower::ServiceExt;

use super::transport::Transport;
use crate::error::{BoxError, Chain};

/// A certificate is renewed this long before it expires, as the server's clock may be ahead.
const MARGIN: Duration = Duration::from_secs(10);
/// Between attempts, so that a plugin that fails, or repeats itself, is not run for each request.
const PAUSE: Duration = Duration::from_secs(5);

/// Connections under one set of credentials.
pub(super) struct Login {
    pub transport: Transport,
    /// When the client certificate expires, if there is one.
    pub expiry: Option<SystemTime>,
}

struct Session {
    login: Login,
    /// Set by a 401. Each login has its own, so that a late answer does not condemn the next.
    refused: Arc<AtomicBool>,
    last_attempt: Option<Instant>,
    log_in: Box<dyn Fn() -> Result<Login, BoxError> + Send>,
}

impl Session {
    fn is_due(&self) -> bool {
        let expires = self.login.expiry.is_some_and(|expiry| SystemTime::now() + MARGIN >= expiry);
        (expires || self.refused.load(Ordering::Relaxed))
            && self.last_attempt.is_none_or(|last| last.elapsed() >= PAUSE)
    }

    fn renew(&mut self) {
        let renewed = (self.log_in)().map_err(|error| describe(&error)).and_then(|login| {
            // kube takes a plugin's failure for a login without a certificate.
            let is_anonymous = self.login.expiry.is_some() && login.expiry.is_none();
            if is_anonymous { Err("no certificate was given".to_owned()) } else { Ok(login) }
        });
        match renewed {
            Ok(login) => (self.login, self.refused) = (login, Arc::default()),
            Err(error) => tracing::warn!(error, "cannot renew the credentials; still trying"),
        }
        self.last_attempt = Some(Instant::now());
    }
}

/// kube's errors quote the plugin's standard output, which may hold a key.
pub(super) fn describe(error: &BoxError) -> String {
    match error.downcast_ref() {
        Some(kube::Error::Auth(AuthError::AuthExecRun { cmd, out })) => {
            format!(
                "{cmd} ended with {}: {}",
                out.status,
                String::from_utf8_lossy(&out.stderr).trim()
            )
        }
        Some(kube::Error::Auth(AuthError::AuthExecParse(_))) => {
            "the plugin did not print an ExecCredential".to_owned()
        }
        _ => Chain(&**error).to_string(),
    }
}

/// A transport that calls `log_in`, which may block, whenever its login is due.
pub(super) fn renewing(
    first: Login,
    log_in: impl Fn() -> Result<Login, BoxError> + Send + 'static,
) -> Transport {
    let session = Session {
        login: first,
        refused: Arc::default(),
        last_attempt: None,
        log_in: Box::new(log_in),
    };
    let session = Arc::new(Mutex::new(session));
    Transport::new(tower::service_fn(move |request| {
        let session = Arc::clone(&session);
        async move {
            let mut session = session.lock_owned().await;
            if session.is_due() {
                // The lock goes along, so that a request that gives up does not start a second plugin.
                let renew = move || {
                    session.renew();
                    session
                };
                session = tokio::task::spawn_blocking(renew).await?;
            }
            let (transport, refused) =
                (session.login.transport.clone(), Arc::clone(&session.refused));
            drop(session);
            let response = transport.oneshot(request).await?;
            refused.fetch_or(response.status() == StatusCode::UNAUTHORIZED, Ordering::Relaxed);
            Ok(response)
        }
    }))
}
