apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: web
          image: example.test/busybox:1
          command: [sh, -c, "echo 'this is web' >/tmp/index.html && wget -qO- http://192.0.2.1:8080/web-started && exec httpd -f -p 80 -h /tmp"]
          readinessProbe: {httpGet: {port: 80}, periodSeconds: 1}
