//! What a workspace pod's status says.

use serde_json::Value;
use stack_agent::protocol::Failure;

use super::manifests::CONTAINER;
use crate::workspace::{Reason, Unready};

/// Waits that do not end unless someone acts.
const STUCK: [&str; 7] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
    "CrashLoopBackOff",
];

/// The pod's address if its agent has started, or else why it has not.
pub fn address(pod: &Value) -> Result<&str, Unready> {
    let status = &pod["status"];
    let list = |name: &str| status[name].as_array().into_iter().flatten();
    let running = |container: &Value| {
        container["name"] == CONTAINER && container["state"]["running"].is_object()
    };
    if let Some(address) =
        status["podIP"].as_str().filter(|_| list("containerStatuses").any(running))
    {
        return Ok(address);
    }
    let failed = list("initContainerStatuses").find_map(failure);
    let stuck = || list("initContainerStatuses").chain(list("containerStatuses")).find_map(stuck);
    Err(failed.or_else(stuck).unwrap_or_else(|| {
        let unscheduled =
            list("conditions").find(|c| c["type"] == "PodScheduled" && c["status"] == "False");
        let message = unscheduled.and_then(|condition| condition["message"].as_str());
        Unready(Reason::WaitingForReplicas, message.unwrap_or("the pod is starting").to_owned())
    }))
}

/// An init container's last failure, which stands while it is tried again.
fn failure(container: &Value) -> Option<Unready> {
    let states = [&container["state"]["terminated"], &container["lastState"]["terminated"]];
    let ended = states.into_iter().find(|state| state.is_object())?;
    let code = ended["exitCode"].as_i64().filter(|code| *code != 0)?;
    // Only the agent's own report is known to hold no secret.
    Some(match serde_json::from_str::<Failure>(ended["message"].as_str().unwrap_or_default()) {
        Ok(failure) => Unready::of(&failure),
        Err(_) => Unready(
            Reason::AgentFailed,
            format!("init container {} exited with code {code}", container["name"]),
        ),
    })
}

fn stuck(container: &Value) -> Option<Unready> {
    let waiting = &container["state"]["waiting"];
    let detail = match waiting["reason"].as_str().filter(|reason| STUCK.contains(reason))? {
        // These two alternate, and the third counts its back-off: the status must not follow that.
        "ErrImagePull" | "ImagePullBackOff" => {
            format!("image {} cannot be pulled", container["image"])
        }
        "CrashLoopBackOff" => "it keeps exiting; see its log".to_owned(),
        reason => waiting["message"].as_str().unwrap_or(reason).to_owned(),
    };
    Some(Unready(
        Reason::AgentFailed,
        format!("container {} cannot start: {detail}", container["name"]),
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use stack_agent::protocol;

    use super::*;

    fn of(status: &Value) -> Result<String, Unready> {
        address(&json!({"status": status})).map(str::to_owned)
    }

    #[test]
    fn a_failed_fetch_names_its_cause_while_it_is_retried() {
        let report =
            json!(Failure::new(protocol::Reason::DigestMismatch, "wrong digest")).to_string();
        let fetch = json!({
            "name": "fetch", "state": {"running": {}},
            "lastState": {"terminated": {"exitCode": 1, "message": report}},
        });
        let why = of(&json!({"initContainerStatuses": [fetch]})).unwrap_err();
        assert_eq!(why, Unready(Reason::DigestMismatch, "wrong digest".into()));
    }

    #[test]
    fn what_a_users_container_printed_is_not_repeated() {
        let own =
            json!({"name": "own", "state": {"terminated": {"exitCode": 3, "message": "hunter2"}}});
        let why = of(&json!({"initContainerStatuses": [own]})).unwrap_err();
        assert_eq!(why.1, r#"init container "own" exited with code 3"#);
    }

    #[test]
    fn the_agent_is_there_once_its_container_runs() {
        let pulumi = |state| json!({"podIP": "10.0.0.2", "containerStatuses": [{"name": "pulumi", "image": "i", "state": state}]});
        assert_eq!(of(&pulumi(json!({"running": {}}))).unwrap(), "10.0.0.2");
        let waiting = |reason| of(&pulumi(json!({"waiting": {"reason": reason}}))).unwrap_err();
        assert_eq!(waiting("PodInitializing").0, Reason::WaitingForReplicas);
        assert_eq!(waiting("ErrImagePull"), waiting("ImagePullBackOff"));
        assert_eq!(waiting("ErrImagePull").0, Reason::AgentFailed);
    }
}
