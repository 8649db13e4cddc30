apiVersion: v2
name: portal
description: A web portal behind single sign-on
version: 0.1.0
appVersion: "5.0.0"
