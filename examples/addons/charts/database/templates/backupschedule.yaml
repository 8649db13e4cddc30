{{- if .Values.backup.schedule }}
apiVersion: backup.example.com/v1
kind: BackupSchedule
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "database.selector" . | nindent 4 }}
spec:
  schedule: {{ .Values.backup.schedule | quote }}
  keep: {{ .Values.backup.keep }}
  database: {{ .Release.Name }}
{{- end }}
