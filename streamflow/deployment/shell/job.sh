# The functions of every job script. Every name starts with sf_, since an exported variable would reach the tool.
# host.sh sets sf_list and sf_sha1. A path in a listing starts with three slashes, which no name can imitate.

sf_fail() { printf '%s\n' "$*" >&2; exit 1; }

sf_remove() { rm -rf "$@" 2>/dev/null || { chmod -R u+rwX "$@" 2>/dev/null; rm -rf "$@"; }; }

# Some shells report every failed write as an I/O error.
sf_if_full() { [ "$(df -Pk "$1" | awk 'NR == 2 { print $4 }')" != 0 ] || echo 'No space left on device' >&2; }

sf_write() { # TEXT FILE
    [ ! -h "$2" ] || rm -f "$2"
    printf %s "$1" >"$2" || { sf_if_full "${2%/*}"; return 1; }
}

sf_need() { for sf_path; do [ -e "$sf_path" ] || sf_fail "$sf_path is missing"; done; }

sf_folder() { [ ! -h "$1" ] || rm -f "$1"; mkdir -p "$1"; }

sf_copy() { # SOURCE PATH
    sf_need "$1"
    if [ -d "$1" ]; then
        # cp fails on a dangling link, which find leaves out.
        sf_folder "$2" && { cp -RLpf "$1/." "$2" 2>/dev/null || (
            chmod -R u+w "$2" && cd "$1" && find -L . \( -type d -o -type f \) -exec sh -c 'for f; do
                if [ -d "$f" ]; then mkdir -p "$0/$f"; else cp -pf "$f" "$0/$f"; fi || exit; done' "$2" {} +
        ); }
    else
        rm -f "$2" && cp -p "$1" "$2"
    fi && chmod -R u+w "$2"
}

# Prints the processes ROOTS, those with one of MARKS in their environment, and their descendants, groups and sessions.
sf_members() { # ROOTS MARKS
    if [ -r /proc/self/stat ]; then
        grep -lszF -e "$2" /proc/[0-9]*/environ || grep -lsF -e "$2" /proc/[0-9]*/environ
        cat /proc/[0-9]*/stat
    else
        ps -A -o pid= -o state= -o ppid= -o pgid=
    fi 2>/dev/null | awk -v roots="$1" '
        BEGIN { for (n = split(roots, root); n; n--) member[root[n]] }
        /^\/proc\// { split($0, part, "/"); member[part[3]]; next }
        { pid = $1; if (!sub(/.*\) /, "")) sub(/^ *[0-9]+ +/, "") }
        $1 !~ /^Z/ { parent[pid] = $2; group[pid] = $3; session[pid] = $4 }
        END {
            do {
                grown = 0
                for (pid in parent) if (!(pid in member))
                    if (parent[pid] in member || group[pid] in member || session[pid] in member) {
                        member[pid]
                        grown = 1
                    }
            } while (grown)
            for (pid in parent) if (pid in member) print pid
        }'
}

sf_signal() { # SIGNAL PID...: leaves in sf_pids those that were there to get it
    sf_number=$1 sf_pids=
    shift
    for sf_pid; do
        case " $$ $sf_spared " in *" $sf_pid "*) continue ;; esac
        ! kill "-$sf_number" "$sf_pid" 2>/dev/null || sf_pids="$sf_pids $sf_pid"
    done
}

# Sends SIGNAL, gives two seconds to end, and kills what is left.
sf_end() { # SIGNAL ROOTS MARKS
    sf_signal "$1" $(sf_members "$2" "$3")
    [ "$sf_pids" ] || return 0
    for sf_pause in 0.02 0.08 0.1 0.2 0.3 0.3 0.5 0.5; do
        [ "$sf_pids" ] || break
        sleep $sf_pause 2>/dev/null || sleep 1
        sf_signal 0 $sf_pids
    done
    for sf_pause in 1 2 3 4 5; do
        sf_signal 9 $(sf_members "$2$sf_pids" "$3")
        [ "$sf_pids" ] || break
    done
}

sf_clock() { read -r _ _ _ _ sf_latest </proc/loadavg && IFS=. read -r sf_now _ </proc/uptime; } 2>/dev/null

# Whether the tool may have left a process. Linux hands out pids in order, so a short job is cleared without a fork.
sf_suspect() { # FIRST-PID START-TIME
    sf_clock && [ $((sf_now - $2)) -lt 5 ] && [ "$sf_latest" -ge "$1" ] && [ $((sf_latest - $1)) -lt 300 ] || return 0
    sf_pid=$1 sf_own=
    while [ $((sf_pid += 1)) -le "$sf_latest" ]; do
        [ -O /proc/$sf_pid ] && read -r sf_line </proc/$sf_pid/stat || continue
        [ "$sf_own" ] || { read -r sf_own </proc/$$/stat; set -- ${sf_own##*) }; sf_own=$4; }
        set -- ${sf_line##*) }
        # Its session is innocent if it is older than this job, or is another job's.
        [ "$4" != "$sf_own" ] && { [ "$4" -lt $$ ] || [ -e "/proc/$4/cwd/job.sh" ]; } || return 0
    done 2>/dev/null
    return 1
}

sf_watch() { # SECONDS MARK
    trap 'kill $! 2>/dev/null; exit' USR1
    sleep "$1" &
    wait $! && [ ! -e exit ] || exit
    trap '' USR1
    true >expired
    sf_spared=$(exec sh -c 'echo $PPID')
    sf_end 15 $$ "$2"
    sf_cleanup
}

# Overwrites the lines of $sf_secrets in the logs.
sf_mask() {
    for sf_path; do
        [ ! -s "$sf_path" ] || LC_ALL=C sf_secrets=$sf_secrets awk '
            BEGIN { count = split(ENVIRON["sf_secrets"], secret, "\n") }
            {
                for (n = 1; n <= count; n++) if (secret[n] != "") {
                    for (done = ""; (at = index($0, secret[n])); $0 = substr($0, at + length(secret[n])))
                        done = done substr($0, 1, at - 1) "***"
                    $0 = done $0
                }
                print
            }' <"$sf_path" >"$sf_path.new" && mv -f "$sf_path.new" "$sf_path" 2>/dev/null
    done
}

sf_manifest() { # FOLDER FIND-EXPRESSION...
    sf_path=$1
    shift
    [ "$PWD" = "$sf_path" ] && [ ! -h out ] && LC_ALL=C find "//$sf_path/out" $sf_list "$@" && echo end///
}

sf_contents='for f; do printf "contents %s%s\n" "$(od -An -v -tx1 <"$f" | tr -d " \n")" "$f"; done'

# The job script defines sf_tool, sf_describe, sf_tidy and sf_cleanup, and calls this in the attempt's folder.
sf_job() { # TMPDIR MARK TIME-LIMIT
    exec </dev/null >>stdout.log 2>>stderr.log
    trap 'sf_cleanup; sf_tidy; exit 143' TERM HUP
    [ -d "$1" ] || (umask 077 && mkdir -p "$1") || { echo 1 staging >exit; exit 74; }
    [ ! "$3" ] || { sf_watch "$3" "$2" >/dev/null 2>&1 & sf_watcher=$!; }
    sf_clock || sf_latest=0 sf_now=0
    set -- "$2" "$3" "$sf_latest" "$sf_now"
    sf_why=
    sf_tool
    sf_code=$?
    [ ! "$2" ] || { kill -USR1 $sf_watcher; wait $sf_watcher; } 2>/dev/null
    [ ! -e expired ] || sf_why=time
    # A scheduler signals the tool and this script one after the other. Its signal must find us still here.
    case $sf_code:$sf_why in 137: | 143:) sleep 1 ;; esac
    ! sf_suspect "$3" "$4" || sf_end 0 $$ "$1"
    sf_tidy
    sf_describe >manifest 2>/dev/null
    echo "$sf_code $sf_why" >exit || exit 74
}
