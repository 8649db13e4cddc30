image:
  repository: registry.example.com/database
  # Defaults to the chart's appVersion.
  tag: ""

backup:
  # In cron format. Leave it empty for no backups.
  schedule: ""
  keep: 14
