apiVersion: v2
name: doresource
description: Manages any Pulumi resource as a Kubernetes object, in place of doplane
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
dependencies:
  - name: library
    version: 0.1.0
