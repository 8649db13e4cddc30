{{- if gt (int .Values.replicas) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: keelson
  namespace: {{ .Release.Namespace }}
  labels: {{- include "keelson.selector" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "keelson.selector" . | nindent 6 }}
{{- end }}
