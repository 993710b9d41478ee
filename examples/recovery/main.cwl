cwlVersion: v1.2
class: Workflow
inputs: {}
outputs:
  total: {type: File, outputSource: total/out}
steps:
  numbers:
    in: {}
    out: [out]
    run:
      class: CommandLineTool
      baseCommand: [awk, "BEGIN { for (n = 1; n <= 100; n++) print n }"]
      inputs: {}
      outputs: {out: stdout}
  squares:
    in: {numbers: numbers/out}
    out: [out]
    run:
      class: CommandLineTool
      baseCommand: [awk, "{ print $1 * $1 }"]
      inputs: {numbers: stdin}
      outputs: {out: stdout}
  total:
    in: {squares: squares/out}
    out: [out]
    run:
      class: CommandLineTool
      baseCommand: [sh, -c, "sleep 3; awk '{ sum += $1 } END { print sum }'"]
      inputs: {squares: stdin}
      stdout: total.txt
      outputs: {out: stdout}
