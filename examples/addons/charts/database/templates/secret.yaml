{{- /* The password is made up once, and read back on every upgrade. */ -}}
{{- $existing := lookup "v1" "Secret" .Release.Namespace .Release.Name -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "database.selector" . | nindent 4 }}
data:
  password: {{ dig "data" "password" (randAlphaNum 24 | b64enc) $existing | quote }}
