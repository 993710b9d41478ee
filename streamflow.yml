# An example to start from: `streamflow run --outdir results` runs it on this machine.
version: v1.0
workflows:
  read-quality:
    type: cwl
    config:
      file: examples/read-quality/main.cwl
      settings: examples/read-quality/inputs.yml
    bindings:
      # To count on another machine, declare it below and name it here.
      - step: /count
        target: {deployment: local}

# deployments:
#   lab:
#     type: ssh
#     config: {nodes: [lab.example.org]}

checkpointManager:
  type: default
  config:
    checkpoint_dir: .streamflow/checkpoints

failureManager:
  type: rollback
  config:
    max_retries: 3
    retry_delay: 1
