//! client-go's `rest_client_*` metrics.

use std::time::Duration;

use http::{Method, StatusCode};
use prometheus::{Histogram, HistogramVec, IntCounterVec, Registry};

use crate::metrics::{BYTES, SECONDS, as_sample, counter, histogram};

pub(super) struct ClientMetrics {
    host: String,
    requests: IntCounterVec,
    retries: IntCounterVec,
    duration: HistogramVec,
    throttling: HistogramVec,
    request_size: HistogramVec,
    response_size: HistogramVec,
}

impl ClientMetrics {
    pub fn new(registry: &Registry, host: &str) -> prometheus::Result<Self> {
        let by_code = |name, help| counter(registry, name, help, &["code", "method", "host"]);
        let by_verb =
            |name, help, buckets| histogram(registry, name, help, &["verb", "host"], buckets);
        let metrics = Self {
            host: host.to_owned(),
            requests: by_code("rest_client_requests_total", "Requests sent to the API server")?,
            retries: by_code(
                "rest_client_request_retries_total",
                "Requests sent again, by what they first got",
            )?,
            duration: by_verb(
                "rest_client_request_duration_seconds",
                "Time until a response began",
                SECONDS,
            )?,
            throttling: by_verb(
                "rest_client_rate_limiter_duration_seconds",
                "Time held by the rate limit",
                SECONDS,
            )?,
            request_size: by_verb(
                "rest_client_request_size_bytes",
                "Size of request bodies",
                BYTES,
            )?,
            response_size: by_verb(
                "rest_client_response_size_bytes",
                "Size of response bodies, watches aside",
                BYTES,
            )?,
        };
        for code in ["200", code(None)] {
            metrics.requests.with_label_values(&[code, "GET", host]);
        }
        metrics.retries.with_label_values(&["429", "GET", host]);
        for histogram in
            [&metrics.duration, &metrics.throttling, &metrics.request_size, &metrics.response_size]
        {
            metrics.by_verb(histogram, &Method::GET);
        }
        Ok(metrics)
    }

    pub fn sent(&self, method: &Method, status: Option<StatusCode>, size: usize, took: Duration) {
        self.requests
            .with_label_values(&[code(status.as_ref()), method.as_str(), &self.host])
            .inc();
        self.by_verb(&self.duration, method).observe(took.as_secs_f64());
        self.by_verb(&self.request_size, method).observe(as_sample(size));
    }

    pub fn retried(&self, method: &Method, status: Option<StatusCode>) {
        self.retries.with_label_values(&[code(status.as_ref()), method.as_str(), &self.host]).inc();
    }

    pub fn throttled(&self, method: &Method, wait: Duration) {
        self.by_verb(&self.throttling, method).observe(wait.as_secs_f64());
    }

    pub fn response_size(&self, method: &Method) -> Histogram {
        self.by_verb(&self.response_size, method)
    }

    fn by_verb(&self, histogram: &HistogramVec, method: &Method) -> Histogram {
        histogram.with_label_values(&[method.as_str(), &self.host])
    }
}

fn code(status: Option<&StatusCode>) -> &str {
    status.map_or("<error>", StatusCode::as_str)
}
