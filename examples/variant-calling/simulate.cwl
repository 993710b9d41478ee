cwlVersion: v1.2
class: CommandLineTool
baseCommand: awk
inputs:
  script:
    type: File
    default: {class: File, location: simulate.awk}
    inputBinding: {position: 1, prefix: -f}
  samples: {type: "string[]", inputBinding: {position: 2}}
outputs:
  genome: {type: File, outputBinding: {glob: genome.fa}}
  reads: {type: "File[]", outputBinding: {glob: "*.fq"}}
