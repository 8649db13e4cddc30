# The chart brings the BackupSchedule CRD.
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata:
  name: backup-operator
  namespace: kube-system
spec:
  chart: ./charts/backup-operator
  targetNamespace: backups
  createNamespace: true
---
# A plain custom resource. It waits for whichever add-on provides its CRD.
apiVersion: backup.example.com/v1
kind: BackupSchedule
metadata:
  name: weekly-settings
  namespace: platform
spec:
  schedule: "0 4 * * 0"
  keep: 8
  resources: [configmaps, secrets]
