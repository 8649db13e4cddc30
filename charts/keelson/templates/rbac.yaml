{{- $account := .Values.serviceAccount | default dict -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: keelson
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (include "keelson.selector" . | fromYaml) ($account.labels | default dict) | toJson }}
  {{- with $account.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- with .Values.clusterRole }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  # The role of a binding cannot change, so another role needs another name.
  name: {{ print "keelson:" . | toJson }}
  labels: {{- include "keelson.selector" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ toJson . }}
subjects:
  - kind: ServiceAccount
    name: keelson
    namespace: {{ $.Release.Namespace }}
{{- end }}
