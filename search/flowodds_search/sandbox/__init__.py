"""The only place where generated code runs. docs/sandbox.md says what is contained."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib import resources
from typing import Any, NamedTuple

from flowodds_search.errors import Outage, SandboxUnavailable, WorkflowFailure
from flowodds_search.sandbox import bubblewrap
from flowodds_search.sandbox.process import ChildProcess, new_process

_MB = 1 << 20


class ProgramResult(NamedTuple):
    value: str
    printed: str
    error: str | None


@dataclass(frozen=True)
class Sandbox:
    """Limits for one execution. Each gets a fresh process and an empty scratch folder.

    Attributes:
        allow_unisolated: run even where bubblewrap does not work, with the user's files and network in reach.
        seconds: the child's own time; waiting for the LLM is not counted.
        llm_calls: the most that one workflow may make on one task.
    """

    allow_unisolated: bool = False
    seconds: float = 10.0
    memory_mb: int = 1024
    output_mb: int = 4
    scratch_mb: int = 64
    llm_calls: int = 50

    @property
    def isolated(self) -> bool:
        return not isinstance(bubblewrap.find(self.scratch_mb * _MB), str)

    def require(self) -> None:
        """Call this before paying for code that could not be run."""
        if os.name != "posix":
            raise SandboxUnavailable("generated code can only be run on Linux or macOS; on Windows, use WSL")
        if not (self.isolated or self.allow_unisolated):
            raise SandboxUnavailable(
                f"this runs generated code, and {bubblewrap.find(self.scratch_mb * _MB)}. "
                f"{bubblewrap.remedy()}. "
                "Or pass --allow-unisolated (allow_unisolated=True) to let that code reach "
                "your files and the network"
            )

    def run_workflow(self, code: str, task: str, ask: Callable[[Any], Any], *, seed: str = "") -> str:
        """Run an ADAS `forward` function, whose agents are answered by `ask` in this process.

        Whatever `ask` raises ends the child at once, so a workflow cannot turn an outage into an answer.
        """
        with self._start({"kind": "workflow", "code": code, "task": task, "seed": seed}) as child:
            message, calls = child.exchange(), 0
            while "ask" in message:
                calls += 1
                if calls > self.llm_calls:
                    raise WorkflowFailure(f"made more than {self.llm_calls} LLM calls on one task")
                message = child.exchange(ask(message["ask"]))
            return _result(message)

    def run_program(
        self,
        code: str,
        *,
        then: str = "",
        expression: str = "None",
        files: Mapping[str, str] | None = None,
        as_main: bool = False,
    ) -> ProgramResult:
        """Run `code`, then `then` in the same scope, and give the text of `expression`."""
        job = {"code": code, "then": then, "expression": expression, "files": files or {}, "as_main": as_main}
        with self._start({"kind": "program", "seed": "", **job}) as child:
            try:
                return ProgramResult(_result(child.exchange()), child.printed, None)
            except WorkflowFailure as failure:
                return ProgramResult("", child.printed, str(failure))

    @contextlib.contextmanager
    def _start(self, job: dict[str, Any]) -> Iterator[ChildProcess]:
        self.require()
        limits = {
            "RLIMIT_AS": self.memory_mb * _MB,
            "RLIMIT_CPU": math.ceil(self.seconds) + 1,
            "RLIMIT_FSIZE": self.scratch_mb * _MB,
            "RLIMIT_NOFILE": 64,
            "RLIMIT_CORE": 0,
        }
        with contextlib.ExitStack() as stack:
            try:
                child = self._spawn(stack)
                child.exchange({**job, "limits": limits, "packages": bubblewrap.package_folders()})
            except (OSError, WorkflowFailure) as error:
                # No generated code has run yet, so the fault is the machine's.
                raise Outage(f"the sandbox did not start: {error}") from None
            child.start_clock(self.seconds)
            yield child

    def _spawn(self, stack: contextlib.ExitStack) -> ChildProcess:
        prefix = bubblewrap.find(self.scratch_mb * _MB)
        if isinstance(prefix, str):
            folder = tempfile.TemporaryDirectory(prefix="flowodds-", ignore_cleanup_errors=True)
            prefix, home = (), stack.enter_context(folder)
        else:
            home = bubblewrap.SCRATCH
        command = [*prefix, *_command(_child_source())]
        launch = new_process(command, _environment(home), "/" if prefix else home)
        return ChildProcess(stack, launch, self.output_mb * _MB)


def _command(source: str) -> list[str]:
    return [bubblewrap.interpreter(), "-S", "-P", "-B", "-c", source]


def _environment(home: str) -> dict[str, str]:
    env = {"HOME": home, "TMPDIR": home, "PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "MPLBACKEND": "Agg"}
    return env | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"}


def _result(message: dict[str, Any]) -> str:
    if not isinstance(message.get("result"), str):
        raise WorkflowFailure(_clean(str(message.get("error", "wrote to the sandbox's channel"))[:1100]))
    return _clean(message["result"])


def _clean(text: str) -> str:
    return text.encode("utf-8", "replace").decode()


@functools.cache
def _child_source() -> str:
    return resources.files(__name__).joinpath("child.py").read_text(encoding="utf-8")
