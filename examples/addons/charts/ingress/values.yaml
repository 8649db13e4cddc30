image:
  repository: registry.example.com/ingress
  # Defaults to the chart's appVersion.
  tag: ""

replicas: 1

# Serve Ingresses that name no class.
defaultClass: true
