apiVersion: v2
name: backup-operator
description: Takes the backups that BackupSchedule objects ask for
version: 0.1.0
appVersion: "1.4.0"
