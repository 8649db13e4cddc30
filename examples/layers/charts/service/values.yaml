image: ""
replicas: 1
