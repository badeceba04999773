//! One pass over one Site.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use reconcile_core::driver::{Next, Pass, Reconciler, Stop};
use reconcile_core::status::Bounded;

use crate::api::{Site, Status};
use crate::buckets::Buckets;

pub struct Sites(pub Buckets);

impl Reconciler for Sites {
    type Kind = Site;
    type Status = Status;
    type Reason = &'static str;
    type State = ();

    async fn apply(&self, site: Site, pass: &mut Pass<Self>) -> Result<Next, Stop<Self::Reason>> {
        if pass.external(&self.0).refresh().await?.is_none() {
            let secret: Secret = pass.require(&site.spec.token_secret).await?;
            let Some(token) = secret.data.unwrap_or_default().remove("token") else {
                return Err(Stop::Stalled("NoToken", "the Secret has no key `token`".into()));
            };
            let id = site.uid().unwrap_or_default();
            pass.external(&self.0).create(id.clone(), self.0.create(&id, &token.0)).await?;
        }
        for (name, text) in &site.spec.pages {
            let data = Some([("text".to_owned(), text.clone())].into());
            let mut page = ConfigMap { data, ..ConfigMap::default() };
            page.metadata.name = Some(format!("{}-{name}", site.name_any()));
            pass.apply(&page).await?;
        }
        let Bounded { items, total, .. } = Bounded::smallest(site.spec.pages.into_keys(), 10);
        (pass.status.pages, pass.status.page_count) = (items, total);
        // No watch says when a bucket goes.
        Ok(Next::RequeueAfter(Duration::from_mins(10)))
    }

    async fn clean_up(&self, pass: &mut Pass<Self>) -> Result<(), Stop<Self::Reason>> {
        Ok(pass.external(&self.0).delete().await?)
    }
}
