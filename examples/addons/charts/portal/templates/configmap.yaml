apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "portal.selector" . | nindent 4 }}
data:
  TITLE: {{ .Values.title | quote }}
  PUBLIC_URL: {{ print "https://" .Values.host | quote }}
  IDENTITY_URL: {{ .Values.identityURL | quote }}
