# What kwok does in place of a kubelet.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: node-ready
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - key: '.status.conditions.[] | select(.type == "Ready") | .status'
        operator: NotIn
        values: ["True"]
  next:
    statusTemplate: |
      conditions:
      {{ range NodeConditions }}
        - type: {{ Quote .type }}
          status: {{ Quote .status }}
          reason: {{ Quote .reason }}
          message: {{ Quote .message }}
          lastHeartbeatTime: {{ Quote Now }}
          lastTransitionTime: {{ Quote Now }}
      {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-delete
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - key: .metadata.deletionTimestamp
        operator: Exists
  next:
    delete: true
[[- range $state := list "ready" "complete" "hold" "fail" "image-pull" "crash-loop" ]]
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-[[ $state ]]
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - key: .metadata.deletionTimestamp
        operator: DoesNotExist
      - key: .status.phase
        operator: In
        values: [Pending, Running]
      # The state that the pod should be in...
      - key: |
          .metadata.labels.[ [[ quote $.SimulateLabel ]] ] as $asked
          | (.spec.restartPolicy == "Always") as $restarts
          | if $asked == "fail" and $restarts then "crash-loop"
            elif $asked | IN("hold", "fail", "image-pull", "crash-loop") then $asked
            elif $restarts then "ready"
            else "complete" end
        operator: In
        values:
          - [[ $state ]]
      # ...and the one that it is in.
      - key: |
          .status.containerStatuses[0] as $container
          | if any(.status.conditions[]?; .type == "Ready" and .status == "True") then "ready"
            elif $container.state.waiting.reason == "ImagePullBackOff" then "image-pull"
            elif $container.state.waiting.reason == "CrashLoopBackOff" then "crash-loop"
            elif $container.state.running and ($container.ready | not) then "hold"
            else "other" end
        operator: NotIn
        values:
          - [[ $state ]]
  next:
    statusTemplate: [[ printf "{{ $state := %q }}\n%s" $state (file "pod-status.tmpl") | quote ]]
    [[- if eq $state "image-pull" ]]
    event: {type: Warning, reason: Failed, message: "Failed to pull image: not found (simulated)"}
    [[- else if eq $state "crash-loop" ]]
    event: {type: Warning, reason: BackOff, message: "Back-off restarting failed container (simulated)"}
    [[- end ]]
[[- end ]]
[[- if or .LoadBalancers .StandIns ]]
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: load-balancer
spec:
  resourceRef: {apiGroup: v1, kind: Service}
  selector:
    matchExpressions:
      - key: .spec.type
        operator: In
        values: [LoadBalancer]
      - key: .status.loadBalancer.ingress
        operator: DoesNotExist
  next:
    # The cluster IP's host part makes the address unique.
    statusTemplate: |
      loadBalancer:
        ingress:
          - ip: {{ regexReplaceAll "^\\d+\\.\\d+" .spec.clusterIP "198.19" | Quote }}
[[- end ]]
