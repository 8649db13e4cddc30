{{- /* GKE admits a pod of a critical priority class only where a quota names that class. This one limits nothing. */}}
{{- if hasPrefix "system-" (.Values.priorityClassName | default "") }}
apiVersion: v1
kind: ResourceQuota
metadata:
  name: keelson-critical-pods
  namespace: {{ .Release.Namespace }}
  labels: {{- include "keelson.selector" . | nindent 4 }}
spec:
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ toJson .Values.priorityClassName }}]}
{{- end }}
