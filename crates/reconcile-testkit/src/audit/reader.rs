//! Follows an audit log file, joining each request's arrival with its outcome.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;

use jiff::Timestamp;
use serde::Deserialize;

use super::Request;
use crate::OrFail;

pub(super) struct Reader {
    file: BufReader<File>,
    partial_line: Vec<u8>,
    /// The mark may lie inside a line that was being written.
    may_start_mid_line: bool,
    unfinished: HashMap<String, usize>,
    pub requests: Vec<Request>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    #[serde(rename = "auditID")]
    id: String,
    stage: String,
    #[serde(rename = "requestURI")]
    uri: String,
    verb: String,
    user: UserInfo,
    #[serde(default)]
    user_agent: String,
    #[serde(default)]
    object_ref: ObjectRef,
    response_status: Option<ResponseStatus>,
    request_received_timestamp: Timestamp,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct UserInfo {
    username: String,
    extra: HashMap<String, Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ObjectRef {
    api_group: String,
    resource: String,
    subresource: String,
    namespace: String,
    name: String,
}

#[derive(Deserialize)]
struct ResponseStatus {
    code: Option<u16>,
}

impl Reader {
    pub fn open(path: &Path, offset: u64) -> Self {
        let mut file = File::open(path).or_fail(format_args!("open {}", path.display()));
        file.seek(SeekFrom::Start(offset)).or_fail("seek in the audit log");
        Self {
            file: BufReader::new(file),
            partial_line: Vec::new(),
            may_start_mid_line: true,
            unfinished: HashMap::new(),
            requests: Vec::new(),
        }
    }

    /// Reads the lines that were completed since the last call.
    pub fn catch_up(&mut self) {
        loop {
            self.file.read_until(b'\n', &mut self.partial_line).or_fail("read the audit log");
            if !self.partial_line.ends_with(b"\n") {
                return;
            }
            let event = serde_json::from_slice(&std::mem::take(&mut self.partial_line));
            if !std::mem::take(&mut self.may_start_mid_line) || event.is_ok() {
                self.record(event.or_fail("parse the audit log"));
            }
        }
    }

    fn record(&mut self, mut event: Event) {
        if event.stage == "RequestReceived" {
            self.unfinished.insert(event.id, self.requests.len());
            let pod = event.user.extra.remove("authentication.kubernetes.io/pod-name");
            self.requests.push(Request {
                user: event.user.username,
                pod: pod.unwrap_or_default().concat(),
                user_agent: event.user_agent,
                verb: event.verb,
                uri: event.uri,
                group: event.object_ref.api_group,
                resource: event.object_ref.resource,
                subresource: event.object_ref.subresource,
                namespace: event.object_ref.namespace,
                name: event.object_ref.name,
                code: None,
                received: event.request_received_timestamp,
            });
        } else if let Some(index) = self.unfinished.remove(&event.id) {
            let request = &mut self.requests[index];
            request.code = event.response_status.and_then(|status| status.code);
            // A create's name is in its body, which the server had not read on arrival.
            request.name = event.object_ref.name;
        }
    }
}
