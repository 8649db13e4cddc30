apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: network, namespace: kube-system}
spec: {chart: ./charts/network, bootstrap: true}
---
# Its wait for the network is inferred.
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: store, namespace: default}
spec: {chart: ./charts/store}
---
# The test passes a folder in its place.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: charts, namespace: default}
spec: {url: "https://git.example.test/charts", interval: 1h}
---
# Only a HelmRelease can ask for a chart's tests.
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: web
  namespace: default
  annotations: {keelson.dev/depends-on: store}
spec:
  interval: 1h
  chart:
    spec: {chart: ./web, sourceRef: {kind: GitRepository, name: charts}}
  test: {enable: true}
