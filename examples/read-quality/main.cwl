cwlVersion: v1.2
class: Workflow
doc: Mean base quality, GC content and uncalled bases at each cycle of a sequencing run.
requirements:
  ScatterFeatureRequirement: {}
inputs:
  reads:
    type: File
    doc: FASTQ, with four lines a read and Phred+33 qualities.
  reads_per_chunk: {type: int, default: 100}
  good_quality:
    type: int
    default: 30
    doc: A cycle whose mean quality is below this is marked as low.
outputs:
  report: {type: File, outputSource: merge/report}
steps:
  split:
    run: split.cwl
    in: {reads: reads, reads_per_chunk: reads_per_chunk}
    out: [chunks]
  count:
    run: count.cwl
    scatter: chunk
    in: {chunk: split/chunks}
    out: [counts]
  merge:
    run: merge.cwl
    in: {counts: count/counts, good_quality: good_quality}
    out: [report]
