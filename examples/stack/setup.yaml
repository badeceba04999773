# A namespace for the examples, and what their workspace pods need.
apiVersion: v1
kind: Namespace
metadata:
  name: stack-example
---
# The agent in a workspace pod asks the API server who is calling it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stack-example-auth-delegator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects:
  - {kind: ServiceAccount, name: default, namespace: stack-example}
---
# The programs make ConfigMaps, as the pod's service account.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: configmaps
  namespace: stack-example
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: configmaps
  namespace: stack-example
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: configmaps}
subjects:
  - {kind: ServiceAccount, name: default, namespace: stack-example}
---
# A file backend encrypts secrets with a passphrase. Choose your own for anything real.
apiVersion: v1
kind: Secret
metadata:
  name: pulumi
  namespace: stack-example
stringData:
  PULUMI_CONFIG_PASSPHRASE: only-an-example
