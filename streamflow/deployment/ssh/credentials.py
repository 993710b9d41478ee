"""Answering a server's questions, from files or from the terminal."""

from __future__ import annotations

import asyncio
import os
import select
import termios
import threading
from collections.abc import Sequence
from contextlib import suppress

import asyncssh

from streamflow.core.errors import LocationError
from streamflow.core.screen import asking
from streamflow.deployment.local_files import in_thread
from streamflow.deployment.ssh.login import Login

_TRIES = 3


def _ask_terminal(prompt: str, echo: bool, stop: threading.Event) -> str | None:
    """None without a terminal. Unlike `getpass`, it can be cancelled, and never reads the standard input."""
    with asking(), suppress(OSError, termios.error), open("/dev/tty", "r+b", buffering=0) as terminal:
        before = termios.tcgetattr(terminal)
        quiet = [*before[:3], before[3] & ~termios.ECHO | termios.ECHONL, *before[4:]]
        termios.tcsetattr(terminal, termios.TCSANOW, before if echo else quiet)
        try:
            terminal.write(prompt.encode())
            while not stop.is_set():
                if select.select([terminal], [], [], 0.1)[0]:
                    return os.fsdecode(terminal.read(4096)).rstrip("\r\n")
        finally:
            termios.tcsetattr(terminal, termios.TCSANOW, before)
    return None


def _first_line(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.readline().rstrip("\n")
    except (OSError, ValueError) as error:
        raise LocationError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from error


class Client(asyncssh.SSHClient):
    """One try to log in. `typed` holds the passwords and passphrases that have worked, so that each is typed once."""

    def __init__(self, login: Login, typed: dict[str, str], deadline: asyncio.Timeout, seconds: float) -> None:
        self.offered_key: asyncssh.SSHKey | None = None
        """A host key that `known_hosts` does not have."""
        self.unanswered: list[str] = []
        self._login = login
        self._typed = typed
        self._answers: dict[str, str] = {}
        self._deadline = deadline
        self._seconds = seconds
        self._tries = {"password": 0, "challenge": 0}
        self._password = _first_line(login.password_file) if login.password_file else None
        self._passphrase = _first_line(login.passphrase_file) if login.passphrase_file else None

    async def _ask(self, prompt: str, *, lasting: bool, echo: bool = False) -> str | None:
        if prompt in self._typed and prompt not in self._answers:
            return self._answers.setdefault(prompt, self._typed[prompt])
        self._deadline.reschedule(None)
        answer = await in_thread(lambda stop: _ask_terminal(prompt, echo, stop))
        self._deadline.reschedule(asyncio.get_running_loop().time() + self._seconds)
        if answer is None:
            self.unanswered.append(prompt.strip().rstrip(":"))
        elif lasting:
            self._answers[prompt] = answer
        return answer

    def _may_try(self, method: str) -> bool:
        # A wrong password in a file would be wrong again, and repeating it can lock the account.
        self._tries[method] += 1
        return self._tries[method] <= (1 if self._password is not None else _TRIES)

    async def passphrase(self, path: str) -> str | None:
        return self._passphrase or await self._ask(f"Passphrase for {path}: ", lasting=True)

    async def _get_password(self) -> str | None:
        return self._password or await self._ask(f"Password for {self._login}: ", lasting=True)

    async def password_auth_requested(self) -> str | None:
        return await self._get_password() if self._may_try("password") else None

    def kbdint_auth_requested(self) -> str | None:
        return "" if self._may_try("challenge") else None

    async def kbdint_challenge_received(
        self, name: str, instructions: str, lang: str, prompts: Sequence[tuple[str, bool]]
    ) -> list[str] | None:
        answers = []
        for prompt, echo in prompts:
            text = "".join(filter(str.isprintable, f"{instructions} {prompt}")).lstrip()
            words = prompt.lower()
            if "password" in words and not any(word in words for word in ("one-time", "one time", "otp", "code")):
                answer = await self._get_password()
            else:
                answer = await self._ask(f"({self._login}) {text}", lasting=False, echo=echo)
            if answer is None:
                return None
            answers.append(answer)
        return answers

    def auth_completed(self) -> None:
        self._typed.update(self._answers)

    def validate_host_public_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        self.offered_key = key
        return False
