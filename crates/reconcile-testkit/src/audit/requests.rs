//! Requests from the audit log, and ways to narrow them down.

use std::fmt;
use std::ops::Deref;

use jiff::Timestamp;

/// One request that reached the API server. Fields that do not apply are empty.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Request {
    /// Who sent it.
    pub user: String,
    /// The pod that sent it, if it used a pod's service-account token.
    pub pod: String,
    /// The `User-Agent` header.
    pub user_agent: String,
    /// `get`, `list`, `watch`, `create`, `update`, `patch`, `delete` or `deletecollection`.
    /// An apply is a `patch`.
    pub verb: String,
    /// The path and query.
    pub uri: String,
    /// The API group.
    pub group: String,
    /// The plural, such as `secrets`.
    pub resource: String,
    /// Such as `status`.
    pub subresource: String,
    /// The object's namespace.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// The HTTP status, or `None` if it has not finished.
    pub code: Option<u16>,
    /// When the server received it.
    pub received: Timestamp,
}

impl Request {
    /// Whether it tried to write anything but a Lease. Dry runs, Events and refused writes count.
    pub fn is_mutating(&self) -> bool {
        matches!(&*self.verb, "create" | "update" | "patch" | "delete" | "deletecollection")
            && (&*self.group, &*self.resource) != ("coordination.k8s.io", "leases")
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3} {} {} {}", self.received, self.user, self.verb, self.uri)?;
        match self.code {
            Some(code) => write!(f, " -> {code}"),
            None => f.write_str(" (unfinished)"),
        }
    }
}

/// Requests in order of arrival. It dereferences to a slice, and displays one to a line.
#[derive(Clone, Default)]
#[must_use]
pub struct Requests(pub(super) Vec<Request>);

impl Requests {
    /// Those for which `keep` holds.
    pub fn matching(&self, keep: impl Fn(&Request) -> bool) -> Self {
        Self(self.iter().filter(|request| keep(request)).cloned().collect())
    }

    /// Those of one user: a [`User`](crate::User) or a name.
    pub fn by(&self, user: impl AsRef<str>) -> Self {
        self.matching(|request| request.user == user.as_ref())
    }

    /// Those in one namespace.
    pub fn in_namespace(&self, namespace: &str) -> Self {
        self.matching(|request| request.namespace == namespace)
    }

    /// Those on a resource and its subresources (`pods`), or on one subresource (`pods/status`).
    pub fn resource(&self, resource: &str) -> Self {
        self.matching(|request| match resource.split_once('/') {
            Some(pair) => (&*request.resource, &*request.subresource) == pair,
            None => request.resource == resource,
        })
    }

    /// Those on objects with this name.
    pub fn named(&self, name: &str) -> Self {
        self.matching(|request| request.name == name)
    }

    /// Those with this [verb](Request::verb).
    pub fn verb(&self, verb: &str) -> Self {
        self.matching(|request| request.verb == verb)
    }

    /// Those that are [mutating](Request::is_mutating).
    pub fn mutating(&self) -> Self {
        self.matching(Request::is_mutating)
    }

    /// Panics, listing them, if any is [mutating](Request::is_mutating).
    #[track_caller]
    pub fn assert_quiet(&self) {
        self.mutating().assert_at_most(0);
    }

    /// Panics, listing them, if there are more than `limit`.
    #[track_caller]
    pub fn assert_at_most(&self, limit: usize) {
        assert!(self.len() <= limit, "expected at most {limit} requests, but saw {self}");
    }
}

impl Deref for Requests {
    type Target = [Request];

    fn deref(&self) -> &[Request] {
        &self.0
    }
}

impl fmt::Display for Requests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} requests", self.len())?;
        self.iter().try_for_each(|request| write!(f, "\n  {request}"))
    }
}

impl fmt::Debug for Requests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
