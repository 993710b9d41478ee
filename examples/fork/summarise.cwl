cwlVersion: v1.2
class: CommandLineTool
baseCommand: [sh, -c, 'sort -Z "$@"', sh]
inputs:
  walks: {type: "File[]", inputBinding: {position: 1}}
stdout: distances.txt
outputs:
  distances: stdout
