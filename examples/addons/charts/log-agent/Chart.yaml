apiVersion: v2
name: log-agent
description: Ships every node's container logs
version: 0.1.0
appVersion: "0.9.4"
