//! Pushes an image to a registry.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use docker_credential::{CredentialRetrievalError, DockerCredential};
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};

use super::archive::{Archive, MANIFEST_TYPE};

/// Checks a reference. It must name its registry: a guess would be Docker Hub.
pub fn reference(repository: &str, tag: &str) -> Result<Reference> {
    let host = repository.split('/').next().unwrap_or_default();
    ensure!(
        !repository.contains("://") && (host == "localhost" || host.contains(['.', ':'])),
        "{repository:?} must begin with a registry's host, as in registry.example.com/team",
    );
    let text = format!("{repository}:{tag}");
    text.parse().with_context(|| format!("{text:?} is not a valid image reference"))
}

/// Uses HTTPS, except on loopback, with the credentials of `docker login`.
pub fn push(archive: &Archive, to: &Reference) -> Result<()> {
    let local = is_loopback(to.registry());
    let client = Client::try_from(ClientConfig {
        protocol: if local { ClientProtocol::Http } else { ClientProtocol::Https },
        // Several large registries refuse chunked uploads.
        use_monolithic_push: true,
        connect_timeout: Some(Duration::from_secs(30)),
        read_timeout: Some(Duration::from_mins(10)),
        ..ClientConfig::default()
    })?;
    let credentials = credentials(to.registry())?;
    let upload = async {
        client.auth(to, &credentials, RegistryOperation::Push).await?;
        for (digest, blob) in &archive.blobs {
            // A registry may let us push and not read.
            if !client.blob_exists(to, digest).await.unwrap_or(false) {
                client.push_blob(to, blob.clone(), digest).await?;
            }
        }
        client.push_manifest_raw(to, archive.manifest.clone(), MANIFEST_TYPE.parse()?).await?;
        anyhow::Ok(())
    };
    tokio::runtime::Runtime::new()?.block_on(upload).with_context(|| format!("cannot push {to}"))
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

fn is_loopback(registry: &str) -> bool {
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
