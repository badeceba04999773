# All that an application's team writes. Its pods take their variables from the Secret orders-database.
apiVersion: typed.do.pulumi.com/v1alpha1
kind: Database
metadata:
  name: orders
spec:
  storageGiB: 30
  # This one is for trying out. Leave the line out for data that matters.
  skipFinalSnapshot: true
