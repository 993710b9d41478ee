# Writes genome.fa, and NAME.fq for each name given. The Nth sample differs from the genome at position N * 1000.
function random(limit) { state = state * 16807 % 2147483647; return int(state / 2147483647 * limit) }

BEGIN {
    state = 42
    size = ARGC * 1000
    for (i = 0; i < size; i++) genome = genome substr("ACGT", 1 + random(4), 1)
    print ">chr1\n" genome > "genome.fa"
    for (i = 0; i < 100; i++) quality = quality "I"
    for (n = 1; n < ARGC; n++) {
        at = n * 1000
        changed = substr("CGTA", index("ACGT", substr(genome, at, 1)), 1)
        own = substr(genome, 1, at - 1) changed substr(genome, at + 1)
        for (i = 0; i < size / 4; i++)
            print "@read" i "\n" substr(own, 1 + random(size - 99), 100) "\n+\n" quality > (ARGV[n] ".fq")
    }
}
