//! The few fields that are read of pods and their owners, borrowed from their JSON.
//!
//! An owner of a custom kind may use these names for anything. So a field that is missing or has another type reads as
//! empty, and spoils no other.

use std::collections::BTreeMap;

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{
        IgnoredAny, IntoDeserializer, Visitor,
        value::{BorrowedStrDeserializer, MapDeserializer, SeqDeserializer},
    },
};
use serde_json::{Result, Value};

/// Labels, annotations or quantities. Entries that are not text are left out.
pub(crate) type Texts<'a> = BTreeMap<&'a str, &'a str>;

/// Any object, or the template of one.
#[derive(Default, Deserialize)]
pub(crate) struct Any<'a> {
    #[serde(borrow)]
    pub metadata: Metadata<'a>,
}

#[derive(Default, Deserialize)]
pub(crate) struct Metadata<'a> {
    pub name: &'a str,
    pub labels: Texts<'a>,
    pub annotations: Texts<'a>,
}

/// A pod, or the template of one.
#[derive(Default, Deserialize)]
pub(crate) struct Pod<'a> {
    #[serde(borrow)]
    pub metadata: Metadata<'a>,
    pub spec: PodSpec<'a>,
    pub status: PodStatus<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PodSpec<'a> {
    pub init_containers: Vec<Container<'a>>,
    pub containers: Vec<Container<'a>>,
    pub volumes: Vec<Volume<'a>>,
    pub resources: Resources<'a>,
    pub security_context: SecurityContext,
    pub restart_policy: &'a str,
    pub priority_class_name: &'a str,
    pub active_deadline_seconds: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Container<'a> {
    pub name: &'a str,
    pub image: &'a str,
    pub args: Vec<&'a str>,
    pub env: Vec<Variable<'a>>,
    ports: Vec<Port>,
    pub volume_mounts: Vec<VolumeMount<'a>>,
    pub resources: Resources<'a>,
    pub restart_policy: &'a str,
}

#[derive(Deserialize)]
pub(crate) struct Variable<'a> {
    pub name: &'a str,
    pub value: &'a str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Port {
    container_port: Option<i64>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct VolumeMount<'a> {
    pub name: &'a str,
    pub mount_path: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sub_path: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sub_path_expr: Option<&'a str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Volume<'a> {
    pub name: &'a str,
    pub empty_dir: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
pub(crate) struct Resources<'a> {
    #[serde(borrow)]
    pub requests: Texts<'a>,
    pub limits: Texts<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SecurityContext {
    pub run_as_user: Option<i64>,
    pub run_as_non_root: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PodStatus<'a> {
    pub phase: &'a str,
    pub start_time: &'a str,
    init_container_statuses: Vec<ContainerStatus<'a>>,
    container_statuses: Vec<ContainerStatus<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ContainerStatus<'a> {
    pub name: &'a str,
    #[serde(rename = "containerID")]
    pub container_id: Option<&'a str>,
    pub started: bool,
    pub state: ContainerState<'a>,
    pub last_state: ContainerState<'a>,
}

#[derive(Deserialize)]
pub(crate) struct ContainerState<'a> {
    #[serde(borrow)]
    pub waiting: Option<StateDetails<'a>>,
    pub terminated: Option<StateDetails<'a>>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StateDetails<'a> {
    pub reason: &'a str,
    pub message: &'a str,
    pub exit_code: Option<i64>,
}

/// An owner of pods, of any kind.
#[derive(Default, Deserialize)]
pub(crate) struct Workload<'a> {
    #[serde(borrow)]
    pub spec: WorkloadSpec<'a>,
    pub status: WorkloadStatus<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WorkloadSpec<'a> {
    pub replicas: i64,
    pub paused: bool,
    pub suspend: bool,
    pub managed_by: Option<&'a str>,
    pub pod_management_policy: &'a str,
    pub strategy: Strategy<'a>,
    pub update_strategy: Strategy<'a>,
    pub job_template: Any<'a>,
    pub volume_claim_templates: Vec<Any<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Strategy<'a> {
    pub r#type: &'a str,
    pub rolling_update: RollingUpdate,
}

#[derive(Default, Deserialize)]
pub(crate) struct RollingUpdate {
    pub partition: i64,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WorkloadStatus<'a> {
    pub desired_number_scheduled: i64,
    pub succeeded: i64,
    pub failed: i64,
    /// A CronJob's Jobs.
    pub active: Vec<IgnoredAny>,
    #[serde(borrow)]
    pub conditions: Vec<Condition<'a>>,
}

#[derive(Deserialize)]
pub(crate) struct Condition<'a> {
    pub status: &'a str,
}

impl<'a> PodSpec<'a> {
    pub fn all_containers(&self) -> impl Iterator<Item = &Container<'a>> {
        self.init_containers.iter().chain(&self.containers)
    }

    /// The ports of the containers whose names `is_proxy` does not know.
    pub fn own_ports(&self, is_proxy: impl Fn(&str) -> bool) -> Vec<i32> {
        self.all_containers().filter(|it| !is_proxy(it.name)).flat_map(Container::ports).collect()
    }
}

impl Container<'_> {
    pub fn ports(&self) -> impl Iterator<Item = i32> {
        self.ports.iter().filter_map(|port| port.container_port?.try_into().ok())
    }
}

impl<'a> PodStatus<'a> {
    pub fn all_containers(&self) -> impl Iterator<Item = &ContainerStatus<'a>> {
        self.init_container_statuses.iter().chain(&self.container_statuses)
    }
}

/// Reads a view. It visits only the fields that the view names.
pub(crate) fn read<'a, T: Deserialize<'a> + Default>(value: &'a Value) -> T {
    T::deserialize(Lenient(value)).unwrap_or_default()
}

pub(crate) fn annotations(object: &Value) -> Texts<'_> {
    read::<Any<'_>>(object).metadata.annotations
}

struct Lenient<'a>(&'a Value);

impl<'de> Deserializer<'de> for Lenient<'de> {
    type Error = serde_json::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.0.deserialize_any(visitor)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_bool(self.0.as_bool().unwrap_or_default())
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_i64(self.0.as_i64().unwrap_or_default())
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_borrowed_str(self.0.as_str().unwrap_or_default())
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_seq(SeqDeserializer::new(self.0.as_array().into_iter().flatten().map(Self)))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let texts = self.0.as_object().into_iter().flatten().filter(|(_, value)| value.is_string());
        let texts = texts.map(|(key, value)| (BorrowedStrDeserializer::new(key), value));
        visitor.visit_map(MapDeserializer::new(texts))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_seq(SeqDeserializer::new(fields.iter().map(|field| Self(&self.0[field]))))
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 u8 u16 u32 u64 f32 f64 char string bytes byte_buf unit unit_struct
        newtype_struct tuple tuple_struct enum identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, serde_json::Error> for Lenient<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_of_another_type_spoils_no_other() {
        let spec = serde_json::json!({
            "replicas": "3", "paused": true, "strategy": "canary", "volumeClaimTemplates": {},
            "updateStrategy": {"type": "OnDelete", "rollingUpdate": 1},
            "jobTemplate": {"metadata": {"name": 1, "labels": {"a": "b", "c": 1}}},
        });
        let spec: WorkloadSpec<'_> = read(&spec);
        assert_eq!((spec.replicas, spec.paused), (0, true));
        assert_eq!((spec.strategy.r#type, spec.update_strategy.r#type), ("", "OnDelete"));
        assert_eq!(spec.job_template.metadata.labels, [("a", "b")].into());
    }
}
