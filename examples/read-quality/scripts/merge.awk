{ bases[$1] += $2; quality[$1] += $3; gc[$1] += $4; uncalled[$1] += $5 }
END {
    print "cycle\tbases\tmean_quality\tgc_percent\tuncalled\tverdict"
    for (cycle = 1; cycle in bases; cycle++) {
        mean = quality[cycle] / bases[cycle]
        printf "%d\t%d\t%.1f\t%.1f\t%d\t%s\n", cycle, bases[cycle], mean, 100 * gc[cycle] / bases[cycle],
            uncalled[cycle], (mean < good ? "low" : "good")
    }
}
