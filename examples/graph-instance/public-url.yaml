# Defines the kind PublicUrl, which reads a ConfigMap that it does not own.
apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata:
  name: public-url
spec:
  schema:
    apiVersion: v1alpha1
    kind: PublicUrl
    spec:
      host: string | required=true
    status:
      url: ${link.data.url}
  resources:
    - id: platform
      externalRef:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: platform
    - id: link
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: ${schema.metadata.name}-url
        data:
          url: https://${schema.spec.host}.${platform.data.domain}
