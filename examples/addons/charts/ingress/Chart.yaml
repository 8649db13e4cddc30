apiVersion: v2
name: ingress
description: An ingress controller, reached through node ports
version: 0.1.0
appVersion: "2.8.1"
