# A template for two resources, of which the second refers to the first, and one use of it.
apiVersion: do.pulumi.com/v1alpha1
kind: DoCompositeDefinition
metadata:
  name: site
spec:
  resources:
    - name: page
      type: kubernetes:core/v1:ConfigMap
      providerRef: {name: example}
      properties:
        metadata:
          name: ${self.name}-page
          namespace: doresource-example
        data:
          title: ${params.title}
    - name: index
      type: kubernetes:core/v1:ConfigMap
      providerRef: {name: example}
      properties:
        metadata:
          name: ${self.name}-index
          namespace: doresource-example
        data:
          page: ${resources.page.id}
---
apiVersion: do.pulumi.com/v1alpha1
kind: DoComposite
metadata:
  name: shop
spec:
  definition: site
  parameters:
    title: Welcome
