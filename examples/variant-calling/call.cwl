cwlVersion: v1.2
class: CommandLineTool
hints:
  DockerRequirement: {dockerPull: "quay.io/biocontainers/bcftools:1.16--hfe4b78e_1"}
requirements:
  InitialWorkDirRequirement:
    listing: [$(inputs.genome)]       # bcftools writes an index beside it
baseCommand: [sh, -ec, 'bcftools mpileup -o pileup.bcf -f "$0" "$@"; bcftools call -mv -o variants.vcf pileup.bcf']
arguments: [$(inputs.genome.basename)]
inputs:
  genome: File
  alignments: {type: "File[]", inputBinding: {position: 1}}
outputs:
  variants: {type: File, outputBinding: {glob: variants.vcf}}
