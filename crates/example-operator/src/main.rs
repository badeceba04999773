//! `site-controller`: a small, complete operator. `docs/tutorial.md` walks through it.

mod api;
mod buckets;
mod site;

use std::process::ExitCode;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::CustomResourceExt;
use operator_shell::{Operator, Shell};
use reconcile_core::driver::BoxError;

use crate::{api::Site, buckets::Buckets, site::Sites};

fn main() -> ExitCode {
    Operator::new("site", env!("CARGO_PKG_VERSION")).crds(|| vec![Site::crd()]).run(control)
}

async fn control(shell: Shell, buckets: Buckets) -> Result<(), BoxError> {
    let sites = shell.controller("site", Sites(buckets)).field_manager("example.com/site");
    sites.owns::<ConfigMap>().finalizer("example.com/bucket").run().await
}
