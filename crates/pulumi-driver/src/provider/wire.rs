//! The fields of `pulumirpc` that are used here. Each optional run of bytes is an encoded `Struct`.
#![expect(clippy::struct_excessive_bools, reason = "the protocol has them")]

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;

pub const DIFF_NONE: i32 = 1;
pub const DIFF_SOME: i32 = 2;
/// The kinds of `PropertyDiff` that end in `_REPLACE`.
pub const REPLACING_KINDS: [i32; 3] = [1, 3, 5];
pub const SEVERITY_WARNING: i32 = 2;
pub const SEVERITY_ERROR: i32 = 3;

#[derive(Message)]
pub struct HandshakeRequest {
    #[prost(string, tag = "1")]
    pub engine_address: String,
    #[prost(string, tag = "2")]
    pub root_directory: String,
    #[prost(string, tag = "3")]
    pub program_directory: String,
    #[prost(bool, tag = "4")]
    pub configure_with_urn: bool,
}

/// The start of both `ProviderHandshakeResponse` and `ConfigureResponse`.
#[derive(Message)]
pub struct Capabilities {
    #[prost(bool, tag = "1")]
    pub accept_secrets: bool,
}

#[derive(Message)]
pub struct PluginInfo {
    #[prost(string, tag = "1")]
    pub version: String,
}

#[derive(Message)]
pub struct ParameterizeRequest {
    #[prost(message, optional, tag = "2")]
    pub value: Option<ParameterValue>,
}

#[derive(Message)]
pub struct ParameterValue {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub version: String,
    #[prost(bytes = "bytes", tag = "3")]
    pub value: Bytes,
}

#[derive(Message)]
pub struct ParameterizeResponse {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub version: String,
}

#[derive(Message)]
pub struct GetSchemaRequest {
    #[prost(string, tag = "2")]
    pub subpackage_name: String,
    #[prost(string, tag = "3")]
    pub subpackage_version: String,
}

#[derive(Message)]
pub struct GetSchemaResponse {
    #[prost(bytes = "bytes", tag = "1")]
    pub schema: Bytes,
}

#[derive(Message)]
pub struct ConfigureRequest {
    #[prost(btree_map = "string, string", tag = "1")]
    pub variables: BTreeMap<String, String>,
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub args: Option<Bytes>,
    #[prost(bool, tag = "3")]
    pub accept_secrets: bool,
    #[prost(bool, tag = "4")]
    pub accept_resources: bool,
    #[prost(bool, tag = "5")]
    pub sends_old_inputs: bool,
    #[prost(bool, tag = "6")]
    pub sends_old_inputs_to_delete: bool,
    #[prost(string, tag = "7")]
    pub id: String,
    #[prost(string, tag = "8")]
    pub urn: String,
    #[prost(string, tag = "9")]
    pub name: String,
    #[prost(string, tag = "10")]
    pub token: String,
}

#[derive(Message)]
pub struct MissingKeys {
    #[prost(message, repeated, tag = "1")]
    pub keys: Vec<Complaint>,
}

/// A `CheckFailure`, or one missing configuration key.
#[derive(Message)]
pub struct Complaint {
    #[prost(string, tag = "1")]
    pub property: String,
    #[prost(string, tag = "2")]
    pub reason: String,
}

#[derive(Message)]
pub struct CheckRequest {
    #[prost(string, tag = "1")]
    pub urn: String,
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub olds: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "3")]
    pub news: Option<Bytes>,
    #[prost(bytes = "bytes", tag = "5")]
    pub random_seed: Bytes,
    #[prost(string, tag = "6")]
    pub name: String,
    #[prost(string, tag = "7")]
    pub token: String,
}

#[derive(Message)]
pub struct CheckResponse {
    #[prost(bytes = "bytes", optional, tag = "1")]
    pub inputs: Option<Bytes>,
    #[prost(message, repeated, tag = "2")]
    pub failures: Vec<Complaint>,
}

#[derive(Message)]
pub struct DiffRequest {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub urn: String,
    #[prost(bytes = "bytes", optional, tag = "3")]
    pub olds: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "4")]
    pub news: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "6")]
    pub old_inputs: Option<Bytes>,
    #[prost(string, tag = "7")]
    pub name: String,
    #[prost(string, tag = "8")]
    pub token: String,
}

#[derive(PartialEq, Message)]
pub struct PropertyDiff {
    #[prost(int32, tag = "1")]
    pub kind: i32,
}

#[derive(Message)]
pub struct DiffResponse {
    #[prost(string, repeated, tag = "1")]
    pub replaces: Vec<String>,
    #[prost(bool, tag = "3")]
    pub delete_before_replace: bool,
    #[prost(int32, tag = "4")]
    pub changes: i32,
    #[prost(string, repeated, tag = "5")]
    pub diffs: Vec<String>,
    #[prost(btree_map = "string, message", tag = "6")]
    pub detailed_diff: BTreeMap<String, PropertyDiff>,
}

#[derive(Message)]
pub struct CreateRequest {
    #[prost(string, tag = "1")]
    pub urn: String,
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub properties: Option<Bytes>,
    #[prost(double, tag = "3")]
    pub timeout: f64,
    #[prost(string, tag = "5")]
    pub name: String,
    #[prost(string, tag = "6")]
    pub token: String,
}

#[derive(Message)]
pub struct CreateResponse {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub properties: Option<Bytes>,
}

#[derive(Message)]
pub struct ReadRequest {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub urn: String,
    #[prost(bytes = "bytes", optional, tag = "3")]
    pub properties: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "4")]
    pub inputs: Option<Bytes>,
    #[prost(string, tag = "5")]
    pub name: String,
    #[prost(string, tag = "6")]
    pub token: String,
}

#[derive(Message)]
pub struct ReadResponse {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub properties: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "3")]
    pub inputs: Option<Bytes>,
}

#[derive(Message)]
pub struct UpdateRequest {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub urn: String,
    #[prost(bytes = "bytes", optional, tag = "3")]
    pub olds: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "4")]
    pub news: Option<Bytes>,
    #[prost(double, tag = "5")]
    pub timeout: f64,
    #[prost(bytes = "bytes", optional, tag = "8")]
    pub old_inputs: Option<Bytes>,
    #[prost(string, tag = "9")]
    pub name: String,
    #[prost(string, tag = "10")]
    pub token: String,
}

#[derive(Message)]
pub struct UpdateResponse {
    #[prost(bytes = "bytes", optional, tag = "1")]
    pub properties: Option<Bytes>,
}

#[derive(Message)]
pub struct DeleteRequest {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub urn: String,
    #[prost(bytes = "bytes", optional, tag = "3")]
    pub properties: Option<Bytes>,
    #[prost(double, tag = "4")]
    pub timeout: f64,
    #[prost(bytes = "bytes", optional, tag = "5")]
    pub old_inputs: Option<Bytes>,
    #[prost(string, tag = "6")]
    pub name: String,
    #[prost(string, tag = "7")]
    pub token: String,
}

#[derive(Message)]
pub struct InitFailed {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub properties: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "4")]
    pub inputs: Option<Bytes>,
}

#[derive(Message)]
pub struct LogRequest {
    #[prost(int32, tag = "1")]
    pub severity: i32,
    #[prost(string, tag = "2")]
    pub message: String,
    #[prost(string, tag = "3")]
    pub urn: String,
}

/// `google.rpc.Status`.
#[derive(Message)]
pub struct Status {
    #[prost(message, repeated, tag = "3")]
    pub details: Vec<Any>,
}

#[derive(Message)]
pub struct Any {
    #[prost(string, tag = "1")]
    pub type_url: String,
    #[prost(bytes = "bytes", tag = "2")]
    pub value: Bytes,
}
