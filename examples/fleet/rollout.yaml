apiVersion: keelson.dev/v1alpha1
kind: Rollout
metadata:
  name: platform
spec:
  clusters:
    # Contexts of your kubeconfig.
    contexts:
      - name: staging
        labels: {tier: canary, region: eu}
      - name: prod-eu
        labels: {region: eu}
      - name: prod-us
        labels: {region: us}
  template:
    prune: true
    variables:
      REPLICAS: "3"
    variablesFromLabels:
      REGION: region
    overrides:
      - selector:
          matchLabels: {tier: canary}
        variables:
          REPLICAS: "1"
      - clusters: [prod-us]
        settings:
          mirrors:
            - {source: registry.example.com, mirror: mirror.us.example.com}
  waves:
    - name: canary
      selector:
        matchLabels: {tier: canary}
      soak: 10s
    - name: production
      approval: true
      maxConcurrent: 1
