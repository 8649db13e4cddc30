# A patch for kubeadm, whose own probe first looks after 10 s, and then every 10 s.
spec:
  containers:
    - name: kube-controller-manager
      startupProbe: {initialDelaySeconds: 1, periodSeconds: 1, failureThreshold: 300}
