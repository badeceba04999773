//! A response body with a deadline.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use prometheus::Histogram;
use tokio::time::{Instant, Sleep, sleep_until};

use super::DeadlineExceeded;
use crate::{error::BoxError, metrics::as_sample};

pub(super) struct TimedBody {
    body: Incoming,
    deadline: Option<Pin<Box<Sleep>>>,
    received: usize,
    size: Option<Histogram>,
}

impl TimedBody {
    pub fn new(body: Incoming, deadline: Option<Instant>, size: Option<Histogram>) -> Self {
        Self {
            body,
            deadline: deadline.map(|deadline| Box::pin(sleep_until(deadline))),
            received: 0,
            size,
        }
    }
}

impl Body for TimedBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) {
            let length = frame
                .as_ref()
                .and_then(|frame| frame.as_ref().ok()?.data_ref())
                .map_or(0, Bytes::len);
            self.received = self.received.saturating_add(length);
            return Poll::Ready(frame.map(|frame| frame.map_err(Into::into)));
        }
        match &mut self.deadline {
            Some(deadline) => {
                deadline.as_mut().poll(context).map(|()| Some(Err(DeadlineExceeded.into())))
            }
            None => Poll::Pending,
        }
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for TimedBody {
    fn drop(&mut self) {
        if let Some(size) = &self.size {
            size.observe(as_sample(self.received));
        }
    }
}
