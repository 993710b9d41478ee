apiVersion: apps/v1
kind: Deployment
metadata:
  name: prime-workers
spec:
  replicas: 2
  selector:
    matchLabels: {app: prime-workers}
  template:
    metadata:
      labels: {app: prime-workers}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: worker
          image: busybox:1.36
          stdin: true                 # keeps the image's shell, and so the container, waiting
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {cpu: 1, memory: 512Mi}   # one job at a time
