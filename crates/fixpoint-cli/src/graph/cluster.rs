//! The cluster, if the user or the command asks for one.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use graph_compiler::{Catalog, Gvk, KindInfo, Reference};
use graph_instance::KindResolver;
use kube::{Client, Config};
use reconcile_core::object::{Key, Kind, Object, Objects};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::connection::Connection;

const DEADLINE: Duration = Duration::from_mins(1);

#[derive(clap::Args)]
#[group(id = "cluster-flags")]
#[command(next_help_heading = "Cluster (without these, only diff contacts one)")]
pub struct Flags {
    /// Read kinds and existing objects from the current context's cluster
    #[arg(long)]
    cluster: bool,
    #[command(flatten)]
    pub target: Target,
}

#[derive(clap::Args)]
pub struct Target {
    /// The kubeconfig file of the cluster
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context of the cluster
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

pub struct Cluster {
    client: Client,
    url: String,
    config: Config,
    runtime: Runtime,
}

impl Flags {
    pub fn connect(&self) -> Result<Option<Cluster>> {
        let Target { kubeconfig, context } = &self.target;
        (self.cluster || kubeconfig.is_some() || context.is_some())
            .then(|| self.target.connect())
            .transpose()
    }
}

impl Target {
    pub fn connect(&self) -> Result<Cluster> {
        let retries = true;
        let Connection { client, url, config, runtime } =
            Connection::open(self.kubeconfig.as_deref(), self.context.as_deref(), retries)?;
        Ok(Cluster { client, url, config, runtime })
    }
}

impl Cluster {
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// A client that impersonates `user`.
    pub fn client_as(&self, user: String) -> Result<Client> {
        let mut config = self.config.clone();
        (config.auth_info.impersonate, config.auth_info.impersonate_groups) = (Some(user), None);
        Ok(self.block_on(async { Client::try_from(config) })?)
    }

    pub fn namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// Those of `kinds` that the cluster serves.
    pub fn catalog(&self, kinds: &[Gvk]) -> Result<Catalog> {
        self.wait(KindResolver::new(self.client.clone()).catalog(kinds))
    }

    /// The objects that exist; none if their kind is not installed.
    pub fn find(&self, kind: &KindInfo, wanted: &Reference) -> Result<Vec<Value>> {
        let objects = Objects::new(self.client.clone(), kind_of(kind));
        let found = self.wait(async {
            let found = match wanted {
                Reference::Named { namespace, name } => {
                    let key = Key::new(namespace.as_deref(), name);
                    objects.get_live(&key).await.map(Vec::from_iter)
                }
                Reference::Selected { namespace, selector } => {
                    objects.list_live(namespace.as_deref(), &selector.to_string()).await
                }
            };
            found.or_else(|error| if error.is_not_found() { Ok(Vec::new()) } else { Err(error) })
        })?;
        Ok(found.into_iter().map(Object::into_value).collect())
    }

    pub fn wait<T, E: Into<anyhow::Error>>(
        &self,
        request: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        self.block_on(self.in_time(request))
    }

    /// For many requests, each of which is [in time](Self::in_time).
    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    pub async fn in_time<T, E: Into<anyhow::Error>>(
        &self,
        request: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        let answer = tokio::time::timeout(DEADLINE, request).await;
        let answer = answer.with_context(|| format!("no answer in {} seconds", DEADLINE.as_secs()));
        answer
            .and_then(|result| result.map_err(Into::into))
            .with_context(|| format!("cannot read from the cluster at {}", self.url))
    }
}

pub fn kind_of(KindInfo { gvk, plural, namespaced, .. }: &KindInfo) -> Kind {
    Kind::new(&gvk.group, &gvk.version, &gvk.kind, plural, *namespaced)
}
