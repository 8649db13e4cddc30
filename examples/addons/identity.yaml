# A hook Job migrates the database's schema before each install and upgrade, so the database must be ready first.
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata:
  name: identity
  namespace: kube-system
  annotations:
    keelson.dev/depends-on: database
spec:
  chart: ./charts/identity
  targetNamespace: platform
  valuesContent: |
    database:
      host: database
      secretName: database
