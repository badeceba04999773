//! Whether a watch is connected, which kube's watcher does not tell.

use std::{sync::Arc, time::Duration};

use http::Request;
use kube::{Client, client::Body};
use parking_lot::Mutex;
use tokio::time::Instant;

/// Since when the server has been streaming changes. Clones share it.
#[derive(Clone, Default)]
pub(super) struct Link(Arc<Mutex<Option<Instant>>>);

impl Link {
    pub fn age(&self) -> Option<Duration> {
        self.0.lock().map(|since| since.elapsed())
    }

    pub fn sever(&self) {
        *self.0.lock() = None;
    }

    /// A client for one watcher, whose every request means that its last stream has ended.
    pub fn observing(&self, client: Client) -> Client {
        let (link, namespace) = (self.clone(), client.default_namespace().to_owned());
        let send = move |request: Request<Body>| {
            let (link, client) = (link.clone(), client.clone());
            let query = request.uri().query().unwrap_or_default();
            let watches = query.split('&').any(|parameter| parameter == "watch=true");
            link.sever();
            async move {
                let response = client.send(request).await?;
                if watches && response.status().is_success() {
                    *link.0.lock() = Some(Instant::now());
                }
                Ok::<_, kube::Error>(response)
            }
        };
        Client::new(tower::service_fn(send), namespace)
    }
}
