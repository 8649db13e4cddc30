apiVersion: batch/v1
kind: Job
metadata:
  name: migration
  annotations: {helm.sh/hook: pre-install}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: migrate, image: example.test/busybox:1, command: [sh, -c, "echo 'fatal: column exists'; exit 1"]}
