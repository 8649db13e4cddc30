image:
  repository: registry.example.com/log-agent
  # Defaults to the chart's appVersion.
  tag: ""

# Where logs are sent.
endpoint: http://localhost:8080/ingest
