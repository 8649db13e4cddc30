# A plain object. Whatever goes into this namespace waits for it, with no annotation.
apiVersion: v1
kind: Namespace
metadata:
  name: platform
  labels:
    pod-security.kubernetes.io/enforce: baseline
