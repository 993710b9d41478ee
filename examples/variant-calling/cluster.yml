version: v1.0
workflows:
  variants:
    type: cwl
    config: {file: main.cwl, settings: inputs.yml}
    bindings:
      - step: /
        target: {deployment: cluster}
      - step: /simulate
        target: {deployment: local}
deployments:
  login:
    type: ssh
    config:
      nodes: [mycluster]              # any name with which `ssh mycluster` works
  cluster:
    type: slurm
    wraps: login
