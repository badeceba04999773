//! What a workspace pod's status says.

use server_kit::pod::{Container, Status};
use stack_agent::protocol::Failure;

use super::manifests::CONTAINER;
use crate::workspace::state::{Reason, Unready};

/// The pod's address if its agent has started, or else why it has not.
pub fn address(pod: &Status) -> Result<&str, Unready> {
    if let Some(address) = pod.ip.as_deref().filter(|_| pod.is_running(CONTAINER)) {
        return Ok(address);
    }
    let failed = pod.init_containers.iter().find_map(failure);
    let stuck = || pod.init_containers.iter().chain(&pod.containers).find_map(stuck);
    Err(failed.or_else(stuck).unwrap_or_else(|| {
        let why = pod.unschedulable().unwrap_or("the pod is starting");
        Unready(Reason::WaitingForReplicas, why.to_owned())
    }))
}

fn failure(container: &Container) -> Option<Unready> {
    let end = container.failure()?;
    // Only the agent's own report is known to hold no secret.
    Some(match serde_json::from_str::<Failure>(&end.message) {
        Ok(failure) => Unready::of(&failure),
        Err(_) => Unready(
            Reason::AgentFailed,
            format!("init container {:?} exited with code {}", container.name, end.exit_code),
        ),
    })
}

fn stuck(container: &Container) -> Option<Unready> {
    let (name, detail) = (&container.name, container.start_failure()?.detail);
    Some(Unready(Reason::AgentFailed, format!("container {name:?} cannot start: {detail}")))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use stack_agent::protocol;

    use super::*;

    fn of(status: &Value) -> Result<String, Unready> {
        address(&Status::of(&json!({"status": status}))).map(str::to_owned)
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
