# A Unique's id is its name, so two clusters give the same ids.
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: a-password-for-the-take-over}
---
apiVersion: do.pulumi.com/v1alpha1
kind: DoResource
metadata: {name: network}
spec:
  type: fixture:index:Unique
  package: fixture@1.0.0
  properties: {name: network, value: first, size: 3, tags: {team: payments}}
---
apiVersion: do.pulumi.com/v1alpha1
kind: DoResource
metadata: {name: database}
spec:
  type: fixture:index:Unique
  package: fixture@1.0.0
  properties: {name: database, value: first}
  references:
    - toPath: tags.network
      from: {name: network, fieldPath: status.outputs.arn}
      template: in-${value}
  valuesFrom:
    - toPath: password
      secretKeyRef: {name: login, key: password}
  writeConnectionSecretToRef: {name: connection}
  connectionDetails:
    - {name: id, fromFieldPath: status.id}
    - {name: owner, value: payments}
---
apiVersion: do.pulumi.com/v1alpha1
kind: DoCompositeDefinition
metadata: {name: site}
spec:
  resources:
    - name: store
      type: fixture:index:Unique
      package: fixture@1.0.0
      properties: {name: "${self.name}-store", value: "${params.value}"}
    - name: app
      type: fixture:index:Unique
      package: fixture@1.0.0
      properties:
        name: ${self.name}-app
        value: ${params.value}
        tags: {store: "at-${resources.store.outputs.arn}"}
---
apiVersion: do.pulumi.com/v1alpha1
kind: DoComposite
metadata: {name: shop}
spec:
  definition: site
  parameters: {value: first}
