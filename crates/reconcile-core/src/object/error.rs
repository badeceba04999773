//! A failed request.

use std::{error::Error as _, fmt, sync::Arc};

use super::refusal::Refusal;

/// A request that failed. Its text names the action, the object and the cause. For an invalid
/// object, that is each field and what is wrong with it, and only then its value, if that is short.
///
/// Its [source](std::error::Error::source) is kube's error, unless that may quote a secret.
#[derive(Clone, Debug)]
pub struct ApiError {
    action: String,
    refusals: Vec<Refusal>,
    answer: Option<Box<Answer>>,
    source: Option<Arc<kube::Error>>,
}

/// The parts of a `Status` that are meant for programs.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Answer {
    code: u16,
    reason: String,
    causes: Vec<String>,
}

impl ApiError {
    /// Describes a failure of `action`, such as `list Secrets`, and keeps `error` as its source.
    pub fn from_kube(action: impl Into<String>, error: kube::Error) -> Self {
        let described = Self::new(action, &error);
        Self { source: Some(Arc::new(error)), ..described }
    }

    /// Like [`from_kube`](Self::from_kube), for an error that is only borrowed. It has no source.
    pub fn new(action: impl Into<String>, error: &kube::Error) -> Self {
        let kube::Error::Api(status) = error else {
            let root = std::iter::successors(error.source(), |cause| (*cause).source()).last();
            return Self::other(
                action,
                &root.map_or_else(|| error.to_string(), ToString::to_string),
            );
        };
        let causes = status.details.iter().flat_map(|details| &details.causes);
        let answer = Answer {
            code: status.code,
            reason: status.reason.clone(),
            causes: causes.map(|cause| cause.reason.clone()).collect(),
        };
        let refusals = Refusal::all_of(status);
        Self { action: action.into(), refusals, answer: Some(Box::new(answer)), source: None }
    }

    pub(crate) fn other(action: impl Into<String>, cause: &impl ToString) -> Self {
        let refusals = vec![Refusal::plain(cause.to_string())];
        Self { action: action.into(), refusals, answer: None, source: None }
    }

    fn cause(&self) -> String {
        self.refusals.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
    }

    /// The HTTP status, if the server answered. Without one, a write may or may not have happened.
    pub fn code(&self) -> Option<u16> {
        self.answer.as_ref().map(|answer| answer.code)
    }

    /// The reason that the server gave, such as `AlreadyExists`. Empty if it gave none.
    pub fn reason(&self) -> &str {
        self.answer.as_ref().map_or("", |answer| &answer.reason)
    }

    /// Whether the server lists a cause of this type, such as `FieldValueForbidden`.
    pub fn has_cause(&self, reason: &str) -> bool {
        self.answer.iter().flat_map(|answer| &answer.causes).any(|cause| cause == reason)
    }

    /// Whether the server answered 404.
    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// Whether the server answered 409.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// Whether a create was refused because its namespace is being deleted.
    pub fn is_namespace_terminating(&self) -> bool {
        self.has_cause("NamespaceTerminating")
    }

    /// The fields for whose immutability an update was refused. The server has no code for that,
    /// so this goes by the words that its kinds use.
    pub fn immutable_fields(&self) -> Vec<&str> {
        const WORDS: [&str; 5] = [
            "immutable",
            "may not change",
            "cannot change",
            "updates to statefulset spec",
            "are forbidden",
        ];
        let is_immutable = |it: &&Refusal| WORDS.iter().any(|words| it.cause.contains(words));
        let refusals = self.refusals.iter().filter(|it| !it.field.is_empty());
        refusals.filter(is_immutable).map(|it| it.field.as_str()).collect()
    }

    /// Whether the same request is likely to be refused again, so that a person should hear of it.
    pub fn is_refusal(&self) -> bool {
        // An apply of a field that the kind lacks gets a 500 with no reason.
        matches!(
            (self.code(), self.reason()),
            (Some(400 | 403 | 404 | 413 | 422), _) | (Some(500), "")
        )
    }

    /// Whether a failed precondition may be the cause. A wrong UID is reported as invalid.
    pub(crate) fn may_be_stale(&self) -> bool {
        matches!(self.code(), Some(404 | 409 | 422))
    }

    /// Rewrites the server's words, and drops the values that it quoted. Field paths stay.
    pub(crate) fn map_cause(mut self, rewrite: impl Fn(&str) -> String) -> Self {
        self.source = None;
        for refusal in &mut self.refusals {
            (refusal.cause, refusal.value) = (rewrite(&refusal.cause), None);
            // A webhook may write anything for a field.
            if refusal.field.contains([' ', '"', '=']) {
                refusal.field = rewrite(&refusal.field);
            }
        }
        self
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot {}: {}", self.action, self.cause())
    }
}

impl std::error::Error for ApiError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}

/// The source only repeats the rest.
impl PartialEq for ApiError {
    fn eq(&self, other: &Self) -> bool {
        (&self.action, &self.refusals, &self.answer)
            == (&other.action, &other.refusals, &other.answer)
    }
}

impl Eq for ApiError {}
