image:
  repository: registry.example.com/backup-operator
  # Defaults to the chart's appVersion.
  tag: ""

# Where backups are stored.
destination: s3://backups
