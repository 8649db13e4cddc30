apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: migration, namespace: default}
spec: {chart: ./charts/migration, failurePolicy: abort}
