"""A child process, spoken to in JSON lines, against a clock and an output limit."""

from __future__ import annotations

import contextlib
import json
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from flowodds_search.errors import WorkflowFailure

_STARTUP_SECONDS = 60.0
# Starts a child with these ends to read, write and print to, and puts its ending on the stack.
Launch = Callable[[contextlib.ExitStack, int, int, int], None]


def new_process(command: Sequence[str], env: Mapping[str, str], cwd: str) -> Launch:
    def launch(stack: contextlib.ExitStack, reads: int, writes: int, prints: int) -> None:
        # In its own session the child misses Ctrl-C, which would otherwise look like its own crash.
        process = subprocess.Popen(
            [*command, str(reads), str(writes)],
            stdin=subprocess.DEVNULL,
            stdout=prints,
            stderr=prints,
            env=env,
            cwd=cwd,
            pass_fds=(reads, writes),
            start_new_session=True,
        )
        stack.callback(_kill, process)

    return launch


def _kill(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _pipe(reader: contextlib.ExitStack, writer: contextlib.ExitStack) -> tuple[int, int]:
    ends = os.pipe()
    reader.callback(os.close, ends[0])
    writer.callback(os.close, ends[1])
    return ends


class ChildProcess:
    """A child that has started, and waits for its one job. It lasts as long as `stack`.

    The clock runs only while the parent waits for the child, so a slow LLM costs a workflow nothing.
    """

    def __init__(self, stack: contextlib.ExitStack, launch: Launch, output_bytes: int) -> None:
        with contextlib.ExitStack() as handed_over:
            reads, self._to_child = _pipe(handed_over, stack)
            self._from_child, writes = _pipe(stack, handed_over)
            printed, prints = _pipe(stack, handed_over)
            launch(stack, reads, writes, prints)
        os.set_blocking(self._to_child, False)
        self._selector = selectors.PollSelector()
        self._selector.register(self._from_child, selectors.EVENT_READ)
        self._selector.register(printed, selectors.EVENT_READ)
        self._inbox, self._outbox, self._printed = bytearray(), bytearray(), bytearray()
        self._output_bytes = output_bytes
        self.start_clock(_STARTUP_SECONDS)
        self.exchange()

    @property
    def printed(self) -> str:
        return self._printed[: self._output_bytes].decode(errors="replace")

    def start_clock(self, seconds: float) -> None:
        self._seconds = self._seconds_left = seconds

    def exchange(self, message: Any = None) -> dict[str, Any]:
        """Send a message, if there is one, and return the child's next."""
        if message is not None:
            is_pipe_full = bool(self._outbox)
            self._outbox += json.dumps(message).encode() + b"\n"
            if not is_pipe_full:
                self._selector.register(self._to_child, selectors.EVENT_WRITE)
                self._serve(self._to_child)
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

    def _serve(self, fd: int) -> None:
        if fd == self._to_child:
            try:
                del self._outbox[: os.write(fd, self._outbox)]
            except BlockingIOError:
                return
            except BrokenPipeError:
                self._outbox.clear()
            if not self._outbox:
                self._selector.unregister(fd)
            return
        buffer = self._inbox if fd == self._from_child else self._printed
        chunk = os.read(fd, 1 << 16)
        buffer += chunk
        if len(buffer) > self._output_bytes:
            raise WorkflowFailure(f"wrote more than {self._output_bytes:,} bytes")
        if not chunk:
            if fd == self._from_child:
                raise WorkflowFailure("ended without a result: it exited, crashed or passed a resource limit")
            self._selector.unregister(fd)
