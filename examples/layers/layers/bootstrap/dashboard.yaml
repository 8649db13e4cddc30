apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: dashboard
  namespace: platform
spec:
  interval: 10m
  chart:
    spec:
      chart: ./charts/service
      sourceRef: {kind: GitRepository, name: platform, namespace: sources}
  values:
    image: registry.example.com/dashboard:1.0.0
