# A Deployment that reaches one database on a TCP port of its own pods.
apiVersion: cloudsql.cloud.google.com/v1
kind: AuthProxyWorkload
metadata:
  name: orders-db
spec:
  workloadSelector:
    kind: Deployment
    name: orders
  instances:
    - connectionString: my-project:us-central1:orders
      hostEnvName: DB_HOST
      portEnvName: DB_PORT
  authProxyContainer:
    resources:
      requests: {cpu: 100m, memory: 128Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders
spec:
  selector:
    matchLabels: {app: orders}
  template:
    metadata:
      labels: {app: orders}
    spec:
      containers:
        - name: app
          image: nginx
