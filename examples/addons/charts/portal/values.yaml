image:
  repository: registry.example.com/portal
  # Defaults to the chart's appVersion.
  tag: ""

replicas: 1
title: Portal
host: portal.example.com
identityURL: https://login.example.com
