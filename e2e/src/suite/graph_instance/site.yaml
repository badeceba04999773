# A web server, its Service, and a receipt that is written once a rollout has finished.
apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata:
  name: e2e-site
spec:
  schema:
    group: e2e.fixpoint.dev
    apiVersion: v1alpha1
    kind: Site
    spec:
      image: string | required=true
      message: string | required=true
      soakSeconds: integer | default=0
      banner: boolean | default=false
    status:
      serving: ${receipt.data.message}
  resources:
    - id: deployment
      readyWhen:
        - ${deployment.status.observedGeneration == deployment.metadata.generation}
        - ${deployment.status.replicas == 1 && deployment.status.updatedReplicas == 1}
        - ${deployment.status.availableReplicas == 1}
      template:
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: ${schema.metadata.name}
        spec:
          replicas: 1
          minReadySeconds: ${schema.spec.soakSeconds}
          selector:
            matchLabels:
              site: ${schema.metadata.name}
          template:
            metadata:
              labels:
                site: ${schema.metadata.name}
            spec:
              containers:
                - name: web
                  image: ${schema.spec.image}
                  args:
                    - serve
                    - ${schema.spec.message}
                  securityContext:
                    runAsNonRoot: true
                    allowPrivilegeEscalation: false
                    capabilities: {drop: [ALL]}
                    seccompProfile: {type: RuntimeDefault}
    - id: service
      template:
        apiVersion: v1
        kind: Service
        metadata:
          name: ${schema.metadata.name}
        spec:
          selector:
            site: ${schema.metadata.name}
          ports:
            - {port: 80, targetPort: 8080}
    - id: receipt
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: ${schema.metadata.name}
        data:
          message: ${deployment.spec.template.spec.containers[0].args[1]}
    - id: banner
      includeWhen:
        - ${schema.spec.banner}
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: ${schema.metadata.name}-banner
        data:
          text: ${schema.spec.message}
