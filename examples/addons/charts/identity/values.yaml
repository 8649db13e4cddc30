image:
  repository: registry.example.com/identity
  # Defaults to the chart's appVersion.
  tag: ""

replicas: 2

database:
  host: localhost
  # A Secret with the key "password".
  secretName: identity-database
