apiVersion: kraan.io/v1alpha1
kind: AddonsLayer
metadata:
  name: bootstrap
spec:
  version: 1.0.0
  interval: 10s
  source:
    name: platform
    namespace: sources
    path: ./layers/bootstrap
  prereqs:
    k8sVersion: v1.30
---
apiVersion: kraan.io/v1alpha1
kind: AddonsLayer
metadata:
  name: base
spec:
  version: 1.0.0
  interval: 10s
  source:
    name: platform
    namespace: sources
    path: ./layers/base
  prereqs:
    dependsOn: [bootstrap@1.0.0]
---
apiVersion: kraan.io/v1alpha1
kind: AddonsLayer
metadata:
  name: apps
spec:
  version: 1.0.0
  interval: 10s
  source:
    name: platform
    namespace: sources
    path: ./layers/apps
  prereqs:
    dependsOn: [base@1.0.0]
