apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: backupschedules.backup.example.com
spec:
  group: backup.example.com
  scope: Namespaced
  names:
    kind: BackupSchedule
    plural: backupschedules
    singular: backupschedule
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Schedule, type: string, jsonPath: .spec.schedule}
        - {name: Keep, type: integer, jsonPath: .spec.keep}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [schedule]
              properties:
                schedule:
                  description: When to back up, in cron format.
                  type: string
                keep:
                  description: How many backups to keep.
                  type: integer
                  minimum: 1
                  default: 7
                resources:
                  description: Resources of this namespace to save.
                  type: array
                  items: {type: string}
                database:
                  description: The Service of a database to dump.
                  type: string
