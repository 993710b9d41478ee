# Run `pip install .` in this folder first.
version: v1.0
workflows:
  read-quality:
    type: cwl
    config: {file: ../read-quality/main.cwl, settings: ../read-quality/inputs.yml}
    bindings:
      - step: /count
        target: [{deployment: large}, {deployment: small}]
        filters: [two-to-one]
deployments:
  large: {type: local, workdir: .streamflow/large}
  small: {type: local, workdir: .streamflow/small}
bindingFilters:
  two-to-one:
    type: weighted
    config:
      weights: {large: 2, small: 1}
failureManager:
  type: journal
  config: {file: failures.jsonl}
