apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: crash, namespace: default}
spec: {chart: ./charts/crash, failurePolicy: abort}
