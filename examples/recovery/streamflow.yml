version: v1.0
workflows:
  sum-of-squares:
    type: cwl
    config: {file: main.cwl}
    bindings:
      - {step: /squares, target: {deployment: lab}}
      - {step: /total, target: {deployment: lab}}
deployments:
  lab:
    type: ssh
    workdir: DISK
    config: {nodes: ["127.0.0.1:2222"], sshKey: key, checkHostKey: false}
checkpointManager: {type: default, enabled: false, config: {checkpoint_dir: checkpoints}}
failureManager: {type: rollback, config: {max_retries: 2, retry_delay: 1}}
