version: v1.0
workflows:
  variants:
    type: cwl
    config: {file: main.cwl, settings: inputs.yml}
