version: v1.0
workflows:
  walks:
    type: cwl
    config: {file: main.cwl, settings: inputs.yml}
