apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "backup-operator.selector" . | nindent 4 }}
spec:
  replicas: 1
  selector:
    matchLabels:
      {{- include "backup-operator.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "backup-operator.selector" . | nindent 8 }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      containers:
        - name: operator
          image: {{ include "backup-operator.image" . | quote }}
          args:
            - {{ print "--destination=" .Values.destination | quote }}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
