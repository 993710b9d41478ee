# What every open shell knows, besides job.sh. sf_job_text holds that file, and sf_boundary ends each answer's parts.

unset CDPATH
sf_umask=$(umask)
sf_has() { command -v "$1" >/dev/null 2>&1; }

if [ "$(find / -prune -printf %p 2>/dev/null)" = / ]; then
    sf_list='-printf %M,%s,%T@,%C@,%i%p\n' sf_list_followed=$sf_list
elif stat -c %i / >/dev/null 2>&1; then
    sf_list='-exec stat -c %A,%s,%Y,%Z,%i%n {} +' sf_list_followed='-exec stat -L -c %A,%s,%Y,%Z,%i%n {} +'
else
    sf_list='-exec stat -f %Sp,%z,%Fm,%Fc,%i%N {} +' sf_list_followed='-exec stat -L -f %Sp,%z,%Fm,%Fc,%i%N {} +'
fi
for sf_sha1 in sha1sum shasum 'sha1 -r' 'openssl sha1 -r'; do sf_has "${sf_sha1%% *}" && break; done
sf_job_text="sf_list='$sf_list' sf_sha1='$sf_sha1'
$sf_job_text"

sf_mark() { printf %s "$sf_boundary"; }

# Runs sf_request, and prints its output, then its status and errors.
sf_answer() {
    sf_mark
    { sf_errors=$(sf_request 2>&1 >&3 3>&-); } 3>&1
    sf_code=$?
    printf '%s%s %s%s' "$sf_boundary" $sf_code "$sf_errors" "$sf_boundary"
    return $sf_code
}

sf_scan() { # [hashed] PATH...
    sf_hash=
    [ "$1" != hashed ] || { sf_hash="-type f -exec $sf_sha1 {} +"; shift; }
    sf_count=$#
    for sf_path; do [ ! -e "$sf_path" ] || set -- "$@" "//$sf_path"; done
    shift $sf_count
    [ $# = 0 ] || LC_ALL=C find -L "$@" \( -type f -o -type d \) $sf_list_followed $sf_hash
}

sf_untar() { TAR_OPTIONS= tar "$@" -xof -; }

# GNU tar would write 10 KiB at a time. With more than a pipe holds, sshd waits for each write. Others may lack -b.
sf_extract() { case $(tar --version 2>&1 </dev/null) in *GNU*) sf_untar -b 64 ;; *) sf_untar ;; esac; }

sf_claim() { # FILE TEXT: fails if the file is there
    (set -C && printf '%s\n' "$2" >"$1") 2>/dev/null
}

# A pid alone may by now be someone else's. The job's script is the process of that pid that sits in its folder.
sf_alive() { # FOLDER: sets sf_pid
    read -r sf_pid <"$1/pid" && [ "$sf_pid" -gt 0 ] || return
    if [ -r /proc/self/stat ]; then
        [ "/proc/$sf_pid/cwd" -ef "$1" ]
    else
        case $(ps -ww -o args= -p "$sf_pid") in *"$1/job.sh"*) ;; *) return 1 ;; esac
    fi
} 2>/dev/null

# Writing the pid file first keeps a job that has not yet begun from ever beginning.
sf_prevent() { [ -e "$1/pid" ] || sf_claim "$1/pid" 0; }

sf_state() { # ID FOLDER: prints nothing for a running job
    if sf_alive "$2"; then :
    elif [ -d "$2" ] && [ ! -s "$2/pid" ]; then echo "$1 unborn"
    else echo "$1 ended"
    fi
}

sf_report() { # FOLDER
    sf_line=
    { read -r sf_line <"$1/exit" && printf '%s\n' "$sf_line" && cat "$1/manifest"; } 2>/dev/null
}

# From here on a second shell reads the input. Its jobs write one short line each, which a pipe keeps whole, and this
# one alone writes their long reports.
sf_relay() {
    sf_mark
    sh | while read -r sf_id sf_code sf_folder sf_errors; do
        printf '%s%s %s %s\n' "$sf_boundary" "$sf_id" "$sf_code" "$sf_errors"
        case $sf_folder in *\\*) sf_folder=$(printf %b/ "$sf_folder") ;; esac
        [ "$sf_folder" = - ] || sf_report "$sf_folder"
        sf_mark
    done
    exit
}

# A session of its own keeps a job from the signals that end its connection, and keeps its `kill 0` from other jobs.
sf_detach() {
    if sf_has setsid; then exec setsid "$@"; fi
    if sf_has perl; then exec perl -MPOSIX -e 'setsid; exec @ARGV' "$@"; fi
    exec "$@"
}

sf_start() { # FOLDER TEXT COMMAND...
    umask 077
    mkdir -p "$1/out" ${sf_tmpdir:+"$sf_tmpdir"} && cd "$1" || exit 1
    # Whoever makes the script runs it: after a cut, the same job may be sent twice.
    set -C
    true 2>/dev/null >job.sh || { [ ! -e job.sh ] || exit 75; sf_if_full .; sf_fail "cannot write $1/job.sh"; }
    set +C
    sf_write "$sf_job_text$2" "$1/job.sh" || exit 1
    umask "$sf_umask"
    sf_path=$1
    shift 2
    sf_detach "$@" "$sf_path/job.sh"
}

# Runs in the background of the job channel.
sf_supervise() { # ID ESCAPED-FOLDER FOLDER TEXT COMMAND...
    sf_id=$1 sf_escaped=$2 sf_folder=$3
    shift 2
    echo "$sf_id received -"
    sf_errors=$(sf_start "$@" 2>&1)
    sf_code=$?
    # Whatever is still in the job's process group must not go on writing to its outputs.
    [ $sf_code = 75 ] || ! read -r sf_pid <"$sf_folder/pid" || [ "$sf_pid" -le 1 ] || kill -9 "-$sf_pid"
    [ $sf_code != 74 ] || sf_errors="$sf_errors $(sf_if_full "$sf_folder" 2>&1)"
    set -f
    set -- $sf_errors
    printf '%s %s %s %.400s\n' "$sf_id" $sf_code "$sf_escaped" "$*"
} 2>/dev/null
