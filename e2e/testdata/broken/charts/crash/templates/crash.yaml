apiVersion: apps/v1
kind: Deployment
metadata: {name: crash}
spec:
  selector: {matchLabels: {app: crash}}
  template:
    metadata: {labels: {app: crash}}
    spec:
      containers:
        - name: main
          image: example.test/busybox:1
          # Never ready, as a server that dies before it listens.
          readinessProbe: {tcpSocket: {port: 80}}
          command: [sh, -c, "seq 30 | sed 's/^/line /'; echo 'fatal: no database'; exit 3"]
