//! Lists and watches one collection, and knows when a watch can be resumed.
//!
//! After etcd is restored, versions are used a second time. The server accepts a watch from a
//! version of the lost history, stays silent until it gets there, and never tells what differs. No
//! comparison of versions shows this once it has caught up. But a restore stops the API server, so a
//! watch is resumed only if it ran for its whole term and was reopened at once.

use std::time::Duration;

use futures::{StreamExt, stream::BoxStream};
use kube::{
    Client,
    api::{ListParams, WatchEvent, WatchParams},
};
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

use super::link::Link;
use crate::object::{ApiError, Kind};

const LONGEST_TERM: Duration = Duration::from_secs(290);
const SHORTEST_TERM: Duration = Duration::from_secs(15);
/// How far from the end of its term a watch may end, and the next one open.
const SLACK: Duration = Duration::from_secs(5);
/// A watch that outlasts its term by this much has lost its server.
const OVERDUE: Duration = Duration::from_secs(30);

/// An object that is still text, so that a page of them is small and no shape can fail it.
#[derive(Clone)]
pub(super) struct Raw {
    pub json: Box<RawValue>,
    version: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Position {
    pub resource_version: String,
    pub r#continue: Option<String>,
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Position,
        }

        let json = Box::<RawValue>::deserialize(deserializer)?;
        let head: Head = serde_json::from_str(json.get()).map_err(D::Error::custom)?;
        Ok(Self { json, version: head.metadata.resource_version })
    }
}

#[derive(Deserialize)]
pub(super) struct Page {
    pub metadata: Position,
    pub items: Option<Vec<Raw>>,
}

pub(super) enum Event {
    Connected,
    Changed(Raw),
    Deleted(Raw),
    /// The server is too busy to open the watch. Ask again after a while.
    Throttled(ApiError),
    /// Anything may have happened since the last event. List again.
    Gap(Option<ApiError>),
}

/// What to list and watch.
pub(super) struct Collection {
    pub client: Client,
    pub kind: Kind,
    pub namespace: Option<String>,
    pub labels: Option<String>,
    pub fields: Option<String>,
    /// Whether events carry only metadata.
    pub metadata_only: bool,
}

struct Connection {
    events: BoxStream<'static, kube::Result<WatchEvent<Raw>>>,
    opened: Instant,
}

pub(super) struct Source {
    collection: Collection,
    link: Link,
    term: Term,
    version: String,
    connection: Option<Connection>,
    /// Set between two terms.
    reopen_by: Option<Instant>,
}

impl Source {
    pub fn new(collection: Collection, link: Link) -> Self {
        let term = Term { length: LONGEST_TERM, last_cut: None };
        Self { collection, link, term, version: String::new(), connection: None, reopen_by: None }
    }

    pub fn disconnect(&mut self) {
        self.connection = None;
        self.link.sever();
    }

    /// Reads a page of a consistent list. [`next`](Self::next) goes on from that list.
    pub async fn list(&mut self, limit: u32, token: Option<String>) -> Result<Page, ApiError> {
        self.disconnect();
        let Collection { client, kind, namespace, labels, fields, .. } = &self.collection;
        let params = ListParams {
            label_selector: labels.clone(),
            field_selector: fields.clone(),
            limit: Some(limit),
            continue_token: token,
            ..ListParams::default()
        };
        let action = format!("watch {kind}");
        let request = kind.requests(namespace.as_deref()).list(&params);
        let request = request.map_err(|error| ApiError::other(&action, &error))?;
        let text =
            client.request_text(request).await.map_err(|e| ApiError::from_kube(&action, e))?;
        let page: Page = serde_json::from_str(&text).map_err(|e| ApiError::other(&action, &e))?;
        if page.metadata.resource_version.is_empty() {
            return Err(ApiError::other(action, &"its list has no resourceVersion"));
        }
        self.version.clone_from(&page.metadata.resource_version);
        self.reopen_by = None;
        Ok(page)
    }

    pub async fn next(&mut self) -> Event {
        let error = match self.advance().await {
            Ok(Some(event)) => return event,
            Ok(None) => None,
            Err(error) => {
                Some(ApiError::from_kube(format!("watch {}", self.collection.kind), error))
            }
        };
        let was_open = self.connection.is_some();
        self.disconnect();
        match error {
            Some(error) if error.code() == Some(429) && !was_open => Event::Throttled(error),
            error => Event::Gap(error),
        }
    }

    /// `None` is a gap that came with no error.
    async fn advance(&mut self) -> kube::Result<Option<Event>> {
        loop {
            let Some(Connection { events, opened }) = &mut self.connection else {
                return self.connect().await;
            };
            let due = *opened + self.term.length;
            let Ok(event) = timeout_at(due + OVERDUE, events.next()).await else { return Ok(None) };
            match event {
                Some(Ok(WatchEvent::Added(raw) | WatchEvent::Modified(raw))) => {
                    self.version.clone_from(&raw.version);
                    return Ok(Some(Event::Changed(raw)));
                }
                Some(Ok(WatchEvent::Deleted(raw))) => {
                    self.version.clone_from(&raw.version);
                    return Ok(Some(Event::Deleted(raw)));
                }
                Some(Ok(WatchEvent::Bookmark(mark))) => {
                    self.version = mark.metadata.resource_version;
                }
                Some(Ok(WatchEvent::Error(status))) => return Err(kube::Error::Api(status)),
                None if Instant::now() + SLACK >= due => {
                    self.term.last_cut = None;
                    self.reopen_by = Some(due + SLACK);
                    self.disconnect();
                }
                cut @ (None | Some(Err(_))) => {
                    self.term.was_cut(opened.elapsed());
                    return cut.transpose().map(|_| None);
                }
            }
        }
    }

    async fn connect(&mut self) -> kube::Result<Option<Event>> {
        let Collection { client, kind, namespace, labels, fields, metadata_only } =
            &self.collection;
        let params = WatchParams {
            label_selector: labels.clone(),
            field_selector: fields.clone(),
            timeout: self.term.length.as_secs().try_into().ok(),
            ..WatchParams::default()
        };
        let requests = kind.requests(namespace.as_deref());
        let request = if *metadata_only {
            requests.watch_metadata(&params, &self.version)
        } else {
            requests.watch(&params, &self.version)
        };
        let events = client.request_events::<Raw>(request.map_err(kube::Error::BuildRequest)?);
        let Ok(events) = timeout_at(Instant::now() + LONGEST_TERM, events).await else {
            return Ok(None);
        };
        let (events, opened) = (events?.boxed(), Instant::now());
        if self.reopen_by.take().is_some_and(|deadline| opened > deadline) {
            return Ok(None);
        }
        self.connection = Some(Connection { events, opened });
        self.link.connect();
        Ok(Some(Event::Connected))
    }
}

/// How long a watch asks the server to run.
struct Term {
    length: Duration,
    last_cut: Option<Duration>,
}

impl Term {
    /// Two cuts in a row at the same age are a proxy's timeout. Ending before it spares the lists.
    fn was_cut(&mut self, age: Duration) {
        let repeats = self.last_cut.replace(age).is_some_and(|last| last.abs_diff(age) < age / 10);
        let shorter = Duration::from_secs(age.as_secs() * 3 / 4);
        if repeats && shorter >= SHORTEST_TERM {
            self.length = self.length.min(shorter);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use http_body_util::StreamBody;
    use hyper::body::{Bytes, Frame};
    use k8s_openapi::api::core::v1::ConfigMap;
    use tokio::time::sleep;

    use super::*;

    /// A server with no objects. It opens a watch after `delay` seconds, and ends it when its term
    /// is over or after `cut` seconds.
    fn source(delay: u64, cut: u64) -> Source {
        let serve = move |request: http::Request<kube::client::Body>| async move {
            let mut query = request.uri().query().unwrap_or_default().split('&');
            let term = query.find_map(|pair| pair.strip_prefix("timeoutSeconds=")?.parse().ok());
            let (wait, lifetime, text) = match term {
                Some(term) => (delay, cut.min(term), ""),
                None => (0, 0, r#"{"metadata": {"resourceVersion": "7"}}"#),
            };
            sleep(Duration::from_secs(wait)).await;
            let body = futures::stream::once(async move {
                sleep(Duration::from_secs(lifetime)).await;
                Ok::<_, Infallible>(Frame::data(Bytes::from(text)))
            });
            Ok::<_, Infallible>(http::Response::new(StreamBody::new(body)))
        };
        let collection = Collection {
            client: Client::new(tower::service_fn(serve), "default"),
            kind: Kind::of::<ConfigMap>(),
            namespace: None,
            labels: None,
            fields: None,
            metadata_only: false,
        };
        Source::new(collection, Link::default())
    }

    /// Ten steps: `w` for a watch that opened, `L` for a list that a gap called for.
    async fn steps(mut source: Source) -> String {
        let mut steps = String::new();
        source.list(1, None).await.unwrap();
        while steps.len() < 10 {
            if matches!(source.next().await, Event::Connected) {
                steps.push('w');
            } else {
                source.list(1, None).await.unwrap();
                steps.push('L');
            }
        }
        steps
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_that_ran_its_term_is_resumed_without_a_list() {
        assert_eq!(steps(source(1, 1000)).await, "wwwwwwwwww");
    }

    #[tokio::test(start_paused = true)]
    async fn an_early_end_or_a_late_reopening_is_a_gap() {
        assert_eq!(steps(source(0, 10)).await, "wLwLwLwLwL");
        assert_eq!(steps(source(20, 1000)).await, "wLwLwLwLwL");
    }

    #[tokio::test(start_paused = true)]
    async fn the_timeout_of_a_proxy_costs_two_lists() {
        assert_eq!(steps(source(0, 50)).await, "wLwLwwwwww");
    }
}
