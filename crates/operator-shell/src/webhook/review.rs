//! What the API server asks, and what a webhook answers.

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::core::Status;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{json, value::RawValue};

const API_VERSION: &str = "admission.k8s.io/v1";

/// An admission request. Its objects are parsed on demand, into only the fields that the handler needs.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Request {
    pub(super) uid: String,
    /// What is being done.
    pub operation: Operation,
    /// The object's namespace, which a new object itself may not state. Empty for a cluster-scoped one.
    #[serde(default)]
    pub namespace: String,
    /// Whether nothing will be stored.
    #[serde(default)]
    pub dry_run: bool,
    object: Option<Box<RawValue>>,
    old_object: Option<Box<RawValue>>,
}

pub use kube::core::admission::Operation;

impl Request {
    pub(super) fn parse(body: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Review {
            api_version: String,
            request: Request,
        }
        match serde_json::from_slice::<Review>(body) {
            Ok(review) if review.api_version == API_VERSION => Ok(review.request),
            Ok(_) => Err(format!(
                "the body is not an AdmissionReview: its apiVersion must be {API_VERSION}"
            )),
            Err(error) => Err(format!("the body is not an AdmissionReview: {error}")),
        }
    }

    /// The object as it would be stored.
    ///
    /// # Errors
    /// If it does not have the form of `T`. A request without one reads as `null`.
    pub fn object<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.object.as_deref().map_or("null", RawValue::get))
    }

    /// The object before an update or deletion.
    ///
    /// # Errors
    /// If it does not have the form of `T`.
    pub fn old_object<T: DeserializeOwned>(&self) -> serde_json::Result<Option<T>> {
        self.old_object.as_deref().map(|object| serde_json::from_str(object.get())).transpose()
    }
}

/// A webhook's answer.
#[derive(Debug)]
#[must_use]
pub struct Verdict {
    outcome: Outcome,
    warnings: Vec<String>,
}

#[derive(Debug)]
enum Outcome {
    Allowed,
    Patched(Vec<u8>),
    Denied(Box<Status>),
    Failed(String),
}

impl Verdict {
    /// Admits the object as it is.
    pub fn allow() -> Self {
        Self { outcome: Outcome::Allowed, warnings: Vec::new() }
    }

    /// Admits the object after applying `operations`, a JSON patch.
    pub fn patch<T: Serialize>(operations: &[T]) -> Self {
        match serde_json::to_vec(operations) {
            _ if operations.is_empty() => Self::allow(),
            Ok(patch) => Self { outcome: Outcome::Patched(patch), ..Self::allow() },
            Err(error) => Self::fail(error),
        }
    }

    /// Refuses the object, whatever the `failurePolicy`. The client receives `status`.
    pub fn deny(status: Status) -> Self {
        Self { outcome: Outcome::Denied(Box::new(status)), ..Self::allow() }
    }

    /// Gives no verdict, because the request cannot be understood. The `failurePolicy` decides.
    pub fn fail(cause: impl std::fmt::Display) -> Self {
        Self { outcome: Outcome::Failed(cause.to_string()), ..Self::allow() }
    }

    /// Adds warnings, which kubectl prints.
    pub fn warn(mut self, warnings: impl IntoIterator<Item = String>) -> Self {
        self.warnings.extend(warnings);
        self
    }

    pub(super) fn label(&self) -> &'static str {
        match self.outcome {
            Outcome::Allowed => "allowed",
            Outcome::Patched(_) => "patched",
            Outcome::Denied(_) => "denied",
            Outcome::Failed(_) => "failed",
        }
    }

    /// The `AdmissionReview` that answers the request `uid`, or why there is none.
    pub(super) fn into_review(self, uid: &str) -> Result<String, String> {
        let mut response = match self.outcome {
            Outcome::Allowed => json!({"allowed": true}),
            Outcome::Patched(patch) => {
                json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch)})
            }
            Outcome::Denied(status) => json!({"allowed": false, "status": status}),
            Outcome::Failed(cause) => return Err(cause),
        };
        response["uid"] = uid.into();
        if !self.warnings.is_empty() {
            response["warnings"] = self.warnings.into();
        }
        let mut review = json!({"apiVersion": API_VERSION, "kind": "AdmissionReview"});
        review["response"] = response;
        Ok(review.to_string())
    }
}
