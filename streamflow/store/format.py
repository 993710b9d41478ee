"""The layout of a run's database. Changing it means a new VERSION, and a migration from each older one."""

from __future__ import annotations

from typing import NamedTuple

VERSION = 1
DATABASE = "run.db"
CANCEL_REQUEST = "cancel"
"""A file beside the database. It reaches a runner on another login node, as a signal would not."""

SCHEMA = """
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE sources (name TEXT PRIMARY KEY, content BLOB, kind TEXT);
CREATE TABLE steps (path TEXT PRIMARY KEY, position INTEGER, parts TEXT, needs TEXT);
CREATE TABLE tallies (step TEXT PRIMARY KEY, counts TEXT);
CREATE TABLE jobs (name TEXT PRIMARY KEY, step TEXT, key TEXT, status TEXT, inputs TEXT, result TEXT, origin TEXT,
    causes TEXT, reason TEXT);
CREATE TABLE long_values (digest TEXT PRIMARY KEY, value TEXT);
CREATE TABLE attempts (job TEXT, number INTEGER, id TEXT, key TEXT, status TEXT, location TEXT, folder TEXT,
    submitted REAL, started REAL, ended REAL, detail TEXT, PRIMARY KEY (job, number));
CREATE TABLE copies (uri TEXT PRIMARY KEY, digest TEXT, stamp TEXT);
CREATE TABLE externals (uri TEXT PRIMARY KEY, stamp TEXT, digest TEXT, node TEXT);
CREATE TABLE transfers (uri TEXT PRIMARY KEY, source TEXT, purpose TEXT, files INTEGER, bytes INTEGER, started REAL,
    ended REAL);
CREATE TABLE folders (uri TEXT PRIMARY KEY, deployment TEXT, service TEXT, purpose TEXT);
"""

# One class for each table, with the same fields. Paths are stored as URIs (core.data.to_uri), which name the
# filesystem too and can hold any bytes. Fields described as JSON hold its text.


class FactRow(NamedTuple):
    """Something about the run as a whole: see `Header`, and `Definition` in `runs`.

    The value is JSON. That of `outputs` is cut into the rows `outputs/000000000` and on.
    """

    name: str
    value: str


class SourceRow(NamedTuple):
    """A file of the snapshot."""

    name: str
    content: bytes
    kind: str
    """`config` (streamflow.yml or a template), `document` (CWL), or `file`, `program` or `folder` (named by a
    document, as a default say)."""


class StepRow(NamedTuple):
    path: str
    position: int
    parts: str
    """JSON: a digest for each part of the tool, by which a later run tells what was edited."""
    needs: str
    """JSON: the paths of the steps whose outputs it reads."""


class TallyRow(NamedTuple):
    step: str
    counts: str
    """JSON: how many of its jobs have each status, how many are `expected`, and how often they were `retried`."""


class JobRow(NamedTuple):
    name: str
    step: str
    key: str
    status: str
    """waiting, queued, running, succeeded, reused, failed, cancelled, or superseded (no longer part of the run)."""
    inputs: str
    """JSON: by port, with digests in place of locations. `{"$value": digest}` refers to `long_values`."""
    result: str | None
    """JSON: see `engine.results.Result`. A job that is being made again keeps its last one."""
    origin: str | None
    """The execution that gave the result, in whichever run: `RUN_ID JOB_NAME ATTEMPT`."""
    causes: str | None
    """JSON: why each charged re-execution was needed, and last, if it has failed, why that was."""
    reason: str | None
    """Why a result of the source run could not be reused."""


class ValueRow(NamedTuple):
    digest: str
    value: str


class AttemptRow(NamedTuple):
    job: str
    number: int
    id: str
    key: str
    status: str
    """queued, running, succeeded, failed, cancelled, lost, unreachable (it may still be running, and can be adopted),
    or abandoned (it may still be running, and is to be killed)."""
    location: str
    folder: str
    submitted: float
    started: float | None
    ended: float | None
    detail: str
    """JSON: deployment, service, and any of queue_id, exit_code, cause, stderr, stdout_file, stderr_file,
    peak_memory, exhausted, shared, tmpdir."""


class CopyRow(NamedTuple):
    """A replica other than the place where the content was made."""

    uri: str
    digest: str
    stamp: str


class ExternalRow(NamedTuple):
    """A file or directory that the run read and did not make."""

    uri: str
    stamp: str
    digest: str | None
    node: str | None


class TransferRow(NamedTuple):
    uri: str
    source: str
    purpose: str
    """input, checkpoint or delivery."""
    files: int
    bytes: int
    started: float
    ended: float


class FolderRow(NamedTuple):
    """A folder through which the run reached a filesystem."""

    uri: str
    deployment: str
    service: str | None
    purpose: str
    """`work` if the run made it and owns all beneath it; `input` if it is the user's, or an earlier run's."""


Row = (
    FactRow
    | SourceRow
    | StepRow
    | TallyRow
    | JobRow
    | ValueRow
    | AttemptRow
    | CopyRow
    | ExternalRow
    | TransferRow
    | FolderRow
)

TABLES: dict[type, str] = {
    FactRow: "facts",
    SourceRow: "sources",
    StepRow: "steps",
    TallyRow: "tallies",
    JobRow: "jobs",
    ValueRow: "long_values",
    AttemptRow: "attempts",
    CopyRow: "copies",
    ExternalRow: "externals",
    TransferRow: "transfers",
    FolderRow: "folders",
}
