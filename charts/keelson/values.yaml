# The operator's image, with its tag or digest. It is also the default image of HelmChart Jobs.
# A released chart has its release's image here. In the source chart you must set it.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# One replica works and the others stand by. On the host network each needs a node of its own.
replicas: 1

# Flags of `keelson run`, such as --helm-executor=job.
args: []
# Further variables, such as HTTPS_PROXY, and volumes, such as a private CA.
env: []
volumes: []
volumeMounts: []

# The defaults from here to `apiServer` let the pod start before the cluster has a network.
# Where it has one, `keelson install` sets hostNetwork to false and apiServer.host to "".
hostNetwork: true
# On the host network this means the node's resolver. Use ClusterFirstWithHostNet to reach Services by name.
dnsPolicy: ClusterFirst
apiServer:
  # A loopback address puts the pod on a control-plane node. "" uses the kubernetes Service, which needs kube-proxy.
  host: 127.0.0.1
  port: 6443
  # The label of those nodes, and its value, which the Jobs of bootstrap charts select: "true" on k3s, "" with kubeadm.
  nodeLabel: node-role.kubernetes.io/control-plane
  nodeRole: "true"

# Probes and metrics, without authentication. On the host network this is a port of the node.
httpPort: 9780

# The Service keelson-webhook, on port 80. It exists while `args` has --webhook-address.
webhookService:
  enabled: true
  type: ClusterIP
  annotations: {}

# The ClusterRole to bind. Keelson can install only what this allows. "" binds none.
clusterRole: cluster-admin
# The operator's account, keelson. Its annotations bind it to a cloud's identity, such as eks.amazonaws.com/role-arn.
serviceAccount:
  annotations: {}
  labels: {}

# A critical class comes with the ResourceQuota that GKE asks for.
priorityClassName: system-cluster-critical
nodeSelector: {}
# Added to the tolerations for a cluster that is being bootstrapped.
tolerations: []
podAnnotations: {}
# Azure Workload Identity needs azure.workload.identity/use: "true".
podLabels: {}
resources:
  requests:
    cpu: 50m
    memory: 128Mi

# Both need the Prometheus Operator's CRDs.
monitoring:
  podMonitor: false
  alerts: false
  # Labels by which your Prometheus selects them.
  labels: {}
