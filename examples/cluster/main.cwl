cwlVersion: v1.2
class: Workflow
doc: Estimates pi from random points, in many independent jobs.
requirements:
  ScatterFeatureRequirement: {}
inputs:
  seeds: int[]
  points: int
outputs:
  estimate: {type: File, outputSource: combine/estimate}
steps:
  sample:
    scatter: seed
    in: {seed: seeds, points: points}
    out: [hits]
    run:
      class: CommandLineTool
      requirements:
        ResourceRequirement: {coresMin: 1, ramMin: 100}
        ToolTimeLimit: {timelimit: 300}
      baseCommand:
        - awk
        - BEGIN { srand(ARGV[1]); for (i = 0; i < ARGV[2] + 0; i++) hits += rand() ^ 2 + rand() ^ 2 < 1; print hits, i }
      inputs:
        seed: {type: int, inputBinding: {position: 1}}
        points: {type: int, inputBinding: {position: 2}}
      stdout: hits.txt
      outputs:
        hits: stdout
  combine:
    in: {counts: sample/hits}
    out: [estimate]
    run:
      class: CommandLineTool
      baseCommand: [awk, "{ hits += $1; points += $2 } END { print 4 * hits / points }"]
      inputs:
        counts: {type: "File[]", inputBinding: {}}
      stdout: pi.txt
      outputs:
        estimate: stdout
