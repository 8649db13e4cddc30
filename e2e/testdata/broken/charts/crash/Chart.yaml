apiVersion: v2
name: crash
version: 1.0.0
