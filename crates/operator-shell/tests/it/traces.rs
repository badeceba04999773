//! Spans, as an OTLP receiver on loopback sees them.
#![cfg(feature = "otlp")]

use std::{convert::Infallible, sync::Arc};

use http_body_util::BodyExt;
use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::{KeyValue, any_value::Value},
    trace::v1::ResourceSpans,
};
use parking_lot::Mutex;
use prost::Message;
use reconcile_testkit::{Controller, eventually};
use tokio::net::TcpListener;

use crate::support::Setting;

async fn receive(listener: TcpListener, grpc: bool, received: Arc<Mutex<Vec<ResourceSpans>>>) {
    let service = service_fn(move |request: http::Request<Incoming>| {
        let received = Arc::clone(&received);
        async move {
            let body = request.collect().await.unwrap().to_bytes();
            let frame_header = if grpc { 5 } else { 0 };
            received.lock().extend(
                ExportTraceServiceRequest::decode(&body[frame_header..]).unwrap().resource_spans,
            );
            Ok::<_, Infallible>(http::Response::new("\0".repeat(frame_header)))
        }
    });
    while let Ok((stream, _)) = listener.accept().await {
        if grpc {
            tokio::spawn(
                http2::Builder::new(TokioExecutor::new())
                    .serve_connection(TokioIo::new(stream), service.clone()),
            );
        } else {
            tokio::spawn(
                http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()),
            );
        }
    }
}

fn text<'a>(attributes: &'a [KeyValue], key: &str) -> &'a str {
    match attributes
        .iter()
        .find(|attribute| attribute.key == key)
        .and_then(|found| found.value.as_ref()?.value.as_ref())
    {
        Some(Value::StringValue(text)) => text,
        _ => "",
    }
}

async fn a_reconcile_is_a_trace_with_its_requests_beneath(protocol: &str) {
    let setting = Setting::new().await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut command = setting.mirror("--leader-elect --zap-log-level=error");
    command
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", listener.local_addr().unwrap()))
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
        // So that only the flush at exit can deliver them.
        .env("OTEL_BSP_SCHEDULE_DELAY", "3600000");
    let received = Arc::default();
    tokio::spawn(receive(listener, protocol == "grpc", Arc::clone(&received)));
    let mut controller = Controller::spawn(command, &setting.user);
    setting.expect_copy("traced").await;
    assert!(controller.stop().await.success());

    let batch = eventually("spans", || async { received.lock().pop().ok_or("none") }).await;
    assert_eq!(text(&batch.resource.as_ref().unwrap().attributes, "service.name"), "mirror");
    let spans: Vec<_> = batch.scope_spans.iter().flat_map(|scope| &scope.spans).collect();
    assert_eq!(
        spans.iter().map(|span| span.name.as_str()).collect::<Vec<_>>(),
        ["GET", "PATCH", "reconcile"]
    );
    let (patch, reconcile) = (spans[1], spans[2]);
    assert!(
        reconcile.parent_span_id.is_empty()
            && text(&reconcile.attributes, "object").contains("traced")
    );
    assert!(spans[..2].iter().all(
        |span| span.parent_span_id == reconcile.span_id && span.trace_id == reconcile.trace_id
    ));
    assert!(text(&patch.attributes, "url.path").ends_with("/configmaps/traced-copy"));
}

#[tokio::test]
async fn over_http() {
    a_reconcile_is_a_trace_with_its_requests_beneath("http/protobuf").await;
}

#[tokio::test]
async fn over_grpc() {
    a_reconcile_is_a_trace_with_its_requests_beneath("grpc").await;
}
