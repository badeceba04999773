//! Unary gRPC calls on one connection.
//!
//! A general client reports a broken connection as a status, and reconnects to whoever has the port
//! by then. Here a caller must know whether its call was sent, and whether the provider answered.

use std::net::Ipv4Addr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use bytes::{BufMut, Bytes};
use http::{HeaderMap, Request, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use percent_encoding::percent_decode;
use prost::Message;
use tokio::net::TcpStream;

use super::{Error, Refusal, Snapshot, wire};

pub const CONTENT_TYPE: &str = "application/grpc";
pub const STATUS: &str = "grpc-status";
pub const OK: &str = "0";
pub const UNIMPLEMENTED: &str = "12";
const ALREADY_EXISTS: &str = "6";
/// `Cancelled`, `DeadlineExceeded`, `Internal` and `DataLoss`. `Unknown` is left out, as every ordinary
/// error of a provider has that code.
const INCONCLUSIVE: [&str; 4] = ["1", "4", "13", "15"];
/// The engine's own limit. Schemas reach tens of megabytes.
pub const MAX_MESSAGE_BYTES: usize = 400 << 20;
/// The state of a half-made resource arrives in a trailer.
const MAX_HEADER_BYTES: u32 = 64 << 20;
/// A flag for compression, which is never offered, and a length.
const PREFIX_BYTES: usize = 5;

pub struct Connection(SendRequest<Full<Bytes>>);

impl Connection {
    pub async fn open(port: u16) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let tcp = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
        tcp.set_nodelay(true)?;
        let mut builder = Builder::new(TokioExecutor::new());
        builder.max_header_list_size(MAX_HEADER_BYTES);
        let (sender, connection) = builder.handshake(TokioIo::new(tcp)).await?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    pub async fn call<A: Message + Default>(&self, method: &str, body: Bytes) -> Result<A, Error> {
        let request =
            Request::post(format!("http://localhost/pulumirpc.ResourceProvider/{method}"))
                .header(header::CONTENT_TYPE, CONTENT_TYPE)
                .header(header::TE, "trailers")
                .body(Full::new(body))
                .map_err(|error| Error::NotSent(error.to_string()))?;
        let lost = |cause: &dyn std::fmt::Display| {
            Error::Lost(format!("the plugin did not answer {method}: {cause}"))
        };
        let response = self.0.clone().try_send_request(request).await.map_err(|failed| {
            if failed.message().is_some() {
                Error::NotSent(format!("the plugin was gone before {method}"))
            } else {
                lost(failed.error())
            }
        })?;
        let (head, body) = response.into_parts();
        let body = Limited::new(body, MAX_MESSAGE_BYTES).collect().await.map_err(|e| lost(&e))?;
        verdict(body.trailers().unwrap_or(&head.headers))?;
        unframe(&body.to_bytes())
    }
}

pub fn frame(message: &impl Message) -> Bytes {
    let encoded = message.encode_to_vec();
    let mut framed = vec![0];
    framed.put_u32(u32::try_from(encoded.len()).unwrap_or(u32::MAX));
    framed.extend(encoded);
    framed.into()
}

pub fn unframe<M: Message + Default>(framed: &Bytes) -> Result<M, Error> {
    let whole = match framed.split_first_chunk::<PREFIX_BYTES>() {
        Some((&[0, length @ ..], rest)) => {
            usize::try_from(u32::from_be_bytes(length)) == Ok(rest.len())
        }
        _ => false,
    };
    if !whole {
        return Err(Error::malformed("it is not one whole message"));
    }
    M::decode(framed.slice(PREFIX_BYTES..)).map_err(Error::malformed)
}

fn verdict(trailers: &HeaderMap) -> Result<(), Error> {
    let field = |name| trailers.get(name).map(http::HeaderValue::as_bytes).unwrap_or_default();
    let code = String::from_utf8_lossy(field(STATUS));
    let kind = match &*code {
        OK => return Ok(()),
        "" => return Err(Error::malformed("it has no status")),
        UNIMPLEMENTED => Refusal::Unimplemented,
        ALREADY_EXISTS => Refusal::AlreadyExists,
        other if INCONCLUSIVE.contains(&other) => Refusal::Inconclusive,
        _ => Refusal::Other,
    };
    let mut lines = vec![percent_decode(field("grpc-message")).decode_utf8_lossy().into_owned()];
    if lines[0].is_empty() {
        lines[0] = format!("the provider failed with gRPC code {code}");
    }
    let details = String::from_utf8_lossy(field("grpc-status-details-bin"));
    let details =
        STANDARD_NO_PAD.decode(details.trim_end_matches('=')).map_err(Error::malformed)?;
    let mut partial = None;
    for detail in wire::Status::decode(&*details).map_err(Error::malformed)?.details {
        match detail.type_url.rsplit('/').next() {
            Some("pulumirpc.ErrorResourceInitFailed") => {
                let state = wire::InitFailed::decode(detail.value).map_err(Error::malformed)?;
                partial = Some(Snapshot::decode(state.id, state.inputs, state.properties)?.into());
            }
            Some("pulumirpc.ConfigureErrorMissingKeys") => {
                let missing = wire::MissingKeys::decode(detail.value).map_err(Error::malformed)?;
                lines.extend(missing.keys.iter().map(wire::Complaint::describe));
            }
            _ => {}
        }
    }
    Err(Error::Refused { kind, message: lines.join("; "), partial })
}

impl wire::Complaint {
    pub fn describe(&self) -> String {
        let Self { property, reason } = self;
        if property.is_empty() { reason.clone() } else { format!("{property}: {reason}") }
    }
}
