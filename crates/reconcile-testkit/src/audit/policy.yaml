apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted]
rules:
  - level: None
    users: [system:apiserver]
  - level: None
    users: [system:kube-controller-manager]
    verbs: [get, list, watch]
  - level: Metadata
