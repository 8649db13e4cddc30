apiVersion: apps/v1
kind: Deployment
metadata: {name: store}
spec:
  selector: {matchLabels: {app: store}}
  template:
    metadata: {labels: {app: store}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: store
          image: example.test/busybox:1
          command: [sh, -c, "echo 'this is store' >/tmp/index.html && wget -qO- http://192.0.2.1:8080/store-started && exec httpd -f -p 80 -h /tmp"]
          readinessProbe: {httpGet: {port: 80}, periodSeconds: 1}
