# A role for an operator that serves only HelmCharts, in its own process:
#
#   kubectl apply -f helmchart.yaml
#   keelson install --set clusterRole=keelson-helmchart -- --apis helmchart
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: keelson-helmchart}
rules:
  # Every operator.
  - apiGroups: [keelson.dev]
    resources: ["*"]
    verbs: &write [get, list, watch, create, update, patch, delete]
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update, patch]}
  - {apiGroups: [""], resources: [events, namespaces], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  # Order, health and causes.
  - apiGroups: [""]
    resources: [nodes, pods, pods/log, services]
    verbs: &read [get, list, watch]
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: *read}
  - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: *read}
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: *read}
  # The API, and Helm's records.
  - {apiGroups: [helm.cattle.io], resources: ["*"], verbs: *write}
  - {apiGroups: [""], resources: [secrets], verbs: *write}
  # What the charts install. Add the kinds of yours.
  - {apiGroups: [""], resources: [configmaps, services, serviceaccounts], verbs: *write}
  - {apiGroups: [apps], resources: [deployments, daemonsets, statefulsets], verbs: *write}
  - {apiGroups: [batch], resources: [jobs], verbs: *write}
