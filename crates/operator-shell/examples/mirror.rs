//! A controller that keeps a copy of every ConfigMap labelled `mirror`.

use std::process::ExitCode;

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{WatchStreamExt, reflector::ObjectRef, watcher},
};
use operator_shell::{Next, Operator, Shell};
use reconcile_core::{
    object::Object,
    pace::{Priority, Queue},
};

#[derive(clap::Args)]
struct Flags {
    /// ConfigMaps to copy at once
    #[arg(long, default_value_t = 4)]
    concurrency: usize,
}

fn main() -> ExitCode {
    Operator::new("mirror", env!("CARGO_PKG_VERSION"))
        .about("Copies ConfigMaps")
        .default_value("leader-election-id", "mirror.example.com")
        .ignored_flag("pprof-bind-address", "there is no Go profiler")
        .run(control)
}

async fn control(shell: Shell, flags: Flags) -> Result<(), operator_shell::Error> {
    let synced = shell.readiness_gate("configmaps");
    let queue = Queue::default();
    let worker = shell.worker("configmap", queue.clone()).concurrency(flags.concurrency);

    let shard = shell.shard().clone();
    let watch =
        watcher(Api::<ConfigMap>::all(shell.client()), watcher::Config::default().labels("mirror"));
    tokio::spawn(watch.default_backoff().for_each(move |event| {
        match event {
            Ok(watcher::Event::InitApply(source) | watcher::Event::Apply(source))
                if shard.contains(&Object::new(serde_json::json!(source))) =>
            {
                queue.add(ObjectRef::from_obj(&source), Priority::Fresh);
            }
            Ok(watcher::Event::InitDone) => synced.open(),
            Ok(_) => {}
            Err(error) => tracing::warn!(%error, "cannot watch ConfigMaps"),
        }
        std::future::ready(())
    }));

    worker.run(move |source| copy(shell.client(), source)).await;
    Ok(())
}

async fn copy(client: kube::Client, source: ObjectRef<ConfigMap>) -> kube::Result<Next> {
    let api = Api::<ConfigMap>::namespaced(client, source.namespace.as_deref().unwrap_or_default());
    if let Some(source) = api.get_opt(&source.name).await? {
        let name = format!("{}-copy", source.name_any());
        let copy = serde_json::json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": name},
            "data": source.data,
        });
        api.patch(&name, &PatchParams::apply("mirror").force(), &Patch::Apply(copy)).await?;
    }
    Ok(Next::Done)
}
