apiVersion: v2
name: graph-instance
description: Reconciles ResourceGraphDefinitions and their instances, in place of kro
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
dependencies:
  - name: library
    version: 0.1.0
