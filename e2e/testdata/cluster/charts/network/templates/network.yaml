apiVersion: v1
kind: ConfigMap
metadata: {name: network}
data:
  network.conflist: |
    {"cniVersion": "0.4.0", "name": "pods", "plugins": [
      {"type": "bridge", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "198.51.100.0/24"}}]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: network}
spec:
  selector: {matchLabels: {app: network}}
  template:
    metadata: {labels: {app: network}}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      containers:
        - name: install
          image: example.test/busybox:1
          command: [sh, -c, "cp /config/network.conflist /host/new && mv /host/new /host/10-network.conflist && exec sleep 365d"]
          volumeMounts: [{name: config, mountPath: /config}, {name: host, mountPath: /host}]
      volumes:
        - {name: config, configMap: {name: network}}
        - {name: host, hostPath: {path: /etc/cni/net.d}}
