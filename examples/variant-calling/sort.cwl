cwlVersion: v1.2
class: CommandLineTool
hints:
  DockerRequirement: {dockerPull: "quay.io/biocontainers/samtools:1.16.1--h6899075_1"}
baseCommand: [samtools, addreplacerg]
requirements:
  ShellCommandRequirement: {}
arguments:
  - {prefix: -r, valueFrom: "ID:$(inputs.alignments.nameroot)"}
  - {prefix: -r, valueFrom: "SM:$(inputs.alignments.nameroot)"}
  - {prefix: -o, valueFrom: named.sam}
  - $(inputs.alignments.path)
  - {valueFrom: "&& samtools sort named.sam", shellQuote: false}
  - {prefix: -o, valueFrom: $(inputs.alignments.nameroot).bam}
inputs:
  alignments: File
outputs:
  sorted: {type: File, outputBinding: {glob: "*.bam"}}
