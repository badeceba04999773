//! Typed APIs: generated kinds, each of whose objects controls a `DoResource` or `DoComposite` of
//! the same name and mirrors its status.

pub mod crd;
mod mirror;
pub mod registry;
pub mod serve;

use std::sync::Arc;

use operator_shell::Scope;
use reconcile_core::{
    driver::{self, Controller, Handle, Next, Reconciler, Target},
    object::{DecodeError, Object},
    watch::{Cache, Change},
};

use self::registry::Source;
use crate::{
    api::{Profile, names, status_of, view},
    changes::{after_start, same_spec_and_annotations, unlike_versions},
    children::{self, edit::Child},
    reason::{Reason, Result, Stop},
    shared::Shared,
};

type Pass = driver::Pass<TypedObjects>;

pub struct TypedObjects(Arc<Shared>);

pub fn controller(shared: &Arc<Shared>, definitions: Handle) -> Controller<TypedObjects> {
    let (caches, shell, apis) = (&shared.caches, shared.shell.clone(), shared.typed.clone());
    shared
        .controller("typed", TypedObjects(Arc::clone(shared)), shared.typed.handle(), Scope::Shard)
        .finalizer(names::CHILDREN_FINALIZER)
        .on_change(&caches.crds, move |crd| registry::follow(&shell, &apis, &definitions, crd))
        .on_change(&caches.providers, after_start(shared, wake_served_by))
        .watches(&caches.resources, after_start(shared, parents))
        .watches(&caches.composites, after_start(shared, parents))
}

fn wake_served_by(shared: &Shared, provider: &Change<'_>) {
    let versions = unlike_versions(provider, same_spec_and_annotations);
    let tokens = versions.iter().flat_map(|it| view::<Profile>(it).typed_resources);
    let sources: Vec<_> = tokens.map(Source::Resource).collect();
    for api in shared.typed.all().iter().filter(|api| sources.contains(&api.data.source)) {
        shared.typed.wake_all(api);
    }
}

fn parents(shared: &Shared, mirror: &Change<'_>) -> Vec<Target> {
    let parent = |mirror: Object| {
        let (kind, key) = children::controller_of(&mirror)?;
        let api = shared.typed.get(&kind.to_string())?;
        api.cache.contains(&key).then(|| api.target(key))
    };
    mirror.versions().filter_map(parent).collect()
}

/// What a typed object wants of its mirror.
pub fn mirror_of(shared: &Shared, source: &Source, object: &Object) -> Result<Child> {
    match source {
        Source::Composite(definition) => mirror::composite(object, definition),
        Source::Resource(token) => {
            let live = children::find(&shared.caches.resources, object, object.name())?;
            mirror::resource(object, token, live.as_ref(), &shared.caches.providers_serving(token))
        }
    }
}

impl TypedObjects {
    /// What the pass's kind stands for, and the cache of its mirrors.
    fn source(&self, pass: &Pass) -> Result<(Source, &Cache)> {
        let source = self.0.typed.of(pass).ok_or(Stop::Superseded)?.data.source.clone();
        let is_resource = matches!(source, Source::Resource(_));
        Ok((source, if is_resource { &self.0.caches.resources } else { &self.0.caches.composites }))
    }
}

impl Reconciler for TypedObjects {
    type Kind = Object;
    type Status = mirror::Status;
    type Reason = Reason;
    type State = ();

    async fn apply(&self, object: Object, pass: &mut Pass) -> Result<Next> {
        if object.is_truncated() {
            return Err(
                Reason::InvalidSpec.stop(format!("{object} is nested too deeply to be read"))
            );
        }
        let (source, mirrors) = self.source(pass)?;
        if let Some(mirror) = mirrors.get(&object.key()) {
            children::reclaim(&self.0, pass, mirrors, &mirror).await?;
        }
        let wanted = mirror_of(&self.0, &source, &object)?;
        pass.status = mirror::status(&object, &children::apply(pass, mirrors, &wanted).await?);
        if pass.status == mirror::Status::default() {
            pass.keep_status();
        }
        Ok(Next::Done)
    }

    async fn clean_up(&self, pass: &mut Pass) -> Result {
        let (_, mirrors) = self.source(pass)?;
        let mirror =
            mirrors.get(&pass.target().key).filter(|it| it.is_controlled_by(pass.object()));
        children::delete_all(&self.0, pass, mirrors, mirror.as_slice()).await
    }

    async fn report(&self, pass: &mut Pass, stop: Option<&Stop>) {
        children::report(pass, stop);
    }

    fn read_status(object: &Object) -> Result<mirror::Status, DecodeError> {
        Ok(status_of(object))
    }
}
