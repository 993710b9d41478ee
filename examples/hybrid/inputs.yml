reads: {class: File, path: ../read-quality/data/reads.fastq}
