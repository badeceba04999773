# Pulumi's Kubernetes provider stands in for a cloud, so that the examples need no account.
apiVersion: do.pulumi.com/v1alpha1
kind: DoProvider
metadata:
  name: example
spec:
  package: kubernetes@4.24.0
  # A Secret in the controller's namespace. The quick start creates it.
  credentialsSecretRef: {name: example-credentials}
  credentialKeys: [KUBECONFIG_CONTENT]
---
# The rest is the provider's identity, which may manage the ConfigMaps of one namespace.
apiVersion: v1
kind: Namespace
metadata:
  name: doresource-example
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: provider
  namespace: doresource-example
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: provider-token
  namespace: doresource-example
  annotations:
    kubernetes.io/service-account.name: provider
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: configmaps
  namespace: doresource-example
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: configmaps
  namespace: doresource-example
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: configmaps}
subjects:
  - {kind: ServiceAccount, name: provider, namespace: doresource-example}
