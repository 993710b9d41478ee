version: v1.0
workflows:
  primes:
    type: cwl
    config: {file: main.cwl, settings: inputs.yml}
    bindings:
      - step: /count
        target: {deployment: pods, service: worker}   # the name of a container in workers.yml
deployments:
  pods:
    type: kubernetes
    config:
      files: [workers.yml]
failureManager: {type: rollback, config: {max_retries: 3}}
