cwlVersion: v1.2
class: CommandLineTool
doc: Add up the counts of all chunks, and turn them into means.
baseCommand: awk
inputs:
  script: {type: File, default: {class: File, location: scripts/merge.awk}, inputBinding: {prefix: -f, position: 1}}
  good_quality: {type: int, inputBinding: {prefix: good=, separate: false, position: 2}}
  counts: {type: "File[]", inputBinding: {position: 3}}
stdout: quality.tsv
outputs:
  report: stdout
