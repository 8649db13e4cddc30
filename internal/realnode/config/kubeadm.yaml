apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
certificateKey: "${certificateKey}"
patches:
  directory: ${patchDir}
localAPIEndpoint:
  advertiseAddress: ${ip}
nodeRegistration:
  criSocket: unix:///run/containerd/containerd.sock
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: ${version}
imageRepository: ${registry}
controlPlaneEndpoint: ${endpoint}
# RSA keys take seconds to make.
encryptionAlgorithm: ECDSA-P256
networking:
  serviceSubnet: ${serviceCIDR}
etcd:
  external:
    endpoints: ["${etcd}"]
dns:
  disabled: true
proxy:
  disabled: true
apiServer:
  extraArgs:
    # An etcd before 3.4.31 cannot serve streaming lists, and clients stall unless they are refused outright.
    - {name: feature-gates, value: WatchList=false}
    # Otherwise open watches keep a stopping server alive until the kubelet kills it, 30 s later.
    - {name: shutdown-watch-termination-grace-period, value: 1s}
controllerManager:
  extraArgs:
    # The kubelet would create the usual folder on the machine.
    - {name: flex-volume-plugin-dir, value: "${stateDir}/volume-plugins"}
    # With these limits a new leader starts its controllers at once.
    - {name: kube-api-qps, value: "500"}
    - {name: kube-api-burst, value: "1000"}
    # The lease lasts the usual 15 s, and a leader on a busy machine has more of that to renew it.
    - {name: leader-elect-renew-deadline, value: 13s}
    - {name: leader-elect-retry-period, value: 1s}
