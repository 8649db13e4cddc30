apiVersion: v2
name: keelson
description: Brings a Kubernetes cluster's add-ons to ready, in order, and keeps them there
version: 0.5.0
home: https://github.com/keelson-dev/keelson
