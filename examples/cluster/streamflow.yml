version: v1.0
workflows:
  pi:
    type: cwl
    config: {file: main.cwl, settings: inputs.yml}
    bindings:
      - step: /sample                 # /combine is not bound, so it runs here
        target: {deployment: cluster, service: small}
deployments:
  login:
    type: ssh
    config:
      nodes: [mycluster]              # any name with which `ssh mycluster` works
  cluster:
    type: slurm
    wraps: login                      # leave this out on the login node itself
    config:
      services:
        small:
          file: job.sh.j2
          # partition: short
          # account: my-project
          maxMemory: 2G               # a job that runs out of memory is retried with more
failureManager: {type: rollback, config: {max_retries: 3}}
