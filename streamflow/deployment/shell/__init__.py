"""Everything that a location needs, built on one operation: open a process there.

A host needs a POSIX shell, tar and common utilities (GNU, BusyBox or BSD), and nothing of ours.

**Hosts** (`host.py`). A `Host` implements `open(argv)`. On that it keeps a few shells open, and offers `run(script)`,
which tries once and raises `ConnectionCut` if the answer does not arrive, and `run_each(scripts)`, which takes one
round trip. `persist(operation)` repeats an operation that is safe to repeat across cuts; for one that is not, catch
the cut, await `cut.host.reconnect(cut)` and look at what happened. `host_of(location)` finds a location's host, and
this machine's for None. `wraps` is composition: a `PrefixHost` is `docker exec -i NAME` before an inner host's argv.

**Locations** (`connector.py`). A `ShellConnector` runs, adopts and kills jobs on any location whose filesystem is a
`ShellFilesystem`. A subclass deploys in `start`, makes each location with `locate(host, ...)`, and returns them from
`locations`.

**Jobs** (`scripts.py`, `reports.py`). A queue uses the pieces without the detaching. After the text of `job.sh`, those
of `job_parts(attempt, template)` stage, then run the template and the tool in the foreground on any node, with their
caller's environment. They write `manifest` and then `exit`, or no `exit` after SIGTERM. `sf_report` and `outcome` read
those files, and `tidy(attempt)` is a script that removes what a killed job would have removed.

Scripts take their words from `quoting.quote`, and may call the functions of `job.sh` and `host.sh`.
"""
