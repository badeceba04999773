//! Objects that another object controls: a composite's resources and a typed object's mirror.
//!
//! A parent owns only the spec fields that it renders. They belong to our own kinds, whose defaults
//! we know, so they can be compared directly; and they are replaced whole, so that properties which
//! doplane or a person wrote do not linger.

use reconcile_core::{
    finalize,
    object::{GroupKind, Key, Object},
    status::{Conditions, Truth},
    watch::Cache,
};
use serde_json::{Map, Value, json};

use crate::{
    api::names,
    composite,
    context::{Context, confirm_deletion, holds},
    fault::{Fault, Reason, compact},
    resource::{Ledger, annotations},
    values::go_json,
};

/// In [`names::FORWARDED`]: the revision under which the approval was passed on.
const REVISION: &str = "revision";
const LIFECYCLE: [&str; 3] = [names::PAUSED, names::POLL_INTERVAL, names::RECONCILE_REQUESTED_AT];

/// What a parent wants of one child.
#[derive(Debug, Default, PartialEq)]
pub struct Child {
    pub name: String,
    pub labels: Map<String, Value>,
    /// The fields that the parent owns. `null` removes one.
    pub spec: Map<String, Value>,
    pub external_name: Option<String>,
    /// The revision that a composite has rendered it from.
    pub revision: Option<String>,
}

/// An object's controller, as the server has it.
pub enum Parent {
    /// It has none of our kinds.
    None,
    Present(Object),
    Gone,
}

/// How [`names::CHILD_OF`] and stored state name a parent.
pub fn title(parent: &Object) -> String {
    format!("{}/{}", parent["kind"].as_str().unwrap_or_default(), parent.name())
}

/// Makes `parent` the controller of an object that has none.
pub async fn rejoin(cache: &Cache, child: &Object, parent: &Object) -> Result<(), Fault> {
    let mut edited = (**child).clone();
    let owners = child.owners().cloned().chain([parent.controller_reference()]);
    edited["metadata"]["ownerReferences"] = owners.collect();
    cache.objects().replace(&edited).await?;
    Ok(())
}

/// The reason and message with which a child has turned down its present spec.
pub fn failure(child: &Object) -> Option<(String, String)> {
    let synced = child.condition("Synced");
    let is_current = synced["observedGeneration"].as_i64() == child.generation();
    let (reason, message) = (synced["reason"].as_str()?, synced["message"].as_str()?);
    (synced["status"] == "False" && is_current)
        .then(|| (reason.to_owned(), compact(&format!("{child}: {message}"))))
}

/// Fails unless the server has this very version of the parent.
pub async fn require_current(cache: &Cache, parent: &Object) -> Result<(), Fault> {
    match cache.objects().get_live(&parent.key()).await? {
        Some(live) if live.resource_version() == parent.resource_version() => Ok(()),
        _ => Err(Reason::Conflict.because(format!("{parent} has just changed"))),
    }
}

/// Adds the finalizer that keeps a parent until its children are gone.
pub async fn hold(cache: &Cache, parent: &Object) -> Result<Object, Fault> {
    match finalize::add(&cache.objects(), parent, names::CHILDREN_FINALIZER).await? {
        Some(held) if held.generation() == parent.generation() => Ok(held),
        _ => Err(Reason::Conflict.because(format!("{parent} has just changed"))),
    }
}

impl Context {
    /// The child if it exists. One that the parent does not control is never adopted.
    pub fn child_of(cache: &Cache, parent: &Object, name: &str) -> Result<Option<Object>, Fault> {
        match cache.get(&parent.sibling(name)) {
            Some(other) if !other.is_controlled_by(parent) => Err(Reason::ApplyFailed
                .because(format!(
                    "{other} exists, and is not controlled by {parent}. To hand it over, leave it no other controller, and set its annotation {} to {}",
                    names::CHILD_OF,
                    title(parent)
                ))),
            ours => Ok(ours),
        }
    }

    /// Takes back a child that has lost its owner reference, as in a restore. Its stored state must
    /// show that it was this parent's, or an annotation must ask for it.
    pub async fn reclaim(
        &self,
        (parents, parent): (&Cache, &Object),
        cache: &Cache,
        child: &Object,
    ) -> Result<(), Fault> {
        if child.controller().is_some() || child.is_terminating() {
            return Ok(());
        }
        let title = title(parent);
        let is_ours = child.annotation(names::CHILD_OF) == Some(&title)
            || (cache.kind() == self.watches.resources.kind()
                && Ledger::load(&self.store, child).await?.parent() == Some(&title));
        if is_ours {
            // The reference may have just been removed by `--cascade=orphan`.
            require_current(parents, parent).await?;
            rejoin(cache, child, parent).await?;
            self.events.note(parent, "Rejoined", &format!("took back {child}")).await;
        }
        Ok(())
    }

    pub async fn parent_of(&self, child: &Object) -> Result<Parent, Fault> {
        let Some(owner) = child.controller() else { return Ok(Parent::None) };
        let (kind, key) = locate(child, owner);
        let composites = &self.watches.composites;
        let objects = match self.typed.get(&kind) {
            Some(served) => served.cache.objects(),
            None if kind == composites.kind().group_kind() => composites.objects(),
            None => return Ok(Parent::None),
        };
        let live = objects.get_live(&key).await?.filter(|live| child.is_controlled_by(live));
        Ok(live.map_or(Parent::Gone, Parent::Present))
    }

    /// Deletes the children of a parent that is being deleted, and lets it go once they have.
    /// Returns the conditions to show meanwhile.
    pub async fn tear_down_parent(
        &self,
        (parents, parent): (&Cache, &Object),
        cache: &Cache,
        children: &[Object],
    ) -> Result<Option<Conditions>, Fault> {
        if !parent.has_finalizer(names::CHILDREN_FINALIZER) {
            return Ok(None);
        }
        confirm_deletion(parents, parent).await?;
        // Under `--cascade=orphan`, or with an owner that a restore has replaced, the children are
        // the garbage collector's.
        if children.is_empty()
            || parent.has_finalizer("orphan")
            || matches!(self.parent_of(parent).await?, Parent::Gone)
        {
            finalize::remove(&parents.objects(), parent, names::CHILDREN_FINALIZER).await?;
            return Ok(None);
        }
        for child in children {
            // A pause must reach it first, and so must the end of one.
            let told = edited(child, parent, &Child::default());
            let child = if told == **child {
                child.clone()
            } else {
                cache.objects().replace(&told).await?
            };
            if !child.is_terminating() {
                cache.objects().delete(&child).await?;
            }
        }
        let names: Vec<_> = children.iter().map(Object::name).collect();
        let waiting = compact(&format!("deletion waits for {}", names.join(", ")));
        let mut conditions = Conditions::of(parent);
        conditions.set("Ready", Truth::False, "Deleting", &waiting);
        if let Some((reason, message)) = children.iter().find_map(failure) {
            conditions.set("Synced", Truth::False, &reason, &message);
        }
        Ok(Some(conditions))
    }

    /// Brings a child in line, with no request if it already is.
    pub async fn apply_child(
        &self,
        cache: &Cache,
        parent: &Object,
        child: &Child,
    ) -> Result<Object, Fault> {
        let kind = cache.kind();
        let live = Self::child_of(cache, parent, &child.name)?;
        let blank = || {
            let metadata = json!({"namespace": parent.namespace(), "name": child.name, "ownerReferences": [parent.controller_reference()]});
            Object::new(
                json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata}),
            )
        };
        let wanted = edited(&live.clone().unwrap_or_else(blank), parent, child);
        if let Some(live) = live.as_ref().filter(|live| live.is_terminating() || ***live == wanted)
        {
            // A terminating child must still hear that it is no longer paused.
            if !live.is_terminating()
                || live["metadata"]["annotations"] == wanted["metadata"]["annotations"]
            {
                return Ok(live.clone());
            }
        }
        let subject = format!("{} {}", kind.name(), Key::of(&wanted));
        let content = json!([wanted["spec"], wanted["metadata"]["annotations"][names::FORWARDED]]);
        let write = async {
            match live {
                Some(_) => cache.objects().replace(&wanted).await,
                None => cache.objects().create(&wanted).await,
            }
        };
        let written =
            self.guard.attempt(&subject, content.to_string(), Vec::new, write).await.map_err(
                |fight| {
                    self.shell.laws(crate::composite::CONTROLLER).slowed(&fight);
                    Reason::ApplyFailed.because(fight)
                },
            )?;
        written.map_err(|error| Fault::from(error).during(Reason::ApplyFailed))
    }
}

/// The kind and key that one of a child's owner references names.
pub fn locate(child: &Object, owner: &Value) -> (GroupKind, Key) {
    let [api_version, kind, name] =
        ["apiVersion", "kind", "name"].map(|field| owner[field].as_str().unwrap_or_default());
    (GroupKind::new(api_version.split('/').next().unwrap_or_default(), kind), child.sibling(name))
}

/// `live` with the parent's wishes worked in.
fn edited(live: &Object, parent: &Object, child: &Child) -> Value {
    let mut edited = (**live).clone();
    // As Go writes them, 1.0 and 1 are alike.
    let differs = |(field, value): &(&String, &Value)| {
        go_json::to_string(&live["spec"][field]) != go_json::to_string(value)
    };
    let changes: Vec<_> =
        child.spec.iter().filter(differs).filter(|_| !live.is_terminating()).collect();
    let generation =
        live.generation().map_or(1, |generation| generation + i64::from(!changes.is_empty()));
    for (field, value) in changes {
        put(&mut edited["spec"], field, value.clone());
    }
    for (key, value) in &child.labels {
        put(&mut edited["metadata"]["labels"], key, value.clone());
    }
    for (key, value) in forwarded(live, parent, generation, child.revision.as_deref()) {
        put(&mut edited["metadata"]["annotations"], &key, value);
    }
    // It is passed on when it changes. Otherwise the annotation is the child's to keep current.
    if let Some(name) = child.external_name.as_deref()
        && ![names::EXTERNAL_NAME, names::FORWARDED_NAME]
            .iter()
            .any(|it| live.annotation(it) == Some(name))
    {
        for key in [names::EXTERNAL_NAME, names::FORWARDED_NAME] {
            put(&mut edited["metadata"]["annotations"], key, name.into());
        }
    }
    // A name that led nowhere is taken back. One that stands for the child's resource stays.
    if let Some(name) = live.annotation(names::FORWARDED_NAME)
        && child.external_name.is_none()
        && !parent.is_terminating()
        && live.annotation(names::EXTERNAL_NAME) == Some(name)
        && live["status"]["id"] != name
        && failure(live).is_some()
    {
        for key in [names::EXTERNAL_NAME, names::FORWARDED_NAME] {
            put(&mut edited["metadata"]["annotations"], key, Value::Null);
        }
    }
    // A composite has no stored state that could show whose it is. On a resource, it shows that
    // the typed object has had our finalizer.
    if parent["kind"] != "DoComposite" && parent.has_finalizer(names::CHILDREN_FINALIZER) {
        put(&mut edited["metadata"]["annotations"], names::CHILD_OF, title(parent).into());
    }
    edited
}

/// The annotations to set or, if `null`, remove. Each is passed on once, when the parent's
/// changes, so one that was set on the child directly stands.
fn forwarded(
    live: &Object,
    parent: &Object,
    generation: i64,
    revision: Option<&str>,
) -> Map<String, Value> {
    let last: Value = live
        .annotation(names::FORWARDED)
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default();
    // One that names a revision is for the composite itself.
    let is_for_children =
        |text: &&str| parent["kind"] != "DoComposite" || !composite::names_revision(parent, text);
    let (mut now, mut changes) = (Map::new(), Map::new());
    for key in LIFECYCLE {
        let value = parent.annotation(key);
        now.extend(value.map(|value| (key.to_owned(), value.into())));
        if value != last[key].as_str() {
            changes.insert(key.to_owned(), value.into());
        }
    }
    let key = names::APPROVE_REPLACEMENT;
    let (approval, passed) =
        (annotations::approval(parent).filter(is_for_children), last[key].as_str());
    if let Some(passed) = passed.filter(|it| parent.annotation(key) == Some(*it)) {
        // It stays on record once it is withdrawn, so that it is never passed on again.
        now.insert(key.into(), passed.into());
        now.extend(last.get(REVISION).map(|it| (REVISION.to_owned(), it.clone())));
        let is_over = revision.is_some_and(|revision| {
            last[REVISION].as_str().is_some_and(|then| then != revision)
                || (parent["status"]["revision"] == revision && holds(parent, "Ready"))
        });
        let stands = live
            .annotation(key)
            .and_then(|it| it.split_once('.'))
            .is_some_and(|(_, it)| it == passed);
        if stands && (is_over || approval.is_none()) {
            changes.insert(key.into(), Value::Null);
        }
    } else if let Some(approval) = approval {
        now.insert(key.into(), approval.into());
        now.extend(revision.map(|it| (REVISION.to_owned(), it.into())));
        // An approval names a generation, and the child counts its own.
        changes.insert(key.into(), format!("{generation}.{approval}").into());
    } else if passed.is_some() {
        changes.insert(key.into(), Value::Null);
    }
    if !changes.is_empty() {
        changes.insert(
            names::FORWARDED.into(),
            (!now.is_empty()).then(|| Value::Object(now).to_string()).into(),
        );
    }
    changes
}

fn put(map: &mut Value, key: &str, value: Value) {
    match map {
        Value::Object(fields) if value.is_null() => _ = fields.remove(key),
        _ if value.is_null() => {}
        _ => map[key] = value,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(generation: i64, annotations: &Value, spec: &Value) -> Object {
        let metadata = json!({"generation": generation, "annotations": annotations});
        Object::new(json!({"metadata": metadata, "spec": spec, "status": {"id": "new"}}))
    }

    fn child(spec: &Value) -> Child {
        Child {
            spec: spec.as_object().unwrap().clone(),
            external_name: Some("old".into()),
            ..Child::default()
        }
    }

    #[test]
    fn only_rendered_fields_are_owned() {
        let annotations = json!({names::EXTERNAL_NAME: "new", names::FORWARDED_NAME: "old", names::PAUSED: "true"});
        let live = object(
            1,
            &annotations,
            &json!({"protect": false, "package": "p", "properties": {"a": 1, "b": 2}}),
        );
        let parent = object(1, &json!({}), &Value::Null);
        assert_eq!(
            edited(&live, &parent, &child(&json!({"properties": {"a": 1.0, "b": 2}}))),
            *live
        );
        let changed =
            edited(&live, &parent, &child(&json!({"package": null, "properties": {"a": null}})));
        assert_eq!(changed["spec"], json!({"protect": false, "properties": {"a": null}}));
        assert_eq!(changed["metadata"]["annotations"], annotations);
    }

    #[test]
    fn a_corrected_external_name_reaches_a_child_that_has_a_resource() {
        let annotations = json!({names::EXTERNAL_NAME: "made", names::FORWARDED_NAME: "typo"});
        let (live, parent) =
            (object(1, &annotations, &json!({})), object(1, &json!({}), &Value::Null));
        let told = edited(&live, &parent, &child(&json!({})));
        assert_eq!(told["metadata"]["annotations"][names::EXTERNAL_NAME], "old");
    }

    #[test]
    fn an_approval_is_translated_once_and_a_pause_comes_and_goes() {
        let parent = object(
            2,
            &json!({names::APPROVE_REPLACEMENT: "2", names::PAUSED: "true"}),
            &Value::Null,
        );
        let wanted = Child { external_name: None, ..child(&json!({"package": "q"})) };
        let first = edited(&object(6, &json!({}), &json!({})), &parent, &wanted);
        let annotations = &first["metadata"]["annotations"];
        assert_eq!(
            [&annotations[names::APPROVE_REPLACEMENT], &annotations[names::PAUSED]],
            ["7.2", "true"]
        );

        let later = object(8, annotations, &first["spec"]);
        assert_eq!(edited(&later, &parent, &wanted), *later);
        assert_eq!(
            edited(&later, &object(3, &json!({}), &Value::Null), &wanted)["metadata"]["annotations"],
            json!({})
        );
    }

    #[test]
    fn a_composites_approval_ends_with_its_change_and_is_not_passed_on_again() {
        let composite = |generation: i64, ready: &str| {
            let metadata =
                json!({"generation": generation, "annotations": {names::APPROVE_REPLACEMENT: "2"}});
            let ready = json!({"type": "Ready", "status": ready, "observedGeneration": generation});
            let status = json!({"revision": "v1", "conditions": [ready]});
            Object::new(json!({"kind": "DoComposite", "metadata": metadata, "status": status}))
        };
        let tell = |live: &Object, parent: &Object, revision: &str| {
            let child = Child { revision: Some(revision.into()), ..Child::default() };
            Object::new(edited(live, parent, &child))
        };
        let busy = composite(2, "False");
        let armed = tell(&object(1, &json!({}), &json!({})), &busy, "v1");
        assert_eq!(tell(&armed, &busy, "v1").annotation(names::APPROVE_REPLACEMENT), Some("1.2"));
        let (ready, restored) = (composite(2, "True"), composite(1, "False"));
        for (parent, revision) in [(&ready, "v1"), (&busy, "v2"), (&restored, "v1")] {
            let later = tell(&tell(&armed, parent, revision), &busy, "v1");
            assert_eq!(later.annotation(names::APPROVE_REPLACEMENT), None);
        }
    }

    #[test]
    fn a_removed_external_name_is_taken_back_unless_it_stands_for_the_resource() {
        let left = |name: &str| {
            let annotations = json!({names::EXTERNAL_NAME: name, names::FORWARDED_NAME: name});
            let mut live = object(1, &annotations, &json!({})).into_value();
            live["status"]["conditions"] = json!([
                {"type": "Synced", "status": "False", "reason": "r", "message": "m", "observedGeneration": 1},
            ]);
            let parent = object(1, &json!({}), &Value::Null);
            edited(&Object::new(live), &parent, &Child::default())["metadata"]["annotations"]
                .clone()
        };
        assert_eq!(left("typo"), json!({}));
        assert_eq!(left("new")[names::EXTERNAL_NAME], "new");
    }
}
