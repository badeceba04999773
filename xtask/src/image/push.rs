//! Pushes images and other artifacts to a registry.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use docker_credential::{CredentialRetrievalError, DockerCredential};
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use tokio::runtime::Runtime;

use super::archive::{Archive, MANIFEST_TYPE};

/// Checks a reference. It must name its registry: a guess would be Docker Hub.
pub fn reference(repository: &str, tag: &str) -> Result<Reference> {
    let host = repository.split('/').next().unwrap_or_default();
    ensure!(
        !repository.contains("://") && (host == "localhost" || host.contains(['.', ':'])),
        "{repository:?} must begin with a registry's host, as in registry.example.com/team",
    );
    url::Url::parse(&format!("https://{host}"))
        .with_context(|| format!("{host:?} is not a valid host"))?;
    let text = format!("{repository}:{tag}");
    text.parse().with_context(|| format!("{text:?} is not a valid image reference"))
}

/// Pushes `archive`, in place of whatever has that tag.
pub fn push(archive: &Archive, to: &Reference) -> Result<()> {
    let registry = Registry::of(to)?;
    registry.upload(archive, to)?;
    registry.tag(archive, to)
}

/// A client that uses HTTPS, except on loopback, with the credentials of `docker login`.
pub struct Registry {
    client: Client,
    credentials: RegistryAuth,
    runtime: Runtime,
}

impl Registry {
    pub fn of(reference: &Reference) -> Result<Self> {
        let local = is_loopback(reference.registry());
        let client = Client::try_from(ClientConfig {
            protocol: if local { ClientProtocol::Http } else { ClientProtocol::Https },
            // Several large registries refuse chunked uploads.
            use_monolithic_push: true,
            connect_timeout: Some(Duration::from_secs(30)),
            read_timeout: Some(Duration::from_mins(10)),
            ..ClientConfig::default()
        })?;
        Ok(Self {
            client,
            credentials: credentials(reference.registry())?,
            runtime: Runtime::new()?,
        })
    }

    /// The digest that a tag has now. `None` only if the registry says that there is no such tag.
    pub fn digest(&self, of: &Reference) -> Result<Option<String>> {
        match self.runtime.block_on(self.client.fetch_manifest_digest(of, &self.credentials)) {
            Ok(digest) => Ok(Some(digest)),
            Err(error) if is_absence(&error) => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot tell whether {of} exists")),
        }
    }

    /// Sends all that the manifest refers to. No tag changes.
    pub fn upload(&self, archive: &Archive, to: &Reference) -> Result<()> {
        let (client, children) = (&self.client, archive.children()?);
        let (manifests, blobs): (Vec<_>, Vec<_>) =
            archive.blobs.iter().partition(|(digest, _)| children.contains(digest));
        let upload = async {
            client.auth(to, &self.credentials, RegistryOperation::Push).await?;
            for (digest, blob) in blobs {
                // A registry may let us push and not read.
                if !client.blob_exists(to, digest).await.unwrap_or(false) {
                    client.push_blob(to, blob.clone(), digest).await?;
                }
            }
            for (digest, manifest) in manifests {
                let to = to.clone_with_digest(digest.clone());
                client.push_manifest_raw(&to, manifest.clone(), MANIFEST_TYPE.parse()?).await?;
            }
            anyhow::Ok(())
        };
        self.runtime.block_on(upload).with_context(|| format!("cannot push {to}"))
    }

    /// Sends the manifest of what was [uploaded](Self::upload), under the tag.
    pub fn tag(&self, archive: &Archive, to: &Reference) -> Result<()> {
        let media_type = archive.media_type()?.parse()?;
        let put = self.client.push_manifest_raw(to, archive.manifest.clone(), media_type);
        self.runtime.block_on(put).map(drop).with_context(|| format!("cannot push {to}"))
    }
}

fn is_absence(error: &OciDistributionError) -> bool {
    use OciErrorCode::{ManifestUnknown, NameUnknown, NotFound};
    match error {
        OciDistributionError::RegistryError { envelope, .. } => envelope
            .errors
            .first()
            .is_some_and(|error| matches!(error.code, ManifestUnknown | NameUnknown | NotFound)),
        OciDistributionError::ServerError { code, .. } => *code == 404,
        _ => false,
    }
}

fn credentials(registry: &str) -> Result<RegistryAuth> {
    use CredentialRetrievalError as Error;
    let server = if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry };
    match docker_credential::get_credential(server) {
        Ok(DockerCredential::UsernamePassword(user, password)) => {
            Ok(RegistryAuth::Basic(user, password))
        }
        Ok(DockerCredential::IdentityToken(_)) => {
            bail!(
                "the login for {registry} is an identity token; log in with a password or access token"
            )
        }
        Err(Error::ConfigNotFound | Error::ConfigReadError | Error::NoCredentialConfigured) => {
            Ok(RegistryAuth::Anonymous)
        }
        // Also how a credential store says that it has no entry.
        Err(Error::HelperFailure { helper, .. }) => {
            eprintln!("{helper} gave no login for {registry}; pushing without one");
            Ok(RegistryAuth::Anonymous)
        }
        Err(error) => Err(error).with_context(|| format!("cannot read the login for {registry}")),
    }
}

pub fn is_loopback(registry: &str) -> bool {
    let host = registry.split(':').next().unwrap_or_default();
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_goes_without_tls() {
        for registry in ["localhost", "localhost:5000", "127.0.0.1:5000"] {
            assert!(is_loopback(registry), "{registry}");
        }
        for registry in ["localhost.example.com", "127.0.0.1.example.com", "10.0.0.1:5000"] {
            assert!(!is_loopback(registry), "{registry}");
        }
    }

    #[test]
    fn a_reference_names_its_registry() {
        assert_eq!(reference("localhost:5000/a/b", "1").unwrap().registry(), "localhost:5000");
        for (repository, tag) in
            [("team/x", "1"), ("https://example.com/x", "1"), ("example.com/x", "a b")]
        {
            assert!(reference(repository, tag).is_err(), "{repository}:{tag}");
        }
    }
}
