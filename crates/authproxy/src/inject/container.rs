//! The proxy container.

use std::fmt::Write;

use serde_json::{Value, json};

use super::{
    layout::{Address, Slot},
    names,
};
use crate::{
    api::{Instance, Placement, RefreshStrategy, SecretKey},
    view::{self, SecurityContext},
};

/// Starts the name of every variable that the proxy reads as a flag.
pub(crate) const FLAG_PREFIX: &str = "CSQL_PROXY_";
/// Followed by our version.
pub(super) const USER_AGENT_PREFIX: &str = "cloud-sql-proxy-operator/fixpoint-";
const CREDENTIALS_DIRECTORY: &str = "/var/run/secrets/cloudsql.cloud.google.com";
const CREDENTIALS_FILE: &str = "credentials.json";
/// The user of the proxy's own images.
const USER: u32 = 65532;

/// What a generated container takes from its pod and namespace.
#[derive(Default)]
pub(crate) struct PodContext {
    pub default_resources: Value,
    /// The pod gives user 0 to every container that names no other.
    pub runs_as_root: bool,
}

/// The container for `slot`, without the variables and mounts that the whole pod shares.
///
/// It has no `preStop` hook. The kubelet would send that to the pod's address, where the admin server does not listen,
/// and the proxy shuts down in the same way on SIGTERM.
pub(crate) fn build(
    slot: &Slot<'_>,
    default_image: &str,
    placement: Placement,
    pod_context: &PodContext,
) -> Value {
    let (proxy, settings) = (slot.proxy, slot.proxy.spec.settings());
    let supplied = settings.container.clone().filter(Value::is_object);
    let mut container = supplied.unwrap_or_else(|| generate(slot, default_image, pod_context));
    container["name"] = proxy.container_name.as_str().into();
    if let Some(fields) = container.as_object_mut()
        && placement == Placement::NativeSidecar
    {
        // Without this, the pod would wait for the proxy to exit before starting anything else.
        fields.entry("restartPolicy").or_insert_with(|| "Always".into());
    }
    container
}

/// The volume that holds the credentials file, if the proxy has one.
pub(super) fn credentials_volume(slot: &Slot<'_>) -> Option<Value> {
    let secret = credentials(slot)?;
    Some(json!({
        "name": names::credentials_volume(&slot.proxy.name),
        "secret": {"secretName": secret.name, "items": [{"key": secret.key, "path": CREDENTIALS_FILE}]},
    }))
}

/// An environment variable, in the form that the API server gives back.
pub(super) fn variable(name: &str, value: &str) -> Value {
    if value.is_empty() { json!({"name": name}) } else { json!({"name": name, "value": value}) }
}

fn credentials<'a>(slot: &Slot<'a>) -> Option<&'a SecretKey> {
    slot.proxy.spec.settings().credentials_secret().filter(|_| !slot.proxy.supplies_container())
}

fn generate(slot: &Slot<'_>, default_image: &str, pod_context: &PodContext) -> Value {
    let settings = slot.proxy.spec.settings();
    let probe = |path: &str, period: u32, failures: u32| {
        json!({
            "httpGet": {"path": path, "port": slot.health_port},
            "periodSeconds": period, "timeoutSeconds": 10, "failureThreshold": failures,
        })
    };
    let restricted = || {
        json!({
            "runAsNonRoot": true,
            "readOnlyRootFilesystem": true,
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        })
    };
    let mut context = settings.security_context.clone().unwrap_or_else(restricted);
    let SecurityContext { run_as_non_root, run_as_user } = view::read(&context);
    // Otherwise the user stays the pod's or the image's, as a policy may have assigned it.
    if pod_context.runs_as_root && run_as_non_root && run_as_user.is_none() {
        context["runAsUser"] = USER.into();
    }
    let args = slot.listeners.iter().map(|(instance, address)| argument(instance, *address));
    let env = flags(slot).map(|(name, value)| variable(&format!("{FLAG_PREFIX}{name}"), &value));
    let mut container = json!({
        "image": if settings.image.is_empty() { default_image } else { &settings.image },
        "imagePullPolicy": "IfNotPresent",
        "ports": [{"containerPort": slot.health_port, "protocol": "TCP"}],
        "resources": settings.resources.as_ref().unwrap_or(&pod_context.default_resources),
        "args": args.collect::<Value>(),
        "env": env.collect::<Value>(),
        "startupProbe": probe("/startup", 1, 60),
        "livenessProbe": probe("/liveness", 10, 3),
        "securityContext": context,
    });
    if slot.listeners.iter().any(|(_, address)| matches!(address, Address::Socket(_))) {
        // Puts its last words in the pod's status, where a stale socket can be told from other failures.
        container["terminationMessagePolicy"] = "FallbackToLogsOnError".into();
    }
    if credentials(slot).is_some() {
        let name = names::credentials_volume(&slot.proxy.name);
        container["volumeMounts"] =
            json!([{"name": name, "mountPath": CREDENTIALS_DIRECTORY, "readOnly": true}]);
    }
    container
}

/// The connection string and its query, with the keys in order.
fn argument(instance: &Instance, address: Address<'_>) -> String {
    // The proxy refuses to start if both keys are present, whatever their values.
    let (private_ip, psc) = match (instance.private_ip, instance.psc) {
        (Some(false), Some(true)) => (None, Some(true)),
        (Some(private_ip), Some(false)) => (Some(private_ip), None),
        both => both,
    };
    let switch = |key: &str, value: Option<bool>| value.map(|value| format!("{key}={value}"));
    let (port, socket) = match address {
        Address::Port(port) => (Some(format!("port={port}")), None),
        Address::Socket(path) => (None, Some(format!("unix-socket-path={}", escape(path)))),
    };
    let query = [
        switch("auto-iam-authn", instance.auto_iam_authn),
        port,
        switch("private-ip", private_ip),
        switch("psc", psc),
        socket,
    ];
    let query: Vec<_> = query.into_iter().flatten().collect();
    format!("{}?{}", instance.connection_string, query.join("&"))
}

/// Percent-encodes whatever the proxy's query parser or the kubelet's `$(NAME)` expansion would act on.
fn escape(value: &str) -> String {
    value.bytes().fold(String::new(), |mut escaped, byte| {
        if byte.is_ascii_alphanumeric() || b"/:-._~".contains(&byte) {
            escaped.push(char::from(byte));
        } else {
            let _ = write!(escaped, "%{byte:02X}");
        }
        escaped
    })
}

fn flags(slot: &Slot<'_>) -> impl Iterator<Item = (&'static str, String)> {
    let settings = slot.proxy.spec.settings();
    let telemetry = settings.telemetry.clone().unwrap_or_default();
    let on = |condition: bool| condition.then(|| "true".to_owned());
    let text = |value: String| Some(value).filter(|value| !value.is_empty());
    let count =
        |value: Option<i64>, unit: &str| value.filter(|&n| n != 0).map(|n| format!("{n}{unit}"));
    let debug =
        settings.admin_server.iter().flat_map(|admin| &admin.enable_apis).any(|api| api == "Debug");
    let impersonated =
        settings.authentication.as_ref().map(|identity| identity.impersonation_chain.join(","));
    [
        ("HTTP_PORT", Some(slot.health_port.to_string())),
        ("HTTP_ADDRESS", Some("0.0.0.0".into())),
        ("HEALTH_CHECK", on(true)),
        ("EXIT_ZERO_ON_SIGTERM", on(true)),
        ("QUITQUITQUIT", on(true)),
        ("ADMIN_PORT", Some(slot.admin_port.to_string())),
        ("TELEMETRY_SAMPLE_RATE", telemetry.telemetry_sample_rate.map(|rate| rate.to_string())),
        ("DISABLE_TRACES", on(telemetry.disable_traces == Some(true))),
        ("DISABLE_METRICS", on(telemetry.disable_metrics == Some(true))),
        (
            "PROMETHEUS",
            on(telemetry.prometheus == Some(true) || telemetry.prometheus_namespace.is_some()),
        ),
        ("PROMETHEUS_NAMESPACE", telemetry.prometheus_namespace),
        ("TELEMETRY_PROJECT", telemetry.telemetry_project),
        ("TELEMETRY_PREFIX", telemetry.telemetry_prefix),
        ("QUOTA_PROJECT", telemetry.quota_project),
        ("DEBUG", on(debug)),
        ("IMPERSONATE_SERVICE_ACCOUNT", impersonated.and_then(text)),
        (
            "CREDENTIALS_FILE",
            credentials(slot).map(|_| format!("{CREDENTIALS_DIRECTORY}/{CREDENTIALS_FILE}")),
        ),
        ("USER_AGENT", Some(format!("{USER_AGENT_PREFIX}{}", env!("CARGO_PKG_VERSION")))),
        ("STRUCTURED_LOGS", on(true)),
        ("QUIET", on(settings.quiet == Some(true))),
        ("LAZY_REFRESH", on(settings.refresh_strategy == Some(RefreshStrategy::Lazy))),
        ("SQLADMIN_API_ENDPOINT", text(settings.sql_admin_api_endpoint.clone())),
        ("MAX_CONNECTIONS", count(settings.max_connections, "")),
        ("MAX_SIGTERM_DELAY", count(settings.max_sigterm_delay, "s")),
        ("MIN_SIGTERM_DELAY", count(settings.min_sigterm_delay, "s")),
    ]
    .into_iter()
    .filter_map(|(name, value)| Some((name, value?)))
}
