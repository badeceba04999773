//! The CRD: the derived schema, adjusted so that objects stored under the Cloud SQL Auth Proxy
//! Operator's schema read back unchanged. A changed default would bump `generation`, which rolls workloads.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceConversion, CustomResourceDefinition, JSON, JSONSchemaProps,
    JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use kube::CustomResourceExt;

use super::AuthProxyWorkload;

/// Every default in the schema, by the end of its path.
const DEFAULTS: [(&str, &str); 8] = [
    (".authProxyContainer.rolloutStrategy", "Workload"),
    (".authProxyContainer.refreshStrategy", "background"),
    (".container.ports.protocol", "TCP"),
    (".grpc.service", ""),
    (".configMapKeyRef.name", ""),
    (".secretKeyRef.name", ""),
    (".configMapRef.name", ""),
    (".secretRef.name", ""),
];

/// Fields that hold a Kubernetes type, whose own reference describes what is inside.
const KUBERNETES_TYPES: [&str; 5] =
    [".container", ".resources", ".securityContext", ".selector", ".conditions"];

/// The CRD of AuthProxyWorkload.
pub fn crd() -> CustomResourceDefinition {
    let mut crd = AuthProxyWorkload::crd();
    // Stated, so that applying this over a definition that names a conversion webhook turns that off.
    crd.spec.conversion = Some(CustomResourceConversion { strategy: "None".into(), webhook: None });
    for version in &mut crd.spec.versions {
        if let Some(root) =
            version.schema.as_mut().and_then(|schema| schema.open_api_v3_schema.as_mut())
        {
            root.required = None;
            adjust(root, "", true);
        }
    }
    crd
}

fn adjust(schema: &mut JSONSchemaProps, path: &str, described: bool) {
    // Without `nullable` the server drops a null, as it always has for this kind.
    schema.nullable = None;
    if let Some(values) = &mut schema.enum_ {
        values.retain(|value| !value.0.is_null());
    }
    if schema.format.as_deref() == Some("uint32") {
        schema.format = Some("int64".into());
    }
    schema.default = DEFAULTS
        .iter()
        .find(|(end, _)| path.ends_with(end))
        .map(|(_, value)| JSON((*value).into()));
    if let (true, Some(required)) = (path.ends_with("Ref"), &mut schema.required) {
        required.retain(|field| field != "name");
    }
    if schema.required.as_ref().is_some_and(Vec::is_empty) {
        schema.required = None;
    }
    if !described {
        schema.description = None;
    }

    let described = described && !KUBERNETES_TYPES.iter().any(|end| path.ends_with(end));
    for (name, field) in schema.properties.iter_mut().flatten() {
        adjust(field, &format!("{path}.{name}"), described);
    }
    if let Some(JSONSchemaPropsOrArray::Schema(items)) = &mut schema.items {
        adjust(items, path, described);
    }
    if let Some(JSONSchemaPropsOrBool::Schema(values)) = &mut schema.additional_properties {
        adjust(values, path, described);
    }
}
