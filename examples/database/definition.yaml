# The kind Database: a network, a random password and a PostgreSQL instance on RDS.
apiVersion: do.pulumi.com/v1alpha1
kind: DoCompositeDefinition
metadata:
  name: database
spec:
  api:
    kind: Database
    parametersSchema:
      type: object
      properties:
        storageGiB: {type: integer, minimum: 20, default: 20}
        instanceClass: {type: string, default: db.t4g.micro}
        zones:
          type: array
          items: {type: string}
          minItems: 2
          maxItems: 2
          default: [eu-west-1a, eu-west-1b]
        skipFinalSnapshot:
          description: Whether deleting the Database leaves no snapshot of its data.
          type: boolean
          default: false
  resources:
    - name: network
      type: aws:index/vpc:Vpc
      providerRef: {name: aws}
      properties:
        cidrBlock: 10.20.0.0/16
    - name: subnet-a
      type: aws:index/subnet:Subnet
      providerRef: {name: aws}
      properties:
        vpcId: ${resources.network.id}
        cidrBlock: 10.20.1.0/24
        availabilityZone: ${params.zones[0]}
    - name: subnet-b
      type: aws:index/subnet:Subnet
      providerRef: {name: aws}
      properties:
        vpcId: ${resources.network.id}
        cidrBlock: 10.20.2.0/24
        availabilityZone: ${params.zones[1]}
    - name: subnets
      type: aws:index/dbSubnetGroup:DbSubnetGroup
      providerRef: {name: aws}
      properties:
        name: ${self.namespace}-${self.name}
        subnetIds:
          - ${resources.subnet-a.id}
          - ${resources.subnet-b.id}
    - name: password
      type: random:index/password:Password
      providerRef: {name: random}
      properties: {length: 32, special: false}
    - name: instance
      type: aws:index/dbInstance:DbInstance
      providerRef: {name: aws}
      properties:
        identifier: ${self.namespace}-${self.name}
        engine: postgres
        instanceClass: ${params.instanceClass}
        allocatedStorage: ${params.storageGiB}
        storageEncrypted: true
        dbSubnetGroupName: ${resources.subnets.outputs.name}
        dbName: app
        username: app
        password: ${resources.password.outputs.result}
        skipFinalSnapshot: ${params.skipFinalSnapshot}
        finalSnapshotIdentifier: ${self.namespace}-${self.name}-final
  outputs:
    host: ${resources.instance.outputs.address}
    port: ${resources.instance.outputs.port}
    network: ${resources.network.id}
  connectionSecret:
    name: ${self.name}-database
    data:
      PGHOST: ${resources.instance.outputs.address}
      PGPORT: ${resources.instance.outputs.port}
      PGDATABASE: app
      PGUSER: app
      PGPASSWORD: ${resources.password.outputs.result}
      DATABASE_URL: postgres://app:${resources.password.outputs.result}@${resources.instance.outputs.endpoint}/app
