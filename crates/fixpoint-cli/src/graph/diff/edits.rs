//! The definitions and instances that the files would change, as they would then be.

use anyhow::Result;
use graph_instance::preview::Installed;
use reconcile_core::object::{GroupKind, Key, Kind, Object, Objects};
use serde_json::{Value, json};

use crate::{
    graph::{
        admission,
        cluster::{Cluster, kind_of},
        definition::Definition,
        library::Library,
    },
    input::Document,
    report::{Finding, Report},
};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// All that changes for one kind.
pub struct Edit<'a> {
    /// Unless only instances are edited.
    pub definition: Option<&'a Definition>,
    pub before: Option<Installed>,
    pub after: Installed,
    pub kind: Kind,
    /// Each as it would be.
    pub instances: Vec<Object>,
    /// The CRD afterwards.
    crd: Value,
}

/// `namespace` is that of an instance which names none.
pub fn gather<'a>(
    library: &'a Library,
    cluster: &Cluster,
    namespace: &str,
    report: &mut Report,
) -> Result<Vec<Edit<'a>>> {
    let mut edits = Vec::new();
    for definition in library.chosen() {
        edits.push(Edit::of_definition(cluster, definition)?);
    }
    for document in &library.others {
        let wanted = GroupKind::new(&document.gvk.group, &document.gvk.kind);
        if edits.iter().all(|edit| edit.kind.group_kind() != wanted) {
            let Some(kind) = cluster.wait(Kind::discover(cluster.client(), &wanted, None))? else {
                let fault = Finding::error(format!("the cluster has no kind {}", document.gvk));
                report.add(&fault.at(document.kind_location()));
                continue;
            };
            edits.extend(
                cluster
                    .wait(Installed::of_kind(cluster.client(), &kind))?
                    .and_then(Edit::of_instances),
            );
        }
        match edits.iter_mut().find(|edit| edit.kind.group_kind() == wanted) {
            Some(edit) => edit.add(cluster, document, namespace, report)?,
            None => report.add(&Finding::note(format!(
                "passing over {} {:?}, which is no instance of a definition",
                document.gvk,
                document.name()
            ))),
        }
    }
    if edits.is_empty() && report.errors() == 0 {
        report.add(&Finding::error("the files hold no definition and no instance"));
    }
    Ok(edits)
}

impl<'a> Edit<'a> {
    fn of_definition(cluster: &Cluster, definition: &'a Definition) -> Result<Self> {
        let edited =
            json!({"metadata": definition.document.value["metadata"], "spec": definition.spec});
        let mut before =
            cluster.wait(Installed::named(cluster.client(), definition.document.name()))?;
        if before.is_none() {
            // A deleted definition leaves its instances to the next of its name.
            before = Some(
                cluster.wait(Installed::around(cluster.client(), Object::new(edited.clone())))?,
            );
        }
        let live =
            before.as_ref().map(|it| cluster.wait(it.instances(cluster.client()))).transpose()?;
        let with_new_defaults = |live: Object| {
            let mut instance = Value::clone(&live);
            instance["apiVersion"] = definition.kind.gvk.api_version().into();
            admission::apply_defaults(&mut instance, definition.schema());
            Object::new(instance)
        };
        Ok(Self {
            definition: Some(definition),
            after: Installed::after(before.as_ref(), &edited),
            before,
            kind: kind_of(&definition.kind),
            instances: live.into_iter().flatten().map(with_new_defaults).collect(),
            crd: definition.crd.clone(),
        })
    }

    fn of_instances(installed: Installed) -> Option<Self> {
        let (kind, crd) = (installed.kind()?, Value::clone(installed.crd.as_ref()?));
        Some(Self {
            definition: None,
            before: Some(installed.clone()),
            after: installed,
            kind,
            instances: Vec::new(),
            crd,
        })
    }

    fn add(
        &mut self,
        cluster: &Cluster,
        document: &Document,
        namespace: &str,
        report: &mut Report,
    ) -> Result<()> {
        let schema = admission::schema_of(&self.crd, &document.gvk.version);
        if schema.is_null() {
            let fault = Finding::error(format!("kind {} is not served", document.gvk));
            report.add(&fault.at(document.kind_location()));
            return Ok(());
        }
        let namespace = document.value["metadata"]["namespace"].as_str().unwrap_or(namespace);
        let key = Key::new(Some(namespace).filter(|_| self.kind.is_namespaced()), document.name());
        let stored =
            self.before.as_ref().and_then(Installed::kind).filter(|_| key.is_addressable());
        let read = |kind| cluster.wait(Objects::new(cluster.client().clone(), kind).get_live(&key));
        let live = stored.map(read).transpose()?.flatten();

        let (_, faults) = admission::admit(&document.value, schema);
        for fault in &faults {
            report.add(&fault.finding(document));
        }
        if faults.iter().any(admission::Fault::is_error) {
            return Ok(());
        }
        let mut instance = applied(live.as_ref(), &document.value, &key);
        instance["apiVersion"] = self.kind.api_version().into();
        admission::apply_defaults(&mut instance, schema);
        if let Some(live) = live.as_ref().filter(|live| live["spec"] != instance["spec"]) {
            instance["metadata"]["generation"] = json!(live.generation().map(|it| it + 1));
        }
        self.instances.retain(|other| other.key() != key);
        self.instances.push(Object::new(instance));
        Ok(())
    }
}

/// The instance after `kubectl apply`. If that has never written it, the file's spec is all of it.
fn applied(live: Option<&Object>, file: &Value, key: &Key) -> Value {
    let blank = || {
        let metadata = json!({"name": key.name(), "namespace": key.namespace(), "generation": 1, "labels": {}, "annotations": {}});
        json!({"kind": file["kind"], "metadata": metadata})
    };
    let mut instance = live.map_or_else(blank, |live| Value::clone(live));
    let last = live.and_then(|live| serde_json::from_str(live.annotation(LAST_APPLIED)?).ok());
    let last: Value = last.unwrap_or_else(|| json!({"spec": instance["spec"]}));
    merge(&mut instance["spec"], &last["spec"], &file["spec"]);
    for section in ["labels", "annotations"] {
        merge(
            &mut instance["metadata"][section],
            &last["metadata"][section],
            &file["metadata"][section],
        );
    }
    instance
}

/// Sets what `file` has, and removes what only `last` had.
fn merge(live: &mut Value, last: &Value, file: &Value) {
    match (live, file) {
        (Value::Object(fields), Value::Object(_) | Value::Null) => {
            fields.retain(|key, _| last[key].is_null() || !file[key].is_null());
            for (key, value) in
                file.as_object().into_iter().flatten().filter(|(_, it)| !it.is_null())
            {
                merge(fields.entry(key).or_insert(Value::Null), &last[key], value);
            }
        }
        (live, _) => live.clone_from(file),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_apply_keeps_what_others_set_and_drops_what_the_last_one_did() {
        let last = json!({"spec": {"kept": 1, "dropped": 1}}).to_string();
        let live = json!({"metadata": {"annotations": {LAST_APPLIED: last}}, "spec": {"kept": 1, "dropped": 1, "theirs": 1}});
        let after =
            applied(Some(&Object::new(live)), &json!({"spec": {"kept": 2}}), &Key::new(None, "a"));
        assert_eq!(after["spec"], json!({"kept": 2, "theirs": 1}));
    }
}
