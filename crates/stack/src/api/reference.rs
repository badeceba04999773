//! Values that a Stack gives in place, or points to.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A value given in place, or held in a Secret.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Ref {
    /// `Literal` or `Secret`. `Env` and `FS` are refused.
    #[serde(rename = "type")]
    pub kind: String,
    /// The value, for type `Literal`.
    pub literal: Option<Literal>,
    /// Where the value is, for type `Secret`.
    pub secret: Option<SecretRef>,
    /// Refused: the controller's environment is not for Stacks to read.
    env: Option<Named>,
    /// Refused: the controller's files are not for Stacks to read.
    filesystem: Option<FileRef>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Literal {
    /// The value.
    pub value: String,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct SecretRef {
    /// The Secret's name.
    pub name: String,
    /// The key within it.
    pub key: String,
    /// If set, it must be the Stack's own namespace.
    #[serde(default)]
    pub namespace: String,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct FileRef {
    /// A path.
    path: String,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Named {
    /// The name.
    pub name: String,
}

/// One key of a ConfigMap.
#[derive(Clone, Deserialize, JsonSchema)]
pub struct ConfigMapRef {
    /// The ConfigMap's name.
    pub name: String,
    /// The key within it.
    pub key: String,
    /// Read the value as JSON instead of as a string.
    #[serde(default)]
    pub json: bool,
}

/// One key of a Secret or ConfigMap in the same namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct KeySelector {
    /// The object's name.
    #[serde(default)]
    pub name: String,
    /// The key within it.
    pub key: String,
    /// Go on without the value if it is missing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
}

impl KeySelector {
    pub fn new(name: &str, key: &str) -> Self {
        Self { name: name.to_owned(), key: key.to_owned(), optional: false }
    }
}

/// Git credentials. The first that is set, in the order `sshAuth`, `accessToken`, `githubApp`,
/// `basicAuth`, is used. Each must be of type `Secret`.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GitAuth {
    /// An SSH key.
    pub ssh_auth: Option<SshAuth>,
    /// A token, sent as the password of user `git`.
    pub access_token: Option<Ref>,
    /// A GitHub App installation.
    pub github_app: Option<GitHubApp<Ref>>,
    /// A user name and password.
    pub basic_auth: Option<BasicAuth>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SshAuth {
    /// The private key.
    pub ssh_private_key: Ref,
    /// The key's passphrase.
    pub password: Option<Ref>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GitHubApp<R> {
    /// The app's id.
    #[serde(rename = "appID")]
    pub app_id: R,
    /// The id of its installation on the repository's owner.
    #[serde(rename = "installationID")]
    pub installation_id: R,
    /// The app's RSA key, in PEM.
    #[serde(rename = "privateKey")]
    pub private_key: R,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BasicAuth {
    /// The user name.
    pub user_name: Ref,
    /// The password.
    pub password: Ref,
}
