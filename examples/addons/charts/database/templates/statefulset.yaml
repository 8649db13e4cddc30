apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "database.selector" . | nindent 4 }}
spec:
  serviceName: {{ .Release.Name }}
  replicas: 1
  selector:
    matchLabels:
      {{- include "database.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "database.selector" . | nindent 8 }}
    spec:
      containers:
        - name: database
          image: {{ include "database.image" . | quote }}
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef:
                  name: {{ .Release.Name }}
                  key: password
          ports:
            - {name: sql, containerPort: 5432}
          readinessProbe:
            tcpSocket: {port: sql}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          volumeMounts:
            - {name: data, mountPath: /data}
      # A claim would stay pending on a cluster with no storage class, such as the sandbox.
      volumes:
        - name: data
          emptyDir: {}
