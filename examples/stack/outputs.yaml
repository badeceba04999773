# A Stack that takes its config from a ConfigMap, and writes its outputs to a Secret.
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: stack-example
data:
  domain: example.com
---
apiVersion: pulumi.com/v1
kind: Program
metadata:
  name: address
  namespace: stack-example
program:
  configuration:
    domain: {type: String}
  outputs:
    url: https://shop.${domain}
---
apiVersion: pulumi.com/v1
kind: Stack
metadata:
  name: address
  namespace: stack-example
spec:
  stack: dev
  programRef: {name: address}
  configRef:
    domain: {name: settings, key: domain}
  writeOutputsToSecret: {name: address}
  backend: file://..
  envSecrets: [pulumi]
