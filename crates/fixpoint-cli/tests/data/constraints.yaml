apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata:
  name: strict
spec:
  schema:
    apiVersion: v1
    kind: Strict
    types:
      Port:
        name: string | required=true maxLength=4
        number: integer | default=80
      Either:
        left: string
        right: string
    spec:
      account: string | required=true pattern="^arn:(aws|gov):\\d{12}/[a-z]+$" minLength=30
      size: string | required=true enum="small,large" immutable=true
      url: string | required=true validation="self.startsWith('https://')"
      port: integer | required=true minimum=1024 maximum=2000
      many: integer | required=true validation="self > 500"
      ratio: float | required=true minimum=0.2 maximum=0.4
      zones: "[]string | required=true minItems=3 uniqueItems=true"
      ports: "[]Port | required=true minItems=2 listType=map listMapKey=name"
      choice: Either | required=true validation="has(self.left) != has(self.right)"
      tags: map[string]boolean | required=true
      free: object | required=true
      nested:
        deep:
          flag: boolean | default=true
