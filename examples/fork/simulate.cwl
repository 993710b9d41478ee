cwlVersion: v1.2
class: CommandLineTool
baseCommand: awk
arguments:
  - -v
  - seed=$(inputs.seed)
  - "BEGIN { srand(seed); for (i = 0; i < 1000000; i++) x += rand() < 0.5 ? -1 : 1; print (x < 0 ? -x : x) }"
inputs:
  seed: int
stdout: distance.txt
outputs:
  distance: stdout
