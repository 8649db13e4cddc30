apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "log-agent.selector" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "log-agent.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "log-agent.selector" . | nindent 8 }}
    spec:
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: {{ include "log-agent.image" . | quote }}
          args:
            - {{ print "--endpoint=" .Values.endpoint | quote }}
          resources:
            requests: {cpu: 20m, memory: 48Mi}
          volumeMounts:
            - {name: logs, mountPath: /var/log/pods, readOnly: true}
      volumes:
        - name: logs
          hostPath: {path: /var/log/pods}
