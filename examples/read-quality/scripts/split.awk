(NR - 1) % (4 * size) == 0 {
    if (chunk) close(chunk)
    chunk = sprintf("chunk-%05d.fastq", ++chunks)
}
{ print > chunk }
