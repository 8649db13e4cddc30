apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "identity.selector" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "identity.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "identity.selector" . | nindent 8 }}
    spec:
      containers:
        - name: identity
          image: {{ include "identity.image" . | quote }}
          args: [serve]
          env:
            {{- include "identity.env" . | nindent 12 }}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /ready, port: http}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
