apiVersion: v2
name: migration
version: 1.0.0
