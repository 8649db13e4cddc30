apiVersion: v2
name: database
description: A small SQL database with scheduled backups
version: 0.1.0
appVersion: "17.2"
