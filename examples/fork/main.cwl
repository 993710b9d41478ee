cwlVersion: v1.2
class: Workflow
doc: How far random walks end from where they began.
requirements:
  ScatterFeatureRequirement: {}
inputs:
  seeds: int[]
outputs:
  distances: {type: File, outputSource: summarise/distances}
steps:
  simulate:
    run: simulate.cwl
    scatter: seed
    in: {seed: seeds}
    out: [distance]
  summarise:
    run: summarise.cwl
    in: {walks: simulate/distance}
    out: [distances]
