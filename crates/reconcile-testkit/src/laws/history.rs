//! Where a request went, and the versions of what is kept there.

use serde_json::Value;

use super::Run;
use crate::{OrFail, Request};

/// The URL of the collection that a request went to.
pub(super) fn collection(request: &Request) -> String {
    let version = request.uri.split('/').take(if request.group.is_empty() { 3 } else { 4 });
    let version = version.collect::<Vec<_>>().join("/");
    match (&*request.namespace, &*request.resource) {
        ("", resource) | (_, resource @ "namespaces") => format!("{version}/{resource}"),
        (namespace, resource) => format!("{version}/namespaces/{namespace}/{resource}"),
    }
}

/// A collection's objects, and each version of them after `since` that the server remembers.
pub(super) async fn versions(run: &Run<'_>, collection: &str, since: &str) -> Vec<Value> {
    let past = async {
        let events = watch(run, collection, since).await;
        // A new kind's history begins when it is first asked for, which may be after `since`.
        match events.first().and_then(oldest_remembered) {
            Some(oldest) => watch(run, collection, oldest).await,
            None => events,
        }
    };
    // A watch from no version begins with what exists now.
    let (past, present) = tokio::join!(past, watch(run, collection, ""));
    let events = past.into_iter().chain(present).filter(|event| event["type"] != "ERROR");
    events.map(|mut event| event["object"].take()).collect()
}

/// Some collections, such as that of token reviews, store nothing and cannot be watched.
async fn watch(run: &Run<'_>, collection: &str, from: &str) -> Vec<Value> {
    let url = format!("{collection}?watch=true&timeoutSeconds=2&resourceVersion={from}");
    let request = http::Request::get(url).body(Vec::new()).or_fail("build a watch request");
    let events = match run.scope.client().request_text(request).await {
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 405) => String::new(),
        events => events.or_fail(format_args!("watch {collection}")),
    };
    events.lines().map(|line| serde_json::from_str(line).or_fail("parse a watch event")).collect()
}

/// Reads the server's `too old resource version: ASKED (OLDEST)`.
fn oldest_remembered(event: &Value) -> Option<&str> {
    let message = event["object"]["message"].as_str().filter(|_| event["type"] == "ERROR")?;
    message.rsplit_once('(')?.1.strip_suffix(')')
}
