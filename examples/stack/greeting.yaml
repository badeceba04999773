# A Pulumi YAML program that makes a ConfigMap, and the Stack that runs it.
apiVersion: pulumi.com/v1
kind: Program
metadata:
  name: greeting
  namespace: stack-example
program:
  configuration:
    text: {type: String}
  resources:
    greeting:
      type: kubernetes:core/v1:ConfigMap
      properties:
        metadata: {name: greeting, namespace: stack-example}
        data:
          text: ${text}
---
apiVersion: pulumi.com/v1
kind: Stack
metadata:
  name: greeting
  namespace: stack-example
spec:
  stack: dev
  programRef: {name: greeting}
  config:
    text: hello
  # The state lies beside the program, and is lost with the workspace pod.
  # Use Pulumi Cloud or a bucket for anything real.
  backend: file://..
  envSecrets: [pulumi]
  destroyOnFinalize: true
