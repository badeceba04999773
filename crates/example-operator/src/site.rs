//! One pass over one Site.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use operator_shell::{Laws, Next};
use reconcile_core::apply::{Applier, Outcome, Receipts};
use reconcile_core::external::{self, AnnotationLedger};
use reconcile_core::object::{Key, Object, Objects};
use reconcile_core::prune::{ApplySet, Desired};
use reconcile_core::status::{Bounded, Conditions, Truth};
use reconcile_core::{finalize, pace::LoopGuard, watch::Cache};
use serde_json::json;

use crate::api::{Site, Spec, Status};
use crate::buckets::Buckets;

pub const MANAGER: &str = "example.com/site";
const FINALIZER: &str = "example.com/bucket";

type Ledger = AnnotationLedger<String, String>;

pub struct Sites {
    pub cache: Cache,
    pub pages: Cache,
    pub secrets: Objects,
    pub applier: Applier,
    pub guard: LoopGuard,
    pub laws: Laws,
    pub buckets: Buckets,
}

impl Sites {
    pub async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next> {
        let Some(site) = self.cache.get(&key) else { return Ok(Next::Done) };
        let mut status = serde_json::from_value(site["status"].clone()).unwrap_or_default();
        let result = self.converge(&site, &mut status).await;
        let mut conditions = Conditions::of(&site);
        match &result {
            Ok(Next::Done) => return result,
            Ok(_) => conditions.set("Ready", Truth::True, "Published", ""),
            Err(error) => conditions.set("Ready", Truth::False, "Failed", &format!("{error:#}")),
        }
        status.conditions = conditions.into_vec();
        self.laws.report(&self.cache.objects(), &site, json!(status)).await?;
        result
    }

    async fn converge(&self, site: &Object, status: &mut Status) -> Result<Next> {
        let Some(site) = finalize::add(&self.cache.objects(), site, FINALIZER).await? else {
            return self.tear_down(site).await;
        };
        let spec = site.to_typed::<Site>()?.spec;
        let mut ledger = Ledger::load(&self.cache.objects(), &site)?;
        let kept = self.keep_bucket(&site, &spec, &mut ledger).await;
        ledger.text().clone_into(&mut status.external);
        kept?;
        self.publish(&site, spec, status).await?;
        Ok(Next::RequeueAfter(Duration::from_mins(10)))
    }

    async fn keep_bucket(&self, site: &Object, spec: &Spec, ledger: &mut Ledger) -> Result<()> {
        external::recover(ledger, &self.buckets).await?;
        if !external::refresh(ledger, &self.buckets).await? {
            let secret = self.secrets.get(&site.sibling(&spec.token_secret)).await?;
            let token = secret.and_then(|secret| secret.secret_entry("token"));
            let token = token.context("spec.tokenSecret must name a Secret with a token")?;
            let create = async { self.buckets.create(site.uid(), &token) };
            external::create(ledger, site.uid().to_owned(), create).await?;
        }
        Ok(())
    }

    async fn tear_down(&self, site: &Object) -> Result<Next> {
        let sites = self.cache.objects();
        let Some(site) = finalize::confirm(&sites, site).await? else { return Ok(Next::Done) };
        if site.has_finalizer(FINALIZER) && !finalize::orphans_dependents(&sites, &site).await? {
            let mut ledger = Ledger::load(&sites, &site)?;
            external::recover(&mut ledger, &self.buckets).await?;
            external::tear_down(&mut ledger, &self.buckets).await?;
        }
        finalize::remove(&sites, &site, FINALIZER).await?;
        Ok(Next::Done)
    }

    async fn publish(&self, site: &Object, spec: Spec, status: &mut Status) -> Result<()> {
        let (set, pages) = (ApplySet::of(site, MANAGER), self.pages.objects());
        let known = Receipts::parse(&status.receipts);
        let (mut receipts, mut wanted) = (Receipts::default(), Vec::new());
        for (page, text) in &spec.pages {
            let name = format!("{}-{page}", site.name());
            let manifest = json!({"metadata": {"name": name}, "data": {"text": text}});
            let apply = self.applier.apply(&pages, manifest).controlled_by(site).member_of(&set);
            let applied = apply.unless(&known).guarded_by(&self.guard).send().await?;
            self.laws.applied(&applied);
            if let Some(fight) = applied.fight {
                bail!("{fight}");
            }
            ensure!(applied.outcome != Outcome::Terminating, "ConfigMap {name} is being deleted");
            receipts.extend(applied.receipt);
            wanted.extend(applied.object);
        }
        for stale in set.unwanted(self.pages.indexed(set.id()), &Desired::complete(&wanted)) {
            let live = self.cache.objects().get_live(&site.key()).await?;
            ensure!(live.is_some_and(|live| live["spec"] == site["spec"]), "the Site has changed");
            self.laws.pruned(set.remove(&pages, &stale).await?);
        }
        let Bounded { items, total, .. } = Bounded::smallest(spec.pages.into_keys(), 10);
        (status.pages, status.page_count, status.receipts) = (items, total, receipts.to_string());
        Ok(())
    }
}
