# A Stack that changes nothing until someone has approved its plan.
apiVersion: pulumi.com/v1
kind: Program
metadata:
  name: reviewed
  namespace: stack-example
program:
  resources:
    reviewed:
      type: kubernetes:core/v1:ConfigMap
      properties:
        metadata: {name: reviewed, namespace: stack-example}
        data: {state: approved}
---
apiVersion: pulumi.com/v1
kind: Stack
metadata:
  name: reviewed
  namespace: stack-example
spec:
  stack: dev
  programRef: {name: reviewed}
  requireApproval: true
  backend: file://..
  envSecrets: [pulumi]
