#!/bin/sh
# Stores a kubeconfig for the service account of provider.yaml where its DoProvider looks for it.
# Set API_SERVER if the provider does not run in a pod of this cluster.
set -eu

kubectl -n doresource-example wait secret/provider-token --for=jsonpath='{.data.token}' >/dev/null
kubeconfig=$(kubectl -n doresource-example get secret provider-token --output go-template="
apiVersion: v1
kind: Config
current-context: example
contexts:
  - name: example
    context: {cluster: example, user: provider}
clusters:
  - name: example
    cluster:
      server: ${API_SERVER:-https://kubernetes.default.svc}
      certificate-authority-data: {{index .data \"ca.crt\"}}
users:
  - name: provider
    user:
      token: {{.data.token | base64decode}}
")
printf '%s\n' "$kubeconfig" |
  kubectl -n doresource create secret generic example-credentials --from-file KUBECONFIG_CONTENT=/dev/stdin \
    --dry-run=client --output yaml |
  kubectl apply --server-side -f -
