apiVersion: batch/v1
kind: Job
metadata:
  name: store-hook
  annotations: {helm.sh/hook: "pre-install,pre-upgrade"}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: hook, image: example.test/busybox:1, command: [wget, -qO-, "http://192.0.2.1:8080/store-hook"]}
