cwlVersion: v1.2
class: Workflow
doc: Mean base quality at each cycle of a sequencing run, with the reads trimmed first.
requirements:
  ScatterFeatureRequirement: {}
inputs:
  reads: File
  reads_per_chunk: {type: int, default: 100}
  length: {type: int, default: 30}
  good_quality: {type: int, default: 30}
outputs:
  report: {type: File, outputSource: merge/report}
steps:
  trim:
    in: {reads: reads, length: length}
    out: [trimmed]
    run:
      class: CommandLineTool
      baseCommand: awk
      arguments: [-v, keep=$(inputs.length), "{ print NR % 2 ? $0 : substr($0, 1, keep) }"]
      inputs:
        reads: stdin
        length: int
      stdout: trimmed.fastq
      outputs:
        trimmed: stdout
  split:
    run: ../read-quality/split.cwl
    in: {reads: trim/trimmed, reads_per_chunk: reads_per_chunk}
    out: [chunks]
  count:
    run: ../read-quality/count.cwl
    scatter: chunk
    in: {chunk: split/chunks}
    out: [counts]
  merge:
    run: ../read-quality/merge.cwl
    in: {counts: count/counts, good_quality: good_quality}
    out: [report]
