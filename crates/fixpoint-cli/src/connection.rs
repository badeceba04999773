//! Finds a cluster as kubectl does.

use std::{fmt::Display, path::Path};

use anyhow::{Context, Result, anyhow};
use http::{HeaderValue, header::USER_AGENT};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use tokio::runtime::Runtime;

pub struct Connection {
    pub client: Client,
    pub url: String,
    pub config: Config,
    /// The one that `client` works in.
    pub runtime: Runtime,
}

impl Connection {
    /// With `retries`, the client itself repeats requests that are refused for now.
    pub fn open(kubeconfig: Option<&Path>, context: Option<&str>, retries: bool) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let config = runtime.block_on(config(kubeconfig, context));
        let mut config = config.context("cannot use the kubeconfig")?;
        config.default_retry = retries;
        let agent = HeaderValue::from_static(concat!("fixpoint/", env!("CARGO_PKG_VERSION")));
        config.headers.push((USER_AGENT, agent));
        let url = config.cluster_url.to_string();
        let client = runtime.block_on(async { Client::try_from(config.clone()) });
        let client = client.with_context(|| format!("cannot connect to {url}"))?;
        Ok(Self { client, url, config, runtime })
    }
}

async fn config(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Config> {
    let options =
        KubeConfigOptions { context: context.map(String::from), ..KubeConfigOptions::default() };
    match (kubeconfig, context) {
        (Some(path), _) => {
            let file = Kubeconfig::read_from(path).map_err(first_line)?;
            Config::from_custom_kubeconfig(file, &options).await.map_err(first_line)
        }
        (None, Some(_)) => Config::from_kubeconfig(&options).await.map_err(first_line),
        (None, None) => Config::infer().await.map_err(first_line),
    }
}

/// A YAML error goes on to quote the lines around it, which in a kubeconfig hold credentials.
fn first_line(error: impl Display) -> anyhow::Error {
    anyhow!("{}", error.to_string().lines().next().unwrap_or_default())
}
