# Defines the kind Team: a ConfigMap for each environment, and a ServiceAccount if the team wants one.
apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata:
  name: team
spec:
  schema:
    apiVersion: v1alpha1
    kind: Team
    spec:
      environments: "[]string | required=true"
      robot: boolean | default=false
  resources:
    - id: settings
      forEach:
        - environment: ${schema.spec.environments}
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: ${schema.metadata.name}-${environment}
          labels:
            team: ${schema.metadata.name}
        data:
          environment: ${environment}
    - id: robot
      includeWhen:
        - ${schema.spec.robot}
      template:
        apiVersion: v1
        kind: ServiceAccount
        metadata:
          name: ${schema.metadata.name}-robot
          labels:
            team: ${schema.metadata.name}
