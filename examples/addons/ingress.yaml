apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata:
  name: ingress
  namespace: kube-system
spec:
  chart: ./charts/ingress
  targetNamespace: ingress-system
  createNamespace: true
  set:
    replicas: 2
