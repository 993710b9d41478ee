cwlVersion: v1.2
class: CommandLineTool
hints:
  DockerRequirement: {dockerPull: "quay.io/biocontainers/bwa:0.7.17--hed695b0_7"}
baseCommand: [bwa, mem]
arguments: [-t, $(runtime.cores), $(inputs.genome.path), $(inputs.reads.path)]
stdout: $(inputs.reads.nameroot).sam
inputs:
  genome:
    type: File
    secondaryFiles: [.amb, .ann, .bwt, .pac, .sa]
  reads: File
outputs:
  alignments: stdout
