# Defines the kind Website. Each Website is a Secret, a Deployment and a Service.
apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata:
  name: website
spec:
  schema:
    apiVersion: v1alpha1
    kind: Website
    spec:
      image: string | default=nginx
      replicas: integer | default=1
    status:
      address: ${service.spec.clusterIP}
  resources:
    - id: login
      template:
        apiVersion: v1
        kind: Secret
        metadata:
          name: ${schema.metadata.name}-login
        stringData:
          user: ${schema.metadata.name}
    - id: deployment
      template:
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: ${schema.metadata.name}
        spec:
          replicas: ${schema.spec.replicas}
          selector:
            matchLabels:
              app: ${schema.metadata.name}
          template:
            metadata:
              labels:
                app: ${schema.metadata.name}
            spec:
              containers:
                - name: web
                  image: ${schema.spec.image}
                  envFrom:
                    - secretRef:
                        name: ${login.metadata.name}
    - id: service
      template:
        apiVersion: v1
        kind: Service
        metadata:
          name: ${schema.metadata.name}
        spec:
          selector: ${deployment.spec.selector.matchLabels}
          ports:
            - port: 80
