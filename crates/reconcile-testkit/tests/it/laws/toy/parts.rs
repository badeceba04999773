//! A Widget's ConfigMaps. Each has one key, which is the widget's paint.

use aws_lc_rs::digest::{SHA256, digest};
use kube::api::{DeleteParams, DynamicObject, ListParams, PostParams};
use kube::core::{ApiResource, GroupVersionKind};
use kube::{Resource, ResourceExt};
use serde_json::json;

use super::{Flaw, GROUP, Result, Toy, names, patch};

const LABEL: &str = "widget";
/// The UID of the widget that made a part. An earlier one marks a part as restored or orphaned.
const MADE_FOR: &str = "made-for";
const INVENTORY: &str = "parts";

impl Toy {
    pub(super) async fn keep_parts(&self, widget: &DynamicObject, password: &str) -> Result {
        let listed = &widget.data["spec"]["parts"];
        if listed.is_null() && !self.has(Flaw::TakesATypoForNoParts) {
            return Err("spec.parts is missing".into());
        }
        let mut wanted = names(listed);
        if self.has(Flaw::LeavesARecordOfEachEdit) {
            wanted.extend((0..widget.metadata.generation.unwrap()).map(|n| format!("record-{n}")));
        }
        let inventory = widget.annotations().get(INVENTORY).cloned().unwrap_or_default();
        for part in self.labelled(widget).await? {
            let name = part.name_any();
            let is_listed = names(&widget.data["status"]["parts"]).contains(&name);
            let is_ours = match self.flaw {
                Some(Flaw::PrunesByLabel) => true,
                Some(Flaw::PrunesByName | Flaw::AdoptsByLabel) => is_listed,
                Some(Flaw::PrunesByAnAnnotation) => inventory.contains(&name),
                _ => is_owned(&part, widget),
            };
            if is_ours && !wanted.contains(&name) {
                self.parts.delete(&name, &DeleteParams::default()).await?;
            } else if !is_owned(&part, widget) && self.has(Flaw::AdoptsByLabel) {
                patch(&self.parts, &part, json!({"ownerReferences": [reference(widget)]})).await?;
            }
        }
        for name in &wanted {
            let kept = self.keep_part(widget, name, password).await;
            if !self.has(Flaw::IgnoresARefusedPart) {
                kept?;
            }
        }
        let wanted = Vec::from_iter(wanted).join(",");
        if self.has(Flaw::PrunesByAnAnnotation) && inventory != wanted {
            patch(&self.widgets, widget, json!({"annotations": {INVENTORY: wanted}})).await?;
        }
        Ok(())
    }

    async fn keep_part(&self, widget: &DynamicObject, name: &str, password: &str) -> Result {
        let mut part: DynamicObject = serde_json::from_value(json!({
            "apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {
                "name": name, "labels": {LABEL: widget.name_any()},
                "annotations": {MADE_FOR: widget.uid()}, "ownerReferences": [reference(widget)],
            },
            "data": {widget.data["spec"]["paint"].as_str().unwrap_or_default(): ""},
        }))?;
        if self.has(Flaw::AnnotatesWithAHash) {
            let hash = hex::encode(digest(&SHA256, password.as_bytes()));
            part.annotations_mut().insert("checksum".to_owned(), hash);
        }
        let Some(live) = self.parts.get_opt(name).await? else {
            self.parts.create(&PostParams::default(), &part).await?;
            return Ok(());
        };
        if live.metadata.deletion_timestamp.is_some() && !self.has(Flaw::CountsATerminatingPart) {
            return Err(format!("{name} is being deleted").into());
        }
        if !is_owned(&live, widget) {
            let is_labelled = live.labels().get(LABEL) == widget.metadata.name.as_ref();
            let is_free = live.owner_references().is_empty();
            let is_earlier = live
                .annotations()
                .get(MADE_FOR)
                .is_some_and(|uid| Some(uid) != widget.metadata.uid.as_ref());
            match self.flaw {
                Some(Flaw::IsReadyBesideANamesake | Flaw::DisownsRestoredParts) => return Ok(()),
                Some(Flaw::OverwritesANamesake) => part.metadata.owner_references = None,
                Some(Flaw::TakesFromAnotherController) if !is_free => {}
                Some(Flaw::TakesLabelsForProof) if is_labelled && is_free => {}
                Some(Flaw::KeepsRestoredFields) => {
                    let kept = live.data["data"].as_object().unwrap().keys().next().unwrap();
                    self.memory.lock().insert(kept.clone());
                }
                _ if is_labelled && is_free && is_earlier => {}
                _ => return Err(format!("{name} is someone else's").into()),
            }
        }
        if self.has(Flaw::KeepsRestoredFields) {
            for key in &*self.memory.lock() {
                part.data["data"][key] = "".into();
            }
        }
        if live.data != part.data || live.owner_references() != part.owner_references() {
            part.metadata.resource_version = live.resource_version();
            part.metadata.finalizers = live.metadata.finalizers;
            self.parts.replace(name, &PostParams::default(), &part).await?;
        }
        Ok(())
    }

    /// The garbage collector would do this, but may not know the kind for another 30 seconds.
    pub(super) async fn delete_parts(&self, widget: &DynamicObject) -> Result {
        for part in self.labelled(widget).await? {
            if is_owned(&part, widget) || self.has(Flaw::TearsDownByLabel) {
                self.parts.delete(&part.name_any(), &DeleteParams::default()).await?;
            }
        }
        Ok(())
    }

    async fn labelled(&self, widget: &DynamicObject) -> Result<Vec<DynamicObject>> {
        let labelled = ListParams::default().labels(&format!("{LABEL}={}", widget.name_any()));
        Ok(self.parts.list(&labelled).await?.items)
    }
}

fn is_owned(part: &DynamicObject, widget: &DynamicObject) -> bool {
    part.owner_references().iter().any(|owner| Some(&owner.uid) == widget.metadata.uid.as_ref())
}

fn reference(widget: &DynamicObject) -> serde_json::Value {
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, "v1", "Widget"));
    json!(widget.controller_owner_ref(&kind))
}
