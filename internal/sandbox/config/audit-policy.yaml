# One line for each request: a watch when it starts, anything else when it ends.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    users:
      - system:apiserver
      - [[ quote .SystemUser ]]
  - level: Metadata
    verbs: [watch]
    omitStages: [ResponseComplete]
  # The body of a delete holds only its options, and only there can a dry run be seen.
  - level: Request
    verbs: [delete, deletecollection]
    omitStages: [ResponseStarted]
  - level: Metadata
    omitStages: [ResponseStarted]
