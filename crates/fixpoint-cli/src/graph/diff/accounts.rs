//! The ServiceAccounts that a rehearsal acts as, each looked up once.

use std::collections::HashMap;

use anyhow::Result;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::Client;
use reconcile_core::object::{Key, Objects};

use crate::{
    graph::cluster::Cluster,
    report::{Finding, Report, Severity},
};

/// A client that acts as an account, unless the user may not; or why nothing can act as it.
pub type Actor = Result<Option<Client>, String>;

#[derive(Default)]
pub struct Accounts(HashMap<Key, Actor>);

impl Accounts {
    pub fn actor(&mut self, cluster: &Cluster, account: Key, report: &mut Report) -> Result<Actor> {
        if let Some(known) = self.0.get(&account) {
            return Ok(known.clone());
        }
        let actor = look_up(cluster, &account, report)?;
        Ok(self.0.entry(account).or_insert(actor).clone())
    }
}

fn look_up(cluster: &Cluster, account: &Key, report: &mut Report) -> Result<Actor> {
    let read = |client: &Client| {
        let accounts = Objects::of::<ServiceAccount>(client.clone());
        cluster.wait(async { anyhow::Ok(accounts.get_live(account).await) })
    };
    if matches!(read(cluster.client())?, Ok(None)) {
        return Ok(Err(format!("ServiceAccount {account} does not exist")));
    }
    let namespace = account.namespace().unwrap_or_default();
    let client =
        cluster.client_as(format!("system:serviceaccount:{namespace}:{}", account.name()))?;
    if read(&client)?.is_err_and(|error| error.to_string().contains("cannot impersonate")) {
        let message = format!(
            "the rights of ServiceAccount {account} are not checked, as you may not impersonate it"
        );
        report.add(&Finding::new(Severity::Warning, message));
        return Ok(Ok(None));
    }
    Ok(Ok(Some(client)))
}
