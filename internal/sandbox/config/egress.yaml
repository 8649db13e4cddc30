# "cluster" covers Services, pods and nodes; "controlplane" covers webhooks given by URL.
apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
[[- range list "cluster" "controlplane" ]]
  - name: [[ . ]]
    connection:
      proxyProtocol: HTTPConnect
      transport:
        uds:
          udsName: [[ quote $.EgressSocket ]]
[[- end ]]
