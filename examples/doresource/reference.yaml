# The provider generates a name for the first ConfigMap, and the second is told that name.
apiVersion: do.pulumi.com/v1alpha1
kind: DoResource
metadata:
  name: release
spec:
  type: kubernetes:core/v1:ConfigMap
  providerRef: {name: example}
  properties:
    metadata: {namespace: doresource-example}
    data: {version: "1.4"}
---
apiVersion: do.pulumi.com/v1alpha1
kind: DoResource
metadata:
  name: latest
spec:
  type: kubernetes:core/v1:ConfigMap
  providerRef: {name: example}
  properties:
    metadata: {name: latest, namespace: doresource-example}
  references:
    - toPath: data.release
      from: {name: release, fieldPath: status.outputs.metadata.name}
