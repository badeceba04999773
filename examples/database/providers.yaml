# HashiCorp's providers, behind Pulumi's bridge. Their runners sign in with a service-account token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: aws
  namespace: doresource
---
apiVersion: do.pulumi.com/v1alpha1
kind: DoProvider
metadata:
  name: aws
spec:
  package: opentofu/hashicorp/aws@6.46.0
  config:
    region: eu-west-1
    defaultTags:
      - tags: {managed-by: fixpoint}
    assumeRoles:
      - roleArn: arn:aws:iam::222222222222:role/databases
  runner:
    serviceAccountName: aws
    env:
      - {name: AWS_ROLE_ARN, value: "arn:aws:iam::111111111111:role/cluster"}
      - {name: AWS_WEB_IDENTITY_TOKEN_FILE, value: /var/run/aws/token}
    volumes:
      - name: aws
        projected:
          sources:
            - serviceAccountToken: {path: token, audience: sts.amazonaws.com}
    volumeMounts:
      - {name: aws, mountPath: /var/run/aws, readOnly: true}
---
apiVersion: do.pulumi.com/v1alpha1
kind: DoProvider
metadata:
  name: random
spec:
  package: opentofu/hashicorp/random@3.9.0
