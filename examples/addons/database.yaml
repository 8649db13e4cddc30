# This chart renders a BackupSchedule, so it too waits for backup-operator, with no annotation.
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata:
  name: database
  namespace: kube-system
spec:
  chart: ./charts/database
  targetNamespace: platform
  valuesContent: |
    backup:
      schedule: "30 2 * * *"
