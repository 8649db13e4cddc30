# Keelson applies every manifest in this folder, and works out their order.
# Replace this file with your own.
apiVersion: v1
kind: Namespace
metadata:
  name: example
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: example
  namespace: example
data:
  greeting: hello

# To install a Helm chart, fill this in and remove the "# " from each line.
# ---
# apiVersion: helm.cattle.io/v1
# kind: HelmChart
# metadata:
#   name: web
#   namespace: example
# spec:
#   repo: https://charts.example.com
#   chart: web
#   version: "1.0.0"
#   values:
#     replicas: 2
