//! Exchanges a GitHub App's key for an access token.

use std::time::Duration;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use serde_json::json;

use crate::protocol::{Failure, Reason, Secret};

const API: &str = "https://api.github.com";

#[derive(Deserialize)]
struct Grant {
    token: Secret,
}

pub(super) async fn access_token(
    app: &str,
    installation: &str,
    key: &Secret,
    api: Option<&str>,
) -> Result<Secret, Failure> {
    let refused = |message: &str| Failure::new(Reason::SourceAuthFailed, message);
    let unreachable = |error: reqwest::Error| {
        let message = format!("cannot get a GitHub App token: {}", crate::chain(&error));
        Failure::new(Reason::SourceUnavailable, message)
    };
    let installation: u64 = (installation.trim().parse())
        .map_err(|_| refused("the GitHub App's installation id is not a number"))?;
    let assertion = assertion(app.trim(), key)
        .ok_or_else(|| refused("the GitHub App's private key is not an RSA key in PEM"))?;
    let api = api.unwrap_or(API).trim_end_matches('/');
    let client = reqwest::Client::builder().user_agent("fixpoint").timeout(Duration::from_secs(30));
    let request = (client.build().map_err(unreachable)?)
        .post(format!("{api}/app/installations/{installation}/access_tokens"))
        .header(http::header::ACCEPT, "application/vnd.github+json")
        .bearer_auth(assertion);
    let response = request.send().await.map_err(unreachable)?;
    if let status @ (401 | 403 | 404) = response.status().as_u16() {
        return Err(refused(&format!("GitHub refused the App's credentials with status {status}")));
    }
    let response = response.error_for_status().map_err(unreachable)?;
    Ok(response.json::<Grant>().await.map_err(unreachable)?.token)
}

/// A JSON web token, backdated by a minute for clocks that differ.
fn assertion(app: &str, key: &Secret) -> Option<String> {
    let key = match PrivateKeyDer::from_pem_slice(key.expose().as_bytes()).ok()? {
        PrivateKeyDer::Pkcs1(der) => RsaKeyPair::from_der(der.secret_pkcs1_der()).ok()?,
        other => RsaKeyPair::from_pkcs8(other.secret_der()).ok()?,
    };
    let issued = jiff::Timestamp::now().as_second() - 60;
    let parts = [
        json!({"alg": "RS256", "typ": "JWT"}),
        json!({"iss": app, "iat": issued, "exp": issued + 600}),
    ];
    let signed = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature).ok()?;
    Some(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))
}
