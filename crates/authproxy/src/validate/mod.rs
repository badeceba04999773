//! What is wrong with an AuthProxyWorkload. Every fault is collected, each with its field path.

#[cfg(test)]
mod tests;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::{
    api::{
        AuthProxyWorkloadSpec, Instance, Placement, ProxyContainer, RefreshStrategy,
        RolloutStrategy, WorkloadSelector,
    },
    kind::Kind,
    syntax,
};

/// The most instances in one AuthProxyWorkload.
const MAX_INSTANCES: usize = 500;
/// Linux cannot bind a longer path.
const MAX_SOCKET_PATH: usize = 107;
/// For Postgres the proxy appends this, unless the path ends in it. Only Cloud SQL knows an instance's engine.
const POSTGRES_SOCKET: &str = "/.s.PGSQL.5432";
const TWO_ROUTES: &str = "cannot be true together with privateIP";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}: {message}")]
pub(crate) struct FieldError {
    pub path: String,
    pub message: String,
    /// The API server's schema check would refuse it too.
    pub fails_schema: bool,
}

/// The faults of an object as it is created, or updated from `old`.
///
/// An update that leaves the spec alone has none, so that an object admitted under looser rules can still be labelled
/// and deleted. For the same reason, fields that cannot change are checked only on creation.
pub(crate) fn faults(
    name: &str,
    spec: &AuthProxyWorkloadSpec,
    old: Option<&AuthProxyWorkloadSpec>,
) -> Vec<FieldError> {
    let mut faults = FieldErrors::default();
    match old {
        Some(old) if old == spec => return Vec::new(),
        Some(old) => faults.changes(spec, old),
        None => {
            let rule =
                "must have at most 63 characters, because it becomes part of an annotation key";
            faults.unless(name.len() <= 63, "metadata.name", rule);
            faults.selector(&spec.workload_selector);
        }
    }
    let (path, count) = ("spec.instances", spec.instances.len());
    faults.unless_schema(count > 0, path, "must list at least one instance");
    faults.unless(count <= MAX_INSTANCES, path, format!("may list at most {MAX_INSTANCES}"));
    for (index, instance) in spec.instances.iter().take(MAX_INSTANCES).enumerate() {
        // A path that is in use may be for another engine.
        let mut known = old.iter().flat_map(|old| &old.instances);
        let kept = known.any(|known| known.unix_socket_path == instance.unix_socket_path);
        faults.instance(&format!("spec.instances[{index}]"), instance, kept);
    }
    faults.settings(spec.settings());
    faults.0
}

/// A fault, in an object admitted under looser rules, that makes its proxy unsafe or impossible to start.
pub(crate) fn fatal_fault(spec: &AuthProxyWorkloadSpec) -> Option<String> {
    let used = if spec.settings().container.is_some() { &[] } else { spec.instances.as_slice() };
    used.iter().enumerate().find_map(|(index, instance)| {
        let connection = &instance.connection_string;
        let (field, fault) = if connection.starts_with('-') || connection.contains(['?', '$']) {
            ("connectionString", "holds a flag, a query or a variable")
        } else {
            has_two_routes(instance).then_some(("psc", TWO_ROUTES))?
        };
        Some(format!("spec.instances[{index}].{field}: {fault}"))
    })
}

fn has_two_routes(instance: &Instance) -> bool {
    instance.private_ip == Some(true) && instance.psc == Some(true)
}

/// A user's text in a message, cut to a readable length.
fn quoted(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

#[derive(Default)]
struct FieldErrors(Vec<FieldError>);

impl FieldErrors {
    fn unless(&mut self, holds: bool, path: impl Into<String>, message: impl Into<String>) {
        if !holds {
            self.0.push(FieldError {
                path: path.into(),
                message: message.into(),
                fails_schema: false,
            });
        }
    }

    fn unless_schema(&mut self, holds: bool, path: impl Into<String>, message: impl Into<String>) {
        if !holds {
            self.0.push(FieldError {
                path: path.into(),
                message: message.into(),
                fails_schema: true,
            });
        }
    }

    fn text(&mut self, rule: fn(&str) -> bool, text: &str, path: impl Into<String>, what: &str) {
        self.unless(rule(text), path, format!("{} is not {what}", quoted(text)));
    }

    fn port(&mut self, port: Option<i32>, path: &str) {
        let Some(port) = port else { return };
        let message = format!("{port} is not a port from 1 to 65535");
        self.unless_schema(port >= 1, path, &message);
        self.unless(port <= 65535, path, message);
    }

    fn changes(&mut self, new: &AuthProxyWorkloadSpec, old: &AuthProxyWorkloadSpec) {
        let rule = "cannot be changed; create another AuthProxyWorkload instead";
        let (selector, was) = (&new.workload_selector, &old.workload_selector);
        self.unless(selector.kind == was.kind, "spec.workloadSelector.kind", rule);
        self.unless(selector.name == was.name, "spec.workloadSelector.name", rule);
        self.unless(selector.selector == was.selector, "spec.workloadSelector.selector", rule);
        self.unless(
            new.rollout_strategy() == old.rollout_strategy(),
            "spec.authProxyContainer.rolloutStrategy",
            rule,
        );
    }

    fn selector(&mut self, selector: &WorkloadSelector) {
        let path = "spec.workloadSelector.kind";
        if selector.kind.is_empty() {
            self.unless_schema(false, path, "is required");
        } else {
            let kinds = "Pod, Deployment, StatefulSet, DaemonSet, ReplicaSet, Job, CronJob, \
                         or another kind with its API group, such as Rollout.argoproj.io";
            self.text(|kind| Kind::parse(kind).is_some(), &selector.kind, path, kinds);
        }
        let (path, labelled) = ("spec.workloadSelector", selector.selector.is_some());
        if selector.name.is_empty() {
            self.unless(labelled, path, "needs either name or selector");
        } else {
            self.unless(!labelled, path, "cannot have both name and selector");
        }
        if let Some(labels) = &selector.selector {
            self.labels(labels);
        }
    }

    fn labels(&mut self, selector: &LabelSelector) {
        for (key, value) in selector.match_labels.iter().flatten() {
            let path = "spec.workloadSelector.selector.matchLabels";
            self.text(syntax::is_label_key, key, path, "a label key");
            self.text(syntax::is_label_value, value, path, "a label value");
        }
        for (index, requirement) in selector.match_expressions.iter().flatten().enumerate() {
            let path = |field: &str| {
                format!("spec.workloadSelector.selector.matchExpressions[{index}].{field}")
            };
            let values = requirement.values.as_deref().unwrap_or_default();
            self.text(syntax::is_label_key, &requirement.key, path("key"), "a label key");
            let (at, empty) = (path("values"), values.is_empty());
            let operators = "In, NotIn, Exists or DoesNotExist";
            match requirement.operator.as_str() {
                "In" | "NotIn" => self.unless(!empty, &at, "cannot be empty for In or NotIn"),
                "Exists" | "DoesNotExist" => {
                    self.unless(empty, &at, "must be empty for Exists or DoesNotExist");
                }
                other => self.text(|_| false, other, path("operator"), operators),
            }
            for value in values {
                self.text(syntax::is_label_value, value, &at, "a label value");
            }
        }
    }

    fn instance(&mut self, at: &str, instance: &Instance, keeps_socket: bool) {
        let path = |field: &str| format!("{at}.{field}");
        let is_name =
            |text: &str| syntax::is_instance_name(text) || syntax::is_instance_domain(text);
        let forms = "project:region:instance or a DNS name";
        self.text(is_name, &instance.connection_string, path("connectionString"), forms);
        self.port(instance.port, &path("port"));
        for (field, name) in [
            ("portEnvName", &instance.port_env_name),
            ("hostEnvName", &instance.host_env_name),
            ("unixSocketPathEnvName", &instance.unix_socket_path_env_name),
        ] {
            let rule = |name: &str| name.is_empty() || syntax::is_env_name(name);
            self.text(rule, name, path(field), "a variable name");
        }
        self.unless(!has_two_routes(instance), path("psc"), TWO_ROUTES);

        let tcp = instance.port.is_some() || !instance.port_env_name.is_empty();
        let socket = &instance.unix_socket_path;
        if socket.is_empty() {
            return self.unless(tcp, at, "needs port, portEnvName or unixSocketPath");
        }
        let path = path("unixSocketPath");
        self.unless(!tcp, &path, "cannot be set together with port or portEnvName");
        let longest = MAX_SOCKET_PATH - POSTGRES_SOCKET.len();
        self.unless(
            socket.strip_suffix(POSTGRES_SOCKET).unwrap_or(socket).len() <= longest
                || (keeps_socket && socket.len() <= MAX_SOCKET_PATH),
            &path,
            format!("must have at most {longest} bytes, to leave room for {POSTGRES_SOCKET}"),
        );
        self.unless(!socket.contains(char::is_control), &path, "cannot hold control characters");
        if socket.starts_with('/') {
            let rule = "must be in a directory other than /, because that directory is mounted in every container";
            self.unless(syntax::parent_directory(socket) != "/", path, rule);
        } else {
            self.text(|_| false, socket, path, "an absolute path");
        }
    }

    fn settings(&mut self, settings: &ProxyContainer) {
        let path = |field: &str| format!("spec.authProxyContainer.{field}");
        let mut choice = |field, unknown: bool, values| {
            self.unless_schema(!unknown, path(field), format!("must be {values}"));
        };
        let placement = settings.placement;
        let (rollout, refresh) = (settings.rollout_strategy, settings.refresh_strategy);
        choice("placement", placement == Some(Placement::Unknown), "NativeSidecar or Container");
        choice("rolloutStrategy", rollout == Some(RolloutStrategy::Unknown), "Workload or None");
        choice("refreshStrategy", refresh == Some(RefreshStrategy::Unknown), "background or lazy");
        for (field, count) in [
            ("maxConnections", settings.max_connections),
            ("maxSigtermDelay", settings.max_sigterm_delay),
            ("minSigtermDelay", settings.min_sigterm_delay),
        ] {
            self.unless_schema(count.unwrap_or(0) >= 0, path(field), "cannot be negative");
        }
        let is_one_word = |image: &str| !image.contains(char::is_whitespace);
        self.text(is_one_word, &settings.image, path("image"), "an image reference");
        if let Some(telemetry) = &settings.telemetry {
            self.port(telemetry.http_port, &path("telemetry.httpPort"));
        }
        if let Some(admin) = &settings.admin_server {
            self.unless(admin.port.is_some(), path("adminServer.port"), "is required");
            self.port(admin.port, &path("adminServer.port"));
            let rule = "must list Debug, QuitQuitQuit or both";
            self.unless_schema(!admin.enable_apis.is_empty(), path("adminServer.enableAPIs"), rule);
            for (index, api) in admin.enable_apis.iter().enumerate() {
                let at = path(&format!("adminServer.enableAPIs[{index}]"));
                let is_known = |api: &str| matches!(api, "Debug" | "QuitQuitQuit");
                self.text(is_known, api, at, "Debug or QuitQuitQuit");
            }
        }
        if let Some(secret) = settings.credentials_secret() {
            let path = |field: &str| path(&format!("authentication.credentialsSecret.{field}"));
            self.text(syntax::is_dns_subdomain, &secret.name, path("name"), "the name of a Secret");
            self.text(syntax::is_secret_key, &secret.key, path("key"), "a key of a Secret");
        }
    }
}
