apiVersion: v1
kind: Pod
metadata:
  name: web-test
  annotations: {helm.sh/hook: test}
spec:
  restartPolicy: Never
  containers:
    - {name: test, image: example.test/busybox:1, command: [wget, -qO-, "http://192.0.2.1:8080/web-test"]}
