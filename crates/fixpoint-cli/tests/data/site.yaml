apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata:
  name: site
spec:
  schema:
    apiVersion: v1alpha1
    kind: Site
    spec:
      image: string | required=true
      replicas: integer | default=2 minimum=1
      regions: '[]string | default=["eu","us"]'
      published: boolean | default=false
  resources:
    - id: login
      template:
        apiVersion: v1
        kind: Secret
        metadata:
          name: ${schema.metadata.name}
        stringData:
          user: admin
    - id: service
      template:
        apiVersion: v1
        kind: Service
        metadata:
          name: ${schema.metadata.name}
        spec:
          ports:
            - port: 80
    - id: settings
      forEach:
        - region: ${schema.spec.regions}
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: ${service.metadata.name}-${region}
        data:
          image: ${schema.spec.image}
          replicas: ${string(schema.spec.replicas)}
    - id: domain
      includeWhen:
        - ${schema.spec.published}
      externalRef:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: domain
    - id: record
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: ${schema.metadata.name}-record
        data:
          host: ${domain.data.suffix}
          address: ${service.spec.clusterIP}
          secret: ${login.metadata.name}
---
apiVersion: kro.run/v1alpha1
kind: Site
metadata:
  name: shop
spec:
  image: nginx
