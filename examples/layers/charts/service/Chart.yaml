apiVersion: v2
name: service
description: A Deployment behind a Service
version: 1.0.0
