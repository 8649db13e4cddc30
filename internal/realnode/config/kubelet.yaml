apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
staticPodPath: ${configDir}/manifests
volumePluginDir: ${stateDir}/volume-plugins
resolvConf: ""
# Nothing answers there, but without an address every pod gets a warning.
clusterDNS: [10.96.0.10]
authentication:
  x509:
    clientCAFile: ${configDir}/pki/ca.crt
authorization:
  mode: AlwaysAllow
# A test should not wait ten seconds to hear of the network, nor twenty for a changed volume or static pod.
nodeStatusUpdateFrequency: 1s
syncFrequency: 3s
fileCheckFrequency: 1s
# The node is a guest on its machine: it reserves nothing, evicts nothing, and forgives what it may not set.
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failCgroupV1: false
failSwapOn: false
makeIPTablesUtilChains: false
imageGCHighThresholdPercent: 100
evictionHard:
  memory.available: 0%
featureGates:
  KubeletInUserNamespace: true
  # Without cgroupsPerQOS a resize crashes the kubelet, which can start one unasked on a pod that has requests.
  InPlacePodVerticalScaling: false
