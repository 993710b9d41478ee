cwlVersion: v1.2
class: Workflow
requirements:
  ScatterFeatureRequirement: {}
inputs:
  starts: int[]
  width: int
outputs:
  total: {type: File, outputSource: add/total}
steps:
  count:
    scatter: start
    in: {start: starts, width: width}
    out: [count]
    run:
      class: CommandLineTool
      baseCommand: [sh, -c, 'seq "$0" `expr "$0" + "$1" - 1` | factor | awk "NF == 2" | wc -l']
      inputs:
        start: {type: int, inputBinding: {position: 1}}
        width: {type: int, inputBinding: {position: 2}}
      outputs:
        count: stdout
  add:
    in: {counts: count/count}
    out: [total]
    run:
      class: CommandLineTool
      baseCommand: [awk, "{ total += $1 } END { print total }"]
      stdout: total.txt
      inputs:
        counts: {type: "File[]", inputBinding: {}}
      outputs:
        total: stdout
