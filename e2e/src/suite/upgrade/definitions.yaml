# Every release in e2e/releases must accept these.
apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata:
  name: e2e-shop
spec:
  schema:
    group: e2e.fixpoint.dev
    apiVersion: v1alpha1
    kind: Shop
    spec:
      image: string | required=true
      banner: boolean | default=true
    status:
      address: ${service.spec.clusterIP}
  resources:
    - id: deployment
      readyWhen:
        - ${deployment.status.availableReplicas == 1}
      template:
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: ${schema.metadata.name}
        spec:
          selector:
            matchLabels: {app: shop}
          template:
            metadata:
              labels: {app: shop}
            spec:
              containers:
                - name: web
                  image: ${schema.spec.image}
    - id: service
      template:
        apiVersion: v1
        kind: Service
        metadata:
          name: ${deployment.metadata.name}
        spec:
          selector: {app: shop}
          ports: [{port: 80}]
    - id: banner
      includeWhen:
        - ${schema.spec.banner}
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: banner
        data:
          text: Welcome
---
apiVersion: do.pulumi.com/v1alpha1
kind: DoCompositeDefinition
metadata:
  name: e2e-tier
spec:
  api: {group: e2e.fixpoint.dev, kind: Tier}
  resources:
    - name: db
      type: fixture:index:Item
      package: fixture@1.0.0
      properties:
        value: ${params.team}
    - name: app
      type: fixture:index:Unreadable
      package: fixture@1.0.0
      properties:
        value: ${resources.db.outputs.arn}
