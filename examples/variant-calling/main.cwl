cwlVersion: v1.2
class: Workflow
requirements:
  ScatterFeatureRequirement: {}
inputs:
  samples: string[]
outputs:
  variants: {type: File, outputSource: call/variants}
steps:
  simulate:
    run: simulate.cwl
    in: {samples: samples}
    out: [genome, reads]
  index:
    run: index.cwl
    in: {genome: simulate/genome}
    out: [indexed]
  align:
    run: align.cwl
    scatter: reads
    in: {genome: index/indexed, reads: simulate/reads}
    out: [alignments]
  sort:
    run: sort.cwl
    scatter: alignments
    in: {alignments: align/alignments}
    out: [sorted]
  call:
    run: call.cwl
    in: {genome: simulate/genome, alignments: sort/sorted}
    out: [variants]
