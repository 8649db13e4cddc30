apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: catalogue
  namespace: shop
spec:
  interval: 10m
  chart:
    spec:
      chart: ./charts/service
      sourceRef: {kind: GitRepository, name: platform, namespace: sources}
  values:
    image: registry.example.com/catalogue:1.0.0
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: storefront
  namespace: shop
  annotations:
    kraan.updateVersion: "true"
spec:
  interval: 10m
  chart:
    spec:
      chart: ./charts/service
      sourceRef: {kind: GitRepository, name: platform, namespace: sources}
  dependsOn:
    - name: catalogue
  values:
    image: registry.example.com/storefront:1.0.0
