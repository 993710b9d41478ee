version: v1.0
workflows:
  hybrid:
    type: cwl
    config:
      file: main.cwl
      settings: inputs.yml
    bindings:
      - step: /trim
        target: {deployment: lab}
      - step: /split
        target: {deployment: lab}
      - step: /count
        target: {deployment: compute}
      # /merge is not bound, so it runs on this machine.

deployments:
  lab:
    type: ssh
    config:
      nodes: [lab]
  compute:
    type: ssh
    config:
      nodes: [compute]
      tunnel: gateway
