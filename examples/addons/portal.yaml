# The end of the chain: backup-operator, database, identity, portal.
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata:
  name: portal
  namespace: kube-system
  annotations:
    keelson.dev/depends-on: identity, ingress
spec:
  chart: ./charts/portal
  targetNamespace: platform
  valuesContent: |
    title: Developer portal
    host: portal.example.com
    identityURL: http://identity
