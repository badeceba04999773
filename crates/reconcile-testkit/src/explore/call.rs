//! What a request asks of the API server.

use http::header::CONTENT_TYPE;
use http::request::Parts;
use serde_json::Value;

pub(super) const WATCH: &str = "watch";
/// The types of watch event that tell of a change.
pub(super) const CHANGES: [&str; 3] = ["added", "modified", "deleted"];

/// A request on a resource. Fields that do not apply are empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Call {
    /// `get`, `watch`, `create`, `update`, `apply`, `patch` or `delete`.
    pub verb: &'static str,
    /// `/api/v1`, or `/apis/GROUP/VERSION`.
    pub api: String,
    pub group: String,
    pub namespace: String,
    pub plural: String,
    pub name: String,
    pub subresource: String,
    /// Whether it holds only for one version of the object.
    pub conditional: bool,
}

impl Call {
    /// `None` for what is never disturbed: discovery, and Leases.
    pub fn parse(head: &Parts, body: &[u8]) -> Option<Self> {
        let path: Vec<_> = head.uri.path().trim_matches('/').split('/').collect();
        let (api, group, rest) = match &path[..] {
            ["api", version, rest @ ..] => (format!("/api/{version}"), "", rest),
            ["apis", group, version, rest @ ..] => {
                (format!("/apis/{group}/{version}"), *group, rest)
            }
            _ => return None,
        };
        let (namespace, rest) = match rest {
            ["namespaces", _] | ["namespaces", _, "status" | "finalize"] => ("", rest),
            ["namespaces", namespace, rest @ ..] => (*namespace, rest),
            _ => ("", rest),
        };
        let part = |index: usize| rest.get(index).copied().unwrap_or_default().to_owned();
        if rest.is_empty() || (group, rest[0]) == ("coordination.k8s.io", "leases") {
            return None;
        }
        let verb = verb(head)?;
        Some(Self {
            verb,
            api,
            group: group.to_owned(),
            namespace: namespace.to_owned(),
            plural: part(0),
            name: part(1),
            subresource: part(2),
            conditional: verb != "create" && names_a_version(verb, body),
        })
    }

    pub fn is_write(&self) -> bool {
        !matches!(self.verb, "get" | WATCH)
    }

    /// As RBAC names it, such as `pods/status`.
    pub fn resource(&self) -> String {
        format!("{}/{}", self.plural, self.subresource).trim_end_matches('/').to_owned()
    }

    pub fn collection_in(&self, namespace: &str) -> String {
        match namespace {
            "" => format!("{}/{}", self.api, self.plural),
            _ => format!("{}/namespaces/{namespace}/{}", self.api, self.plural),
        }
    }

    pub fn object(&self) -> String {
        format!("{}/{}", self.collection_in(&self.namespace), self.name)
    }
}

fn verb(head: &Parts) -> Option<&'static str> {
    let mut query = head.uri.query().unwrap_or_default().split('&');
    let content_type = head.headers.get(CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
    Some(match head.method.as_str() {
        "GET" if query.any(|pair| matches!(pair, "watch=true" | "watch=1")) => WATCH,
        "GET" => "get",
        "POST" => "create",
        "PUT" => "update",
        "PATCH" if content_type.starts_with(b"application/apply-patch") => "apply",
        "PATCH" => "patch",
        "DELETE" => "delete",
        _ => return None,
    })
}

fn names_a_version(verb: &str, body: &[u8]) -> bool {
    match serde_json::from_slice(body) {
        Ok(Value::Array(operations)) => {
            operations.iter().any(|operation| operation["path"] == "/metadata/resourceVersion")
        }
        Ok(body) => ["metadata", "preconditions"]
            .iter()
            .any(|field| body[field]["resourceVersion"].is_string()),
        // Protobuf, in which an update nearly always has one.
        Err(_) => verb == "update",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(method: &str, uri: &str, body: &str) -> Option<Call> {
        let request = http::Request::builder().method(method).uri(uri).body(()).unwrap();
        Call::parse(&request.into_parts().0, body.as_bytes())
    }

    #[test]
    fn paths_name_their_objects() {
        for (uri, resource, object) in [
            (
                "/api/v1/namespaces/a/pods/b/status?x=1",
                "pods/status",
                "/api/v1/namespaces/a/pods/b",
            ),
            ("/api/v1/namespaces/a", "namespaces", "/api/v1/namespaces/a"),
            ("/api/v1/namespaces/a/finalize", "namespaces/finalize", "/api/v1/namespaces/a"),
            ("/apis/g/v1/things/b", "things", "/apis/g/v1/things/b"),
        ] {
            let call = parse("PUT", uri, "{}").unwrap();
            assert_eq!((&*call.resource(), &*call.object()), (resource, object));
        }
        assert_eq!(parse("GET", "/api/v1/pods?&watch=true", "").unwrap().verb, WATCH);
    }

    #[test]
    fn discovery_and_leases_are_left_alone() {
        let lease = "/apis/coordination.k8s.io/v1/namespaces/a/leases/b";
        for uri in ["/", "/version", "/api/v1", "/apis/g", "/apis/g/v1", lease] {
            assert_eq!(parse("PUT", uri, ""), None, "{uri}");
        }
    }

    #[test]
    fn only_a_write_that_names_a_version_can_conflict() {
        for (method, body, conditional) in [
            ("PATCH", r#"{"metadata": {"resourceVersion": "1"}}"#, true),
            ("PATCH", r#"[{"op": "test", "path": "/metadata/resourceVersion"}]"#, true),
            ("DELETE", r#"{"preconditions": {"resourceVersion": "1"}}"#, true),
            ("PUT", "k8s\0", true),
            ("PATCH", r#"{"metadata": {"uid": "1"}}"#, false),
            ("DELETE", "", false),
        ] {
            let call = parse(method, "/api/v1/nodes/a", body).unwrap();
            assert_eq!(call.conditional, conditional, "{method} {body}");
        }
    }
}
