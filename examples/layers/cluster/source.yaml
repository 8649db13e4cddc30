apiVersion: v1
kind: Namespace
metadata:
  name: sources
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: platform
  namespace: sources
spec:
  url: https://git.example.com/platform.git
  ref:
    branch: main
  interval: 1m
