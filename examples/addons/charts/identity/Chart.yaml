apiVersion: v2
name: identity
description: Single sign-on, with its accounts in a SQL database
version: 0.1.0
appVersion: "3.1.2"
