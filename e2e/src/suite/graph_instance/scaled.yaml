# A web server whose replicas belong to an autoscaler. With no metrics, that keeps them at its minimum.
apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata:
  name: e2e-scaled
spec:
  rollout:
    strategy: Progressive
    progressDeadlineSeconds: DEADLINE
  schema:
    group: e2e.fixpoint.dev
    apiVersion: v1alpha1
    kind: Scaled
  resources:
    - id: deployment
      template:
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: ${schema.metadata.name}
          annotations:
            fixpoint.dev/initial-fields: spec.replicas
        spec:
          replicas: 1
          selector:
            matchLabels:
              site: ${schema.metadata.name}
          template:
            metadata:
              labels:
                site: ${schema.metadata.name}
            spec:
              terminationGracePeriodSeconds: 0
              containers:
                - name: web
                  image: IMAGE
                  imagePullPolicy: Never
                  args: [serve, MESSAGE]
    - id: autoscaler
      template:
        apiVersion: autoscaling/v2
        kind: HorizontalPodAutoscaler
        metadata:
          name: ${schema.metadata.name}
        spec:
          minReplicas: 2
          maxReplicas: 3
          scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: "${deployment.metadata.name}"}
