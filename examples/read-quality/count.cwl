cwlVersion: v1.2
class: CommandLineTool
doc: Count bases and sum qualities at each cycle.
baseCommand: awk
inputs:
  script: {type: File, default: {class: File, location: scripts/count.awk}, inputBinding: {prefix: -f, position: 1}}
  chunk: {type: File, inputBinding: {position: 2}}
stdout: $(inputs.chunk.nameroot).tsv
outputs:
  counts: stdout
