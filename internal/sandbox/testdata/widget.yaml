apiVersion: example.com/v1
kind: Widget
metadata: {name: one}
size: 9007199254740993 # A float64 cannot hold it.
---
apiVersion: example.com/v1
kind: Gadget
metadata: {name: one}
