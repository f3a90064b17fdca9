"""A child process, spoken to in JSON lines, against a clock and an output limit."""

from __future__ import annotations

import contextlib
import json
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from typing import Any

from flowodds_search.errors import WorkflowFailure

_STARTUP_SECONDS = 60.0


class ChildProcess:
    """The clock runs only while the parent waits for the child, so a slow LLM costs a workflow nothing."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], cwd: str, output_bytes: int) -> None:
        child_reads, self._to_child = os.pipe()
        self._from_child, child_writes = os.pipe()
        try:
            # In its own session the child misses Ctrl-C, which would otherwise look like its own crash.
            self._process = subprocess.Popen(
                [*command, str(child_reads), str(child_writes)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=env,
                cwd=cwd,
                pass_fds=(child_reads, child_writes),
                start_new_session=True,
            )
        except OSError:
            os.close(self._to_child)
            os.close(self._from_child)
            raise
        finally:
            os.close(child_reads)
            os.close(child_writes)
        assert self._process.stdout is not None
        self._stdout = self._process.stdout
        os.set_blocking(self._to_child, False)
        self._selector = selectors.PollSelector()
        self._selector.register(self._from_child, selectors.EVENT_READ)
        self._selector.register(self._stdout.fileno(), selectors.EVENT_READ)
        self._inbox, self._outbox, self._printed = bytearray(), bytearray(), bytearray()
        self._output_bytes = output_bytes
        self.start_clock(_STARTUP_SECONDS)

    @property
    def printed(self) -> str:
        return self._printed[: self._output_bytes].decode(errors="replace")

    def start_clock(self, seconds: float) -> None:
        self._seconds = self._seconds_left = seconds

    def exchange(self, message: Any = None) -> dict[str, Any]:
        """Send a message, if there is one, and return the child's next."""
        if message is not None:
            if not self._outbox:
                self._selector.register(self._to_child, selectors.EVENT_WRITE)
            self._outbox += json.dumps(message).encode() + b"\n"
        while b"\n" not in self._inbox:
            started = time.monotonic()
            for key, _ in self._selector.select(max(self._seconds_left, 0)):
                self._serve(key.fd)
            self._seconds_left -= time.monotonic() - started
            if self._seconds_left <= 0:
                raise WorkflowFailure(f"ran for more than {self._seconds:g} s")
        line, _, self._inbox = self._inbox.partition(b"\n")
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(received := json.loads(line), dict):
                return received
        raise WorkflowFailure("wrote to the sandbox's channel")

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._selector.close()
        self._stdout.close()
        os.close(self._to_child)
        os.close(self._from_child)

    def _serve(self, fd: int) -> None:
        if fd == self._to_child:
            try:
                del self._outbox[: os.write(fd, self._outbox)]
            except BrokenPipeError:
                self._outbox.clear()
            if not self._outbox:
                self._selector.unregister(fd)
            return
        buffer = self._inbox if fd == self._from_child else self._printed
        chunk = os.read(fd, 1 << 20)
        buffer += chunk
        if len(buffer) > self._output_bytes:
            raise WorkflowFailure(f"wrote more than {self._output_bytes:,} bytes")
        if not chunk:
            if fd == self._from_child:
                raise WorkflowFailure("ended without a result: it exited, crashed or passed a resource limit")
            self._selector.unregister(fd)
