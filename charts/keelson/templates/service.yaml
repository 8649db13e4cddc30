{{- $service := .Values.webhookService | default dict }}
{{- if and (dig "enabled" true $service) (include "keelson.webhookPort" .) }}
apiVersion: v1
kind: Service
metadata:
  name: keelson-webhook
  namespace: {{ .Release.Namespace }}
  labels: {{- include "keelson.selector" . | nindent 4 }}
  {{- with $service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ $service.type | default "ClusterIP" }}
  selector: {{- include "keelson.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: webhook, protocol: TCP}
{{- end }}
