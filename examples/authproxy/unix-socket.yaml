# Every pod with the label database=reports gets a Unix socket, and logs in as its IAM identity.
apiVersion: cloudsql.cloud.google.com/v1
kind: AuthProxyWorkload
metadata:
  name: reports-db
spec:
  workloadSelector:
    kind: Pod
    selector:
      matchLabels: {database: reports}
  instances:
    - connectionString: my-project:us-central1:reports
      autoIAMAuthN: true
      unixSocketPath: /cloudsql/reports
      unixSocketPathEnvName: DB_SOCKET
