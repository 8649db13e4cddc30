# This cluster's overrides for the HelmChart of the same name and namespace. Its other values stay.
apiVersion: helm.cattle.io/v1
kind: HelmChartConfig
metadata:
  name: portal
  namespace: kube-system
spec:
  valuesContent: |
    replicas: 3
    host: portal.staging.example.com
