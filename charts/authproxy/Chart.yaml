apiVersion: v2
name: authproxy
description: Injects the Cloud SQL Auth Proxy into pods, in place of the Cloud SQL Auth Proxy Operator
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
dependencies:
  - name: library
    version: 0.1.0
