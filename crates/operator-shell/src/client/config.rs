//! Finds the cluster. There is no default: a controller started by mistake must not reach `~/.kube/config`.

use std::{env, ffi::OsStr, path::PathBuf};

use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig},
};

use super::proxy;
use crate::{Error, flags::ClientFlags, shard::namespace};

pub(super) async fn load(flags: &ClientFlags) -> Result<Config, Error> {
    let mut config = match flags.kubeconfig.as_deref().filter(|paths| !paths.is_empty()) {
        Some(paths) => from_files(paths).await?,
        None if env::var_os("KUBERNETES_SERVICE_HOST").is_some() => {
            Config::incluster().map_err(|error| Error::Client(error.into()))?
        }
        None => return Err(Error::NoCluster),
    };
    if let Some(name) = flags.pod_namespace.as_deref().filter(|name| !name.is_empty()) {
        config.default_namespace = namespace("pod-namespace", name)?;
    }
    Ok(config)
}

async fn from_files(list: &OsStr) -> Result<Config, Error> {
    // As with kubectl, a list may name files that do not exist, as long as one does.
    let mut paths: Vec<_> = env::split_paths(list).filter(|path| path.exists()).collect();
    if paths.is_empty() {
        paths.push(list.into());
    }
    let mut merged = Kubeconfig::default();
    for path in paths {
        merged = Kubeconfig::read_from(&path)
            .and_then(|next| merged.merge(next))
            .map_err(|error| Error::Kubeconfig { path, source: without_excerpt(&error).into() })?;
    }
    let names_proxy = proxy::is_named_in(&merged);
    let mut config = Config::from_custom_kubeconfig(merged, &KubeConfigOptions::default())
        .await
        .map_err(|error| Error::Kubeconfig { path: PathBuf::from(list), source: error.into() })?;
    if !names_proxy && proxy::is_exempt(&config.cluster_url) {
        config.proxy_url = None;
    }
    Ok(config)
}

/// A YAML error goes on to quote the lines around it, which in a kubeconfig hold credentials.
fn without_excerpt(error: &kube::config::KubeconfigError) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}
