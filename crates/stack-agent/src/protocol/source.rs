use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{ProjectInfo, Secret};

/// Where a project comes from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Source {
    /// One commit of a repository.
    Git(GitSource),
    /// A `tar.gz` with a digest, as Flux serves.
    Artifact(Artifact),
    /// The whole text of a `Pulumi.yaml`, in YAML or JSON.
    Program(String),
    /// A folder that the agent can see, used in place.
    Local(PathBuf),
    /// No program: enough to destroy or refresh. Nothing is installed.
    Project(ProjectInfo),
}

/// One commit of a repository.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GitSource {
    /// The repository.
    pub remote: GitRemote,
    /// A full commit hash. A branch or tag is resolved once, when fetching.
    pub revision: String,
    /// The project's folder within the repository.
    pub dir: String,
    /// Fetch no history and no tags.
    pub shallow: bool,
    /// The limit on its history and files together. By default 2 GiB; negative means none.
    pub max_bytes: Option<i64>,
}

/// A repository, and how to be let in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GitRemote {
    /// `https://`, `http://`, `ssh://` or `user@host:path`.
    pub url: String,
    /// Credentials, unless the repository is public.
    pub auth: Option<GitAuth>,
}

/// Credentials for a repository.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum GitAuth {
    /// A private key. The user is `git`, unless the URL names one.
    Ssh {
        /// The key, in PEM.
        private_key: Secret,
        /// Its passphrase.
        password: Option<Secret>,
        /// The host keys to trust. By default, those in the files that `SSH_KNOWN_HOSTS` lists,
        /// else in `ssh`'s usual files. An unknown host is always refused.
        known_hosts: Option<String>,
    },
    /// An access token, sent as the password of user `git`.
    Token(Secret),
    /// A GitHub App, whose key is exchanged for an access token.
    GitHubApp {
        /// The app's id.
        app_id: String,
        /// The id of its installation.
        installation_id: String,
        /// Its RSA key, in PEM.
        private_key: Secret,
        /// The API's root. By default, that of github.com.
        api_url: Option<String>,
    },
    /// HTTP basic authentication.
    Basic {
        /// The user's name.
        username: String,
        /// The password.
        password: Secret,
    },
}

/// A `tar.gz` to download, verify and unpack. Links in it are skipped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Artifact {
    /// Where it is served.
    pub url: String,
    /// `ALGORITHM:HEX` with `sha256`, `sha384`, `sha512` or `blake3`. Bare hex means `sha256`.
    pub digest: String,
    /// The project's folder within the archive.
    pub dir: String,
    /// The limit on its size, packed or unpacked. By default 100 MiB; negative means none.
    pub max_bytes: Option<i64>,
}
