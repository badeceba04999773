//! An agent in a pod: how it is confined, and what the pod's status says.

use serde::Deserialize;
use serde_json::{Value, json};

/// Waits that do not end unless someone acts.
const LASTING: [&str; 4] =
    ["ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CrashLoopBackOff"];
/// Failures that the kubelet's next try may get past.
const RETRIED: [&str; 3] = ["ErrImagePull", "CreateContainerConfigError", "CreateContainerError"];

/// The part of a pod's status that tells whether its agent can be called.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    phase: String,
    /// The pod's address, once it has one.
    #[serde(rename = "podIP")]
    pub ip: Option<String>,
    conditions: Vec<Condition>,
    /// Its init containers.
    #[serde(rename = "initContainerStatuses")]
    pub init_containers: Vec<Container>,
    /// Its other containers.
    #[serde(rename = "containerStatuses")]
    pub containers: Vec<Container>,
}

/// A container's status.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    /// Its name in the pod.
    pub name: String,
    image: String,
    state: State,
    last_state: State,
}

/// How a container ended.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Termination {
    /// Its exit code.
    pub exit_code: i32,
    /// Its termination message, which may hold anything that it printed.
    pub message: String,
}

/// Why a container cannot start.
#[derive(Debug, PartialEq, Eq)]
pub struct StartFailure<'a> {
    /// The kubelet's word for it.
    pub reason: &'a str,
    /// The cause, in words that stay the same from one try to the next.
    pub detail: String,
    /// Whether waiting is unlikely to help.
    pub is_lasting: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    message: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct State {
    running: Option<serde::de::IgnoredAny>,
    waiting: Option<Waiting>,
    terminated: Option<Termination>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Waiting {
    reason: String,
    message: Option<String>,
}

/// A pod's `securityContext` that filters system calls, and refuses root unless that is allowed.
/// It names no user, which `OpenShift` would refuse.
pub fn security_context(may_be_root: bool) -> Value {
    let mut context = json!({"seccompProfile": {"type": "RuntimeDefault"}});
    if !may_be_root {
        context["runAsNonRoot"] = true.into();
    }
    context
}

/// A container's `securityContext` that leaves it these capabilities, and no way to gain more.
pub fn container_security_context(capabilities: &[&str]) -> Value {
    let mut context = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    if !capabilities.is_empty() {
        context["capabilities"]["add"] = capabilities.into();
    }
    context
}

impl Status {
    /// The status of `pod`, as the API server gave it. A pod that has none is still starting.
    pub fn of(pod: &Value) -> Self {
        Self::deserialize(&pod["status"]).unwrap_or_default()
    }

    /// Whether the pod runs nothing any more, though its object may stay for a while.
    pub fn has_ended(&self) -> bool {
        matches!(self.phase.as_str(), "Succeeded" | "Failed")
    }

    /// Whether the container of this name is running.
    pub fn is_running(&self, container: &str) -> bool {
        self.containers.iter().any(|it| it.name == container && it.state.running.is_some())
    }

    /// Why the scheduler finds no node for the pod, if it does not.
    pub fn unschedulable(&self) -> Option<&str> {
        let refusal = |it: &&Condition| it.r#type == "PodScheduled" && it.status == "False";
        self.conditions.iter().find(refusal)?.message.as_deref()
    }
}

impl Container {
    /// Its last end if that was a failure, which stands while it is tried again.
    pub fn failure(&self) -> Option<&Termination> {
        let last = self.state.terminated.as_ref().or(self.last_state.terminated.as_ref());
        last.filter(|end| end.exit_code != 0)
    }

    /// Why it cannot start. `None` while it only waits for its turn.
    pub fn start_failure(&self) -> Option<StartFailure<'_>> {
        let Waiting { reason, message } = self.state.waiting.as_ref()?;
        let is_lasting = LASTING.contains(&reason.as_str());
        let detail = match reason.as_str() {
            // These two alternate, and the third counts its back-off: a status must not follow that.
            "ErrImagePull" | "ImagePullBackOff" => {
                format!("image {:?} cannot be pulled", self.image)
            }
            "CrashLoopBackOff" => "it keeps exiting; see its log".to_owned(),
            other if is_lasting || RETRIED.contains(&other) => {
                message.as_ref().unwrap_or(reason).clone()
            }
            _ => return None,
        };
        Some(StartFailure { reason, detail, is_lasting })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_pull_reads_the_same_on_each_try_and_lasts_once_it_backs_off() {
        let failure = |reason| {
            let state = json!({"waiting": {"reason": reason, "message": "try 7"}});
            let pod = json!({"status": {"containerStatuses": [{"image": "i", "state": state}]}});
            Status::of(&pod).containers[0].start_failure().map(|it| (it.detail, it.is_lasting))
        };
        let detail = r#"image "i" cannot be pulled"#;
        assert_eq!(failure("ErrImagePull"), Some((detail.into(), false)));
        assert_eq!(failure("ImagePullBackOff"), Some((detail.into(), true)));
        assert_eq!(failure("CreateContainerConfigError"), Some(("try 7".into(), false)));
        assert_eq!(failure("ContainerCreating"), None);
    }

    #[test]
    fn a_pod_is_starting_unschedulable_or_ended() {
        let new = Status::of(&json!({}));
        assert!(!new.has_ended() && new.ip.is_none() && new.unschedulable().is_none());
        let refusal = json!({"type": "PodScheduled", "status": "False", "message": "no node"});
        let pending = Status::of(&json!({"status": {"phase": "Pending", "conditions": [refusal]}}));
        assert_eq!(pending.unschedulable(), Some("no node"));
        assert!(Status::of(&json!({"status": {"phase": "Failed"}})).has_ended());
    }

    /// They are part of what a pod's revision is computed from, so a change replaces every pod.
    #[test]
    fn the_security_contexts_stay_byte_for_byte() {
        assert_eq!(
            [security_context(false), security_context(true)].map(|it| it.to_string()),
            [
                r#"{"runAsNonRoot":true,"seccompProfile":{"type":"RuntimeDefault"}}"#,
                r#"{"seccompProfile":{"type":"RuntimeDefault"}}"#
            ]
        );
        assert_eq!(
            [&[][..], &["KILL"]].map(|kept| container_security_context(kept).to_string()),
            [
                r#"{"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]}}"#,
                r#"{"allowPrivilegeEscalation":false,"capabilities":{"add":["KILL"],"drop":["ALL"]}}"#
            ]
        );
    }
}
