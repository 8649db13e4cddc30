apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: ${ip}
nodeRegistration:
  name: ${name}
  criSocket: unix:///run/containerd/containerd.sock
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: ${version}
# RSA keys take seconds to make.
encryptionAlgorithm: ECDSA-P256
networking:
  serviceSubnet: ${serviceCIDR}
