"""Sandboxes forked from one waiting interpreter, since starting a new one costs more than a run's requests.

Where the machine does not allow it, each is started by bubblewrap, like a lone one.
"""

from __future__ import annotations

import contextlib
import json
import os
import socket
import subprocess
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import resources

from flowodds_search.errors import Outage, WorkflowFailure
from flowodds_search.sandbox import _MB, Sandbox, _child_source, _command, _environment, bubblewrap
from flowodds_search.sandbox.process import ChildProcess

# They hold within the sandbox's own user namespace, and only until forker.py has isolated a fork.
_CAPABILITIES = ("--cap-add", "CAP_SYS_ADMIN", "--cap-add", "CAP_NET_ADMIN", "--cap-add", "CAP_SETPCAP")


class _Forker:
    """Starts with the first fork, and ends when its socket is closed, also by the death of this process."""

    def __init__(self, scratch_mb: int) -> None:
        self.scratch_mb, self.works = scratch_mb, True
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def fork(self, stack: contextlib.ExitStack, reads: int, writes: int, prints: int) -> None:
        leash, far_end = socket.socketpair()
        stack.enter_context(leash)
        with far_end, self._lock:
            if self._process is None:
                self._start()
            socket.send_fds(self._requests, [b"."], [reads, writes, prints, far_end.fileno()])
        stack.callback(_let_go, leash)

    def close(self) -> None:
        with self._lock:
            self.works = False
            if self._process is not None:
                with self._requests, contextlib.suppress(OSError):
                    self._requests.shutdown(socket.SHUT_WR)
                self._process.wait()

    def _start(self) -> None:
        scratch, size = bubblewrap.SCRATCH, self.scratch_mb * _MB
        # That option would tie it to the thread that happens to ask first.
        prefix = [part for part in bubblewrap.find(size) if part != "--die-with-parent"]
        visible = [path for path in bubblewrap.visible_paths() if os.path.exists(path)]
        inside = [os.path.relpath(path, scratch) for path in visible if path.startswith(f"{scratch}/")]
        source = resources.files(__package__).joinpath("forker.py").read_text(encoding="utf-8")
        program = [*_command(source), _child_source(), json.dumps([scratch, size, inside])]
        self._requests, far_end = socket.socketpair()
        with far_end:
            # As the first process of its namespace, it takes every fork with it.
            self._process = subprocess.Popen(
                [*prefix, "--as-pid-1", *_CAPABILITIES, *program],
                stdin=far_end.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=_environment(scratch),
                cwd="/",
                start_new_session=True,
            )


def _let_go(leash: socket.socket) -> None:
    """Returns once the fork is dead. If the forker does not say so, they were both ended from outside."""
    with contextlib.suppress(OSError):
        leash.shutdown(socket.SHUT_WR)
        if leash.recv(1):
            return
    raise Outage("the sandbox was ended from outside")


@dataclass(frozen=True)
class _Forking(Sandbox):
    forker: _Forker = field(kw_only=True)

    def _spawn(self, stack: contextlib.ExitStack) -> ChildProcess:
        # The scratch folder's size is the forker's, and a copy may have been given another.
        if self.forker.works and self.scratch_mb == self.forker.scratch_mb and self.isolated:
            try:
                with contextlib.ExitStack() as attempt:
                    child = ChildProcess(attempt, self.forker.fork, self.output_mb * _MB)
                    stack.enter_context(attempt.pop_all())
                    return child
            except (OSError, WorkflowFailure, Outage):
                self.forker.works = False
        return super()._spawn(stack)


@contextlib.contextmanager
def forking(sandbox: Sandbox) -> Iterator[Sandbox]:
    """The same sandbox, quicker to start. Every run must end within the block."""
    # A subclass may run code in its own way.
    if type(sandbox) is not Sandbox:
        yield sandbox
        return
    with contextlib.closing(_Forker(sandbox.scratch_mb)) as forker:
        yield _Forking(**vars(sandbox), forker=forker)
