# With no targetNamespace, the release goes into the object's own namespace.
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata:
  name: log-agent
  namespace: kube-system
spec:
  chart: ./charts/log-agent
  valuesContent: |
    endpoint: https://logs.example.com/ingest
