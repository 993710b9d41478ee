# Prints for each cycle: its number, bases, the sum of their qualities, G or C bases, uncalled bases.
BEGIN {
    OFS = "\t"
    for (code = 33; code < 127; code++) phred[sprintf("%c", code)] = code - 33
}
NR % 4 == 2 { sequence = $0 }
NR % 4 == 0 {
    for (cycle = 1; cycle <= length(sequence); cycle++) {
        base = substr(sequence, cycle, 1)
        bases[cycle]++
        quality[cycle] += phred[substr($0, cycle, 1)]
        gc[cycle] += base == "G" || base == "C"
        uncalled[cycle] += base == "N"
    }
}
END { for (cycle = 1; cycle in bases; cycle++) print cycle, bases[cycle], quality[cycle], gc[cycle], uncalled[cycle] }
