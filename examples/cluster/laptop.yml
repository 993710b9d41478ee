version: v1.0
workflows:
  pi:
    type: cwl
    config: {file: main.cwl, settings: inputs.yml}
