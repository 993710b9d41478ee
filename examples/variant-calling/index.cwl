cwlVersion: v1.2
class: CommandLineTool
hints:
  DockerRequirement: {dockerPull: "quay.io/biocontainers/bwa:0.7.17--hed695b0_7"}
requirements:
  InitialWorkDirRequirement:
    listing: [$(inputs.genome)]
baseCommand: [bwa, index]
arguments: [$(inputs.genome.basename)]
inputs:
  genome: File
outputs:
  indexed:
    type: File
    secondaryFiles: [.amb, .ann, .bwt, .pac, .sa]
    outputBinding: {glob: $(inputs.genome.basename)}
