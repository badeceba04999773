//! Rules for `schema.previousVersions`.

use serde_json::Value;

use crate::{Cause, InstanceSchema, Path, crd, diagnostic::Report};

/// Orders versions by age: `v1alpha2`, `v1beta1`, `v1`, `v2alpha1`. `None` if it is no version.
pub(super) fn rank(version: &str) -> Option<[u64; 3]> {
    let number = |text: &str| {
        text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse::<u64>().ok())?
    };
    let rest = version.strip_prefix('v')?;
    let staged = |(stage, word): (u64, &str)| Some((stage, rest.split_once(word)?));
    match [(0, "alpha"), (1, "beta")].into_iter().find_map(staged) {
        Some((stage, (major, minor))) => Some([number(major)?, stage, number(minor)?]),
        None => Some([number(rest)?, 2, 0]),
    }
}

/// `newest` and `previous` are the OpenAPI schemas of each version's `spec`.
pub(super) fn check(
    schema: &InstanceSchema,
    newest: &Value,
    previous: &[Value],
    report: &mut Report,
) {
    let versions = &schema.previous_versions;
    for (index, (version, spec)) in versions.iter().zip(previous).enumerate() {
        let path = Path::of(&["spec", "schema", "previousVersions"]).index(index);
        let name = &version.api_version;
        let fault = match rank(name) {
            None => Some("must be a version alone, such as v1 or v1alpha1".to_owned()),
            _ if versions[..index].iter().any(|other| other.api_version == *name) => {
                Some("is listed twice".to_owned())
            }
            own => rank(&schema.api_version).filter(|newest| own >= Some(*newest)).map(|_| {
                format!(
                    "must be older than {}, as apiVersion only moves forward",
                    schema.api_version
                )
            }),
        };
        if let Some(fault) = fault {
            report.add(Cause::Structure, &path.key("apiVersion"), format!("{name:?} {fault}"));
        }
        // Nothing converts, so a write through this version would drop whatever it cannot hold.
        for change in crd::breaking_changes(newest, spec) {
            let message =
                format!("{name} must accept all that {} stores, but {change}", schema.api_version);
            report
                .add(Cause::SimpleSchema, &path.key("spec"), message)
                .suggest("leave spec out, and it is the same as the newest");
        }
    }
}
