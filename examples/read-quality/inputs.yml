# 600 simulated reads of 40 bases, whose quality falls towards the end.
reads: {class: File, path: data/reads.fastq}
