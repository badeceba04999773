//! What a profile says of its provider beyond the package and credentials, and which changes to
//! that may lead somewhere else. It is stored with each resource: fields may be added, with defaults.

use std::collections::BTreeMap;

use doresource_runner::protocol::{Credentials, Origin, Properties, Setup, secret};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    api::{Profile, RunnerTemplate, ValueFrom},
    reason::{Cause, Reason},
    values::{self, Path, marks},
};

/// Keys that providers add to every resource.
const DEFAULTS: [&str; 3] = ["defaultTags", "defaultLabels", "ignoreTags"];
/// Keys that have no say in where resources are.
const TRANSPORT: [&str; 6] =
    ["maxRetries", "retryMode", "httpProxy", "httpsProxy", "noProxy", "customCaBundle"];
/// Keys that say where resources are, each with the variables that stand for it.
const PLACES: [(&str, &[&str]); 6] = [
    ("region", &["AWS_REGION", "AWS_DEFAULT_REGION", "GOOGLE_REGION"]),
    ("zone", &["GOOGLE_ZONE"]),
    ("location", &[]),
    ("project", &["GOOGLE_PROJECT"]),
    ("subscriptionId", &["ARM_SUBSCRIPTION_ID"]),
    ("tenantId", &["ARM_TENANT_ID"]),
];
const ACCOUNT: &str = "account";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    config: Properties,
    pub config_from: Vec<ValueFrom>,
    /// The values of `config_from`, by their paths.
    pub secrets: Credentials,
    files: BTreeMap<String, String>,
    origin: Origin,
    pub runner: RunnerTemplate,
    /// The account, region and the like, as far as the settings tell.
    place: BTreeMap<String, String>,
}

impl Settings {
    /// `runner` is the profile's template, once admitted. The secrets are yet to be filled in.
    pub fn of(profile: &Profile, runner: RunnerTemplate) -> Result<Self, Cause> {
        let invalid =
            |problem: &str| Reason::InvalidSpec.because(format!("spec.config: {problem}"));
        let config = values::object_of(profile.config.as_ref())
            .ok_or_else(|| invalid("it is not an object"))?;
        marks::check_plain(&config.clone().into(), &Path::default()).map_err(|it| invalid(&it))?;
        if !profile.credential_files.is_empty() && profile.credentials_secret_ref.is_none() {
            return Err(
                Reason::InvalidSpec.because("spec.credentialFiles needs spec.credentialsSecretRef")
            );
        }
        let files = profile.credential_files.iter().map(|it| (it.variable.clone(), it.key.clone()));
        let plugin = profile.plugin.clone().unwrap_or_default();
        Ok(Self {
            config: Properties(config),
            config_from: profile.config_from.clone(),
            files: files.collect(),
            origin: Origin { mirror: plugin.mirror, checksums: plugin.checksums },
            runner,
            ..Self::default()
        })
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Checks that each secret has a place to go, and notes where the whole leads.
    pub fn complete(&mut self) -> Result<(), Cause> {
        self.place = place(&marks::revealed(&self.whole_config()?), &self.runner);
        Ok(())
    }

    fn whole_config(&self) -> Result<Value, Cause> {
        let mut config = Value::Object(self.config.0.clone());
        for (at, ValueFrom { to_path, .. }) in self.config_from.iter().enumerate() {
            let value = secret(json!(self.secrets.0.get(to_path)));
            (to_path.parse::<Path>().and_then(|path| path.set(&mut config, value))).map_err(
                |it| Reason::InvalidSpec.because(format!("spec.configFrom[{at}]: {it}")),
            )?;
        }
        Ok(config)
    }

    /// The values from Secrets, which outputs may echo.
    pub fn secret_texts(&self) -> impl Iterator<Item = String> {
        self.secrets.0.values().filter(|text| !text.is_empty()).cloned()
    }

    pub fn setup(&self) -> Setup {
        // `complete` has shown that the paths lead somewhere.
        let config = self.whole_config().ok().and_then(|it| it.as_object().cloned());
        let config = Properties(config.unwrap_or_else(|| self.config.0.clone()));
        Setup { config, files: self.files.clone(), origin: self.origin.clone() }
    }

    /// The fields in which `self` may lead to another account or region than `recorded`.
    pub fn changes_since(&self, recorded: &Self) -> Vec<String> {
        let (now, then) = (&self.config.0, &recorded.config.0);
        let matters =
            |key: &&String| !DEFAULTS.contains(&key.as_str()) && !TRANSPORT.contains(&key.as_str());
        let keys = now.keys().chain(then.keys().filter(|key| !now.contains_key(*key)));
        let keys = keys.filter(matters).filter(|key| now.get(*key) != then.get(*key));
        let (pod, old) = (&self.runner, &recorded.runner);
        let others = [
            ("configFrom", self.config_from != recorded.config_from),
            ("credentialFiles", self.files != recorded.files),
            ("runner.serviceAccountName", pod.service_account_name != old.service_account_name),
            ("runner.env", pod.env != old.env),
            ("runner.volumes", pod.volumes != old.volumes),
            ("runner.volumeMounts", pod.volume_mounts != old.volume_mounts),
            ("runner.labels", pod.labels != old.labels),
            ("runner.annotations", pod.annotations != old.annotations),
        ];
        let others =
            others.into_iter().filter(|(_, differs)| *differs).map(|(name, _)| name.into());
        let mut changes: Vec<_> = keys.map(|key| format!("config.{key}")).chain(others).collect();
        if changes.is_empty() && self.place != recorded.place {
            changes.push("a value of configFrom".into());
        }
        changes
    }

    /// Which of the account, the region and the like have changed. Naming the one that a resource's
    /// `outputs` show it to be in is no move.
    pub fn moves_since<'a>(&'a self, recorded: &'a Self, outputs: &Value) -> Vec<&'a str> {
        let shown = |key: &str| match key {
            ACCOUNT => outputs["arn"].as_str().and_then(account_in),
            key => outputs[key].as_str(),
        };
        let (now, then) = (&self.place, &recorded.place);
        let keys = now.keys().chain(then.keys().filter(|key| !now.contains_key(*key)));
        let is_move = |key: &&String| {
            let wanted = now.get(*key).map(String::as_str);
            now.get(*key) != then.get(*key) && (wanted.is_none() || wanted != shown(key))
        };
        keys.filter(is_move).map(String::as_str).collect()
    }
}

/// The part of a profile's configuration that a resource's Diff depends on.
pub fn resource_defaults(profile: &Profile) -> Map<String, Value> {
    let mut config = values::object_of(profile.config.as_ref()).unwrap_or_default();
    config.retain(|key, _| DEFAULTS.contains(&key.as_str()) || PLACES.iter().any(|it| it.0 == key));
    config
}

fn account_in(arn: &str) -> Option<&str> {
    arn.strip_prefix("arn:")?.split(':').nth(3).filter(|account| !account.is_empty())
}

fn place(config: &Value, runner: &RunnerTemplate) -> BTreeMap<String, String> {
    let variable =
        |name: &&str| runner.env.iter().find(|it| it.0["name"] == *name).map(|it| &it.0["value"]);
    let mut place = BTreeMap::new();
    for (key, variables) in PLACES {
        let mut given = std::iter::once(&config[key]).chain(variables.iter().filter_map(variable));
        place.extend(given.find_map(Value::as_str).map(|value| (key.to_owned(), value.to_owned())));
    }
    // Roles are assumed one from the other, and the last decides.
    let sources =
        ["assumeRoleWithWebIdentity", "assumeRoleWithWebIdentities", "assumeRole", "assumeRoles"];
    let roles = sources.iter().flat_map(|key| {
        config[key].as_array().map_or(std::slice::from_ref(&config[key]), Vec::as_slice)
    });
    let arns = variable(&"AWS_ROLE_ARN").into_iter().chain(roles.map(|role| &role["roleArn"]));
    let account = arns.filter_map(|arn| account_in(arn.as_str()?)).next_back();
    place.extend(account.map(|account| (ACCOUNT.to_owned(), account.to_owned())));
    place
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(mut spec: Value, secret: &str) -> Settings {
        spec["package"] = "aws".into();
        let profile: Profile = serde_json::from_value(spec).unwrap();
        let mut settings = Settings::of(&profile, profile.runner.clone()).unwrap();
        let paths = profile.config_from.iter().map(|it| (it.to_path.clone(), secret.to_owned()));
        settings.secrets.0.extend(paths);
        settings.complete().unwrap();
        settings
    }

    fn config(config: &Value) -> Settings {
        settings(json!({"config": config}), "")
    }

    fn role(account: &str, name: &str) -> Value {
        json!({"assumeRoles": [{"roleArn": format!("arn:aws:iam::{account}:role/{name}")}]})
    }

    #[test]
    fn another_region_or_account_is_a_move_and_another_role_is_only_a_change() {
        let compare = |then: Value, now: Value| {
            let (then, now) = (config(&then), config(&now));
            let outputs = json!({"region": "west", "arn": "arn:aws:ec2:west:1:vpc/a"});
            json!([now.changes_since(&then), now.moves_since(&then, &outputs)])
        };
        let (west, east) = (json!({"region": "west"}), json!({"region": "east"}));
        assert_eq!(compare(west.clone(), east.clone()), json!([["config.region"], ["region"]]));
        assert_eq!(compare(json!({}), east)[1], json!(["region"]));
        assert_eq!(compare(west.clone(), json!({}))[1], json!(["region"]));
        assert_eq!(compare(json!({}), west), json!([["config.region"], []]));
        assert_eq!(compare(role("1", "a"), role("2", "a"))[1], json!(["account"]));
        assert_eq!(compare(role("1", "a"), role("1", "b")), json!([["config.assumeRoles"], []]));
        assert_eq!(
            compare(json!({}), json!({"defaultTags": [{}], "maxRetries": 2})),
            json!([[], []])
        );
    }

    #[test]
    fn a_secret_may_rotate_unless_it_says_where_resources_are() {
        for (path, changes) in [("secretKey", 0), ("region", 1)] {
            let spec = json!({"configFrom": [{"toPath": path, "secretKeyRef": {"name": "s", "key": "k"}}]});
            let (then, now) = (settings(spec.clone(), "one"), settings(spec, "two"));
            assert_eq!(now.changes_since(&then).len(), changes);
            assert_eq!(now.moves_since(&then, &json!({})).len(), changes);
            assert_eq!(now.setup().config.0[path], secret("two".into()));
        }
    }

    #[test]
    fn credentials_in_another_volume_may_be_for_another_account() {
        let with = |name: &str| {
            let volume = json!({"name": "login", "secret": {"secretName": name}});
            settings(json!({"runner": {"volumes": [volume], "nodeSelector": {"pool": name}}}), "")
        };
        assert_eq!(with("staging").changes_since(&with("production")), ["runner.volumes"]);
    }

    #[test]
    fn a_role_in_a_variable_of_the_runner_counts() {
        let with = |account: &str| {
            let role =
                json!({"name": "AWS_ROLE_ARN", "value": format!("arn:aws:iam::{account}:role/a")});
            settings(json!({"runner": {"env": [role]}}), "")
        };
        assert_eq!(with("2").moves_since(&with("1"), &json!({})), ["account"]);
    }
}
