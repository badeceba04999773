//! Relays a watch, event by event.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::Frame;
use kube::client::Body;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep_until};

use super::call::{CHANGES, Call};
use super::point::Fault;
use super::proxy::refusal;
use super::traffic::{Busy, Traffic};

const DELAY: Duration = Duration::from_secs(1);

/// A line of the stream and, if it is held back, until when.
type Line = (Bytes, Option<(Instant, Busy)>);

pub(super) fn relay(
    upstream: Body,
    watch: Call,
    traffic: Arc<Mutex<Traffic>>,
) -> UnsyncBoxBody<Bytes, Infallible> {
    let (sender, receiver) = unbounded_channel::<Line>();
    tokio::spawn(async move {
        tokio::select! {
            () = sender.closed() => {}
            () = read(upstream, &watch, &traffic, &sender) => {}
        }
    });
    let lines = futures::stream::unfold(receiver, |mut receiver| async {
        let (line, held) = receiver.recv().await?;
        if let Some((until, _busy)) = held {
            sleep_until(until).await;
        }
        Some((Ok(Frame::data(line)), receiver))
    });
    StreamBody::new(lines).boxed_unsync()
}

async fn read(
    mut upstream: Body,
    watch: &Call,
    traffic: &Arc<Mutex<Traffic>>,
    lines: &UnboundedSender<Line>,
) {
    let (mut buffer, mut stopped_at) = (Vec::new(), 0);
    while let Some(Ok(frame)) = upstream.frame().await {
        buffer.extend_from_slice(&frame.into_data().unwrap_or_default());
        while let Some(end) = buffer.iter().position(|&byte| byte == b'\n') {
            let rest = buffer.split_off(end + 1);
            let line = Bytes::from(std::mem::replace(&mut buffer, rest));
            let line = match &mut traffic.lock().lag {
                Some(lag) => lag.filter(line, &mut stopped_at),
                None => Some(line),
            };
            let Some(line) = line else { continue };
            let fault = change(&line).and_then(|change| traffic.lock().event(watch, change));
            if fault == Some(Fault::ExpireWatch) {
                let error = json!({"type": "ERROR", "object": refusal(410, "Expired")});
                let _ = lines.send((format!("{error}\n").into(), None));
                return;
            }
            let _ = lines.send((line, fault.map(|_| (Instant::now() + DELAY, Busy::new(traffic)))));
        }
    }
}

/// `None` for a bookmark or an error.
fn change(line: &[u8]) -> Option<&'static str> {
    #[derive(Deserialize)]
    struct Event<'a> {
        r#type: &'a str,
    }
    let event: Event = serde_json::from_slice(line).ok()?;
    CHANGES.into_iter().find(|change| change.eq_ignore_ascii_case(event.r#type))
}
