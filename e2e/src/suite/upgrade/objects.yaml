# Every release in e2e/releases must accept these. <NAME> stands for an image, or for the namespace.
apiVersion: e2e.fixpoint.dev/v1alpha1
kind: Shop
metadata: {name: shop}
spec: {image: <fixture>}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: closed}
spec:
  podSelector: {matchLabels: {app: client}}
  policyTypes: [Egress]
---
apiVersion: cloudsql.cloud.google.com/v1
kind: AuthProxyWorkload
metadata: {name: db}
spec:
  workloadSelector: {kind: Deployment, name: client}
  instances:
    - {connectionString: "project:region:db", hostEnvName: DB_HOST, portEnvName: DB_PORT}
  authProxyContainer:
    image: <cloud-sql-proxy>
    resources: {requests: {cpu: 10m}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: client}
spec:
  selector: {matchLabels: {app: client}}
  template:
    metadata: {labels: {app: client}}
    spec:
      containers:
        - name: app
          image: <fixture>
          env: [{name: OWN, value: variable}]
---
apiVersion: e2e.fixpoint.dev/v1alpha1
kind: Tier
metadata: {name: tier}
spec: {team: pay}
---
apiVersion: do.pulumi.com/v1alpha1
kind: DoResource
metadata: {name: account}
spec:
  type: fixture:index:Item
  package: fixture@1.0.0
  properties: {size: 1}
  valuesFrom:
    - {toPath: password, secretKeyRef: {name: login, key: password}}
  writeConnectionSecretToRef: {name: connection}
  connectionDetails:
    - {name: password, fromFieldPath: status.outputs.password}
---
apiVersion: v1
kind: Secret
metadata: {name: pulumi}
stringData:
  PULUMI_CONFIG_PASSPHRASE: a passphrase for tests
  PATH: /usr/bin:/bin:/
  PULUMI_HOME: /share/home
  PULUMI_SKIP_UPDATE_CHECK: "true"
  PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION: "true"
---
apiVersion: v1
kind: Secret
metadata: {name: token}
stringData: {token: a token for tests}
---
apiVersion: pulumi.com/v1
kind: Program
metadata: {name: app}
program:
  configuration:
    greeting: {type: String}
  resources:
    thing:
      type: fixture:index:Thing
      properties:
        value: ${greeting}
  outputs:
    value: ${thing.value}
---
apiVersion: pulumi.com/v1
kind: Stack
metadata: {name: synced}
spec:
  stack: synced
  programRef: {name: app}
  config: {greeting: hello}
  secretsRef:
    token: {type: Secret, secret: {name: token, key: token}}
  backend: file:///state
  envSecrets: [pulumi]
  destroyOnFinalize: true
  workspaceTemplate:
    spec:
      image: <pulumi>
      securityProfile: baseline
      podTemplate:
        spec:
          securityContext: {runAsUser: 0}
          volumes:
            - {name: state, hostPath: {path: /var/lib/<namespace>/synced, type: DirectoryOrCreate}}
          containers:
            - {name: pulumi, volumeMounts: [{name: state, mountPath: /state}]}
---
apiVersion: pulumi.com/v1
kind: Stack
metadata: {name: held}
spec:
  stack: held
  programRef: {name: app}
  config: {greeting: approved}
  requireApproval: true
  backend: file:///state
  envSecrets: [pulumi]
  workspaceTemplate:
    spec:
      image: <pulumi>
      securityProfile: baseline
      podTemplate:
        spec:
          securityContext: {runAsUser: 0}
          volumes:
            - {name: state, hostPath: {path: /var/lib/<namespace>/held, type: DirectoryOrCreate}}
          containers:
            - {name: pulumi, volumeMounts: [{name: state, mountPath: /state}]}
