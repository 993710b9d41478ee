"""SSH connections by asyncssh, shared by all in a run who use the same login."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

import asyncssh

from streamflow.core.errors import LocationError
from streamflow.core.tasks import Background
from streamflow.deployment.quoting import quote
from streamflow.deployment.shell.host import LocalHost, LoginHost
from streamflow.deployment.shell.process import BUFFER, Process
from streamflow.deployment.shell.session import ConnectionCut
from streamflow.deployment.ssh.credentials import Client
from streamflow.deployment.ssh.login import Login

_FAST_CIPHERS = "^aes128-gcm@openssh.com,aes256-gcm@openssh.com"
_PACKET = 1 << 17
"""Each packet costs far more than its bytes do."""
_IGNORE = 2
_MOST_JUMPS = 8
_SESSION_PATIENCE = 5
"""Seconds to wait for a session before going past `maxConnections`: all may be held by those who wait for us."""


class _Session(Process, asyncssh.SSHClientSession[bytes]):
    def __init__(self, siblings: set[_Session]) -> None:
        super().__init__()
        self._siblings = siblings
        self._channel: asyncssh.SSHClientChannel[bytes] | None = None
        siblings.add(self)

    def connection_made(self, chan: asyncssh.SSHClientChannel[bytes]) -> None:
        self._channel = chan
        chan.set_write_buffer_limits(BUFFER, BUFFER // 2)

    def data_received(self, data: bytes, datatype: int | None) -> None:
        (self.received if datatype is None else self.received_error)(data)

    def connection_lost(self, exc: Exception | None) -> None:
        if exc:
            self.errors = _reason(exc).encode()
        self._siblings.discard(self)
        self.finish()

    def eof_received(self) -> bool:
        self.close()
        return True

    def write(self, data: bytes) -> None:
        if self._channel and not self.ended:
            with suppress(BrokenPipeError):
                self._channel.write(data)

    def write_eof(self) -> None:
        if self._channel and not self.ended:
            self._channel.write_eof()

    def throttle(self, paused: bool) -> None:
        if self._channel:
            (self._channel.pause_reading if paused else self._channel.resume_reading)()

    def close(self) -> None:
        self.finish()
        if self._channel:
            self._channel.abort()
        else:
            self._siblings.discard(self)


@dataclass(eq=False, slots=True)
class _Connection:
    ssh: asyncssh.SSHClientConnection
    sessions: set[_Session] = field(default_factory=set)


def _reason(error: BaseException) -> str:
    if isinstance(error, OSError) and error.errno and error.errno > 0:
        return os.strerror(error.errno)
    return getattr(error, "reason", None) or getattr(error, "strerror", None) or str(error) or "timed out"


def _drop_filler(ssh: Any) -> None:
    """asyncssh sends an empty packet before each real one, which protects only CBC ciphers and slows every upload."""
    if "gcm" in ssh.get_extra_info("send_cipher") and (send := getattr(ssh, "_send_packet", None)):
        ssh._send_packet = lambda kind, *more, **named: None if kind == _IGNORE else send(kind, *more, **named)


def _existing(paths: Any) -> list[str]:
    return [path for path in map(os.path.expanduser, paths) if os.path.isfile(path)]


async def _told_to_trust(login: Login) -> bool:
    """Whether the user's own settings say `StrictHostKeyChecking no` for a host. asyncssh does not read that."""
    settings = await LocalHost().run(f"ssh -G -- {quote(login.host)}")
    return "stricthostkeychecking false" in settings.stdout.splitlines()


class _Link:
    """The connections of one login."""

    def __init__(self, login: Login, config: Mapping[str, Any], pool: _Pool) -> None:
        self._login = login
        self._config = config
        self._pool = pool
        self._connections: list[_Connection] = []
        self._connecting: asyncio.Task[_Connection] | None = None
        self._trusting = False
        self._most_sessions: int = config["maxConcurrentSessions"]

    def _live(self) -> list[_Connection]:
        self._connections = [each for each in self._connections if not each.ssh.is_closed()]
        return self._connections

    async def _another(self, jumps: int = 0) -> _Connection:
        if self._connecting is None or self._connecting.done():
            self._connecting = self._pool.background.start(self._connect(jumps))
        return await asyncio.shield(self._connecting)

    async def session(self, line: str) -> Process:
        clock = asyncio.get_running_loop().time
        deadline, refusals = clock() + _SESSION_PATIENCE, 0
        while True:
            live = self._live()
            if connection := next((each for each in live if len(each.sessions) < self._most_sessions), None):
                if session := await self._start(connection, line):
                    return session
                # The server allows fewer sessions than we thought, or has not yet freed one that we closed.
                if (refusals := refusals + 1) > 2 and connection.sessions:
                    self._most_sessions = min(self._most_sessions, len(connection.sessions))
                elif refusals > 20:
                    raise ConnectionRefusedError("the server refuses to open a session")
            elif idle := next((s for each in live for s in each.sessions if s.idle and not s.ended), None):
                idle.close()
            elif len(live) < self._config["maxConnections"] or self._most_sessions == 1 or clock() > deadline:
                await self._another()
                continue
            await asyncio.sleep(0.02)

    async def _start(self, connection: _Connection, line: str) -> _Session | None:
        session = _Session(connection.sessions)
        try:
            await connection.ssh.create_session(
                lambda: session, line, encoding=None, window=4 * BUFFER, max_pktsize=_PACKET
            )
        except BaseException as error:
            session.close()
            if isinstance(error, asyncssh.ChannelOpenError) and not connection.ssh.is_closed():
                return None
            raise
        return session

    async def _connect(self, jumps: int) -> _Connection:
        login = self._login
        given: dict[str, Any] = {"host": login.host, "port": login.port or (), "username": login.username or ()}
        try:
            known = await asyncssh.SSHClientConnectionOptions.construct(config=(), client_keys=None, **given)
            if tunnel := await self._tunnel(known.config.get("ProxyJump"), jumps):
                given["tunnel"] = tunnel
            connection = _Connection(await self._log_in(given, known))
        except asyncssh.KeyEncryptionError as error:
            raise login.refused(f"the key's passphrase is wrong ({error})") from error
        except ValueError as error:
            raise LocationError(f"cannot use the key or the SSH settings for {login}: {error}") from error
        _drop_filler(connection.ssh)
        self._connections.append(connection)
        return connection

    async def _tunnel(self, proxy_jump: Any, jumps: int) -> asyncssh.SSHClientConnection | None:
        """Jump hosts get links of their own, so that they are shared and may ask for codes too."""
        hop = self._login.tunnel
        if not hop and proxy_jump:
            for address in proxy_jump.split(","):
                hop = replace(Login.of(address.strip(), {"checkHostKey": self._login.check_host_key}), tunnel=hop)
        if not hop:
            return None
        link = self._pool.link(hop, self._config)
        if link is self or jumps > _MOST_JUMPS:
            raise LocationError(f"the jump hosts of {self._login} form a loop", hint="Check ProxyJump.")
        try:
            return (live[0] if (live := link._live()) else await link._another(jumps + 1)).ssh
        except (OSError, asyncssh.Error) as error:
            raise ConnectionError(f"its jump host {hop}: {_reason(error)}") from error

    async def _log_in(self, given: dict[str, Any], known: Any) -> asyncssh.SSHClientConnection:
        login, config, seconds = self._login, known.config, self._config["connectTimeout"]
        if login.key and not os.access(login.key, os.R_OK):
            raise LocationError(f"cannot read the key {login.key}", hint="Check `sshKey`.")
        files = config.get("UserKnownHostsFile", ["~/.ssh/known_hosts", "~/.ssh/known_hosts2"])
        files = _existing([*files, *config.get("GlobalKnownHostsFile", ["/etc/ssh/ssh_known_hosts"])])
        known_hosts = asyncssh.read_known_hosts(files) if login.check_host_key and not self._trusting else None
        # Like `ssh`, pass over the identity files that do not exist.
        keys = [login.key] if login.key else _existing(config.get("IdentityFile", ()))
        if not keys and config.get("IdentityFile"):
            keys = _existing(f"~/.ssh/id_{kind}" for kind in ("ed25519", "ecdsa", "rsa"))
        async with asyncio.timeout(seconds) as deadline:
            client = Client(login, self._pool.typed, deadline, seconds)
            try:
                return await asyncssh.connect(
                    **given,
                    client_factory=lambda: client,
                    client_keys=keys or ([] if config.get("IdentityFile") else ()),
                    passphrase=client.passphrase,
                    ignore_encrypted=True,
                    known_hosts=known_hosts,
                    encryption_algs=() if config.get("Ciphers") else _FAST_CIPHERS,
                    keepalive_interval=self._config["keepAliveInterval"],
                    keepalive_count_max=self._config["keepAliveCountMax"],
                    connect_timeout=None,
                    login_timeout=0,
                    agent_forwarding=False,
                    x11_forwarding=False,
                    request_pty=False,
                )
            except asyncssh.PermissionDenied as error:
                asked = f"; no terminal to ask '{client.unanswered[0]}'" if client.unanswered else ""
                raise login.refused(f"permission denied for {known.username}{asked}") from error
            except asyncssh.HostKeyNotVerifiable as error:
                name, port = known.host_key_alias or known.host, known.port if known.port != 22 else None
                detail = f" (it offers {client.offered_key.get_fingerprint()})" if client.offered_key else ""
                if known_hosts and any(known_hosts.match(name, "", port)):
                    raise login.changed_key(f"[{name}]:{port}" if port else name, detail) from error
                if not await _told_to_trust(login):
                    raise login.unknown_key(detail) from error
        self._trusting = True
        return await self._log_in(given, known)

    def close(self) -> None:
        for connection in self._connections:
            connection.ssh.close()


class _Pool:
    def __init__(self) -> None:
        self.users = 0
        self.background = Background()
        self.typed: dict[str, str] = {}
        self.links: dict[Login, _Link] = {}

    def link(self, login: Login, config: Mapping[str, Any]) -> _Link:
        if login not in self.links:
            self.links[login] = _Link(login, config, self)
        return self.links[login]


_pools: WeakKeyDictionary[asyncio.AbstractEventLoop, _Pool] = WeakKeyDictionary()


class AsyncSSHHost(LoginHost):
    def __init__(self, name: str, login: Login, config: Mapping[str, Any]) -> None:
        super().__init__(name, config["reconnectTimeout"])
        self._login = login
        self._pool = _pools.setdefault(asyncio.get_running_loop(), _Pool())
        self._pool.users += 1
        self._link = self._pool.link(login, config)

    async def login(self, line: str) -> Process:
        try:
            return await self._link.session(line)
        except (OSError, asyncssh.Error) as error:
            raise ConnectionCut(self, f"{self._login}: {_reason(error)}") from error
        except LocationError as error:
            raise LocationError(f"cannot reach '{self.name}': {error.message}", hint=error.hint) from error

    async def close(self) -> None:
        await super().close()
        self._pool.users -= 1
        if not self._pool.users:
            del _pools[asyncio.get_running_loop()]
            await self._pool.background.cancel()
            for link in self._pool.links.values():
                link.close()
            await asyncio.sleep(0)
