apiVersion: v2
name: stack
description: Runs Pulumi stacks, in place of the Pulumi Kubernetes Operator
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
dependencies:
  - name: library
    version: 0.1.0
