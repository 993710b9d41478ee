cwlVersion: v1.2
class: CommandLineTool
doc: Cut a FASTQ file into chunks of whole reads.
baseCommand: awk
inputs:
  script: {type: File, default: {class: File, location: scripts/split.awk}, inputBinding: {prefix: -f, position: 1}}
  reads_per_chunk: {type: int, inputBinding: {prefix: size=, separate: false, position: 2}}
  reads: {type: File, inputBinding: {position: 3}}
outputs:
  chunks: {type: "File[]", outputBinding: {glob: "chunk-*.fastq"}}
