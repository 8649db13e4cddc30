apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "portal.selector" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "portal.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "portal.selector" . | nindent 8 }}
      annotations:
        # Restarts the pods when their settings change.
        checksum/settings: {{ include (print .Template.BasePath "/configmap.yaml") . | sha256sum | quote }}
    spec:
      containers:
        - name: portal
          image: {{ include "portal.image" . | quote }}
          envFrom:
            - configMapRef:
                name: {{ .Release.Name }}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /ready, port: http}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
