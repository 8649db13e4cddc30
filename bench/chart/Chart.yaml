apiVersion: v2
name: app
description: Six objects and no pods, so that the installer's own cost is what gets measured
version: 0.1.0
