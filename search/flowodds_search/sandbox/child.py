"""The program inside the sandbox. It is passed to a fresh interpreter as text, so it imports no flowodds.

It says "started", reads one job, locks itself down, says "ready", and ends with one "result" or "error".
Every run pays for its imports, so it does without signal, threading, traceback and typing.
"""

import _thread
import collections
import contextlib
import ctypes
import json
import math
import os
import random
import re
import resource
import struct
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
else:
    Any = object

Info = collections.namedtuple("Info", ["name", "author", "content", "iteration_idx"])

# Per machine: its audit number, the number of clone, and those of unshare, setns, keyrings, fork and vfork.
_PROCESS_CALLS = {
    "x86_64": (0xC000003E, 56, (272, 308, 248, 249, 250, 57, 58)),
    "aarch64": (0xC00000B7, 220, (97, 268, 217, 218, 219)),
}


class Channel:
    def __init__(self, read_fd: int, write_fd: int) -> None:
        self._reader, self._writer = os.fdopen(read_fd, "rb"), os.fdopen(write_fd, "wb")
        self._lock = _thread.allocate_lock()

    def receive(self) -> Any:
        return json.loads(self._reader.readline())

    def send(self, **message: Any) -> None:
        self._writer.write(json.dumps(message, default=str).encode() + b"\n")
        self._writer.flush()

    def ask(self, request: dict[str, Any]) -> Any:
        with self._lock:
            self.send(ask=request)
            return self.receive()


def process_filter() -> tuple[Any, Any, Any] | None:
    """prctl, and a seccomp filter that allows threads, but no processes, namespaces or keyrings."""
    if sys.platform != "linux" or os.uname().machine not in _PROCESS_CALLS or sys.maxsize < 2**32:
        return None
    architecture, clone, forbidden = _PROCESS_CALLS[os.uname().machine]
    load, if_equal, if_any_bit, finish = 0x20, 0x15, 0x45, 0x06
    allow, refuse, not_implemented = 0x7FFF0000, 0x50000 | 1, 0x50000 | 38
    x32_bit, clone3, clone_thread = 0x40000000, 435, 0x10000
    program = [(load, 0, 0, 4), (if_equal, 1, 0, architecture), (finish, 0, 0, refuse), (load, 0, 0, 0)]
    program += [(if_any_bit, 0, 1, x32_bit), (finish, 0, 0, refuse)]
    # The flags of clone3 are out of a filter's reach; told that it is missing, libc uses clone.
    program += [(if_equal, 0, 1, clone3), (finish, 0, 0, not_implemented)]
    for call in forbidden:
        program += [(if_equal, 0, 1, call), (finish, 0, 0, refuse)]
    program += [(if_equal, 0, 3, clone), (load, 0, 0, 16), (if_any_bit, 1, 0, clone_thread)]
    program += [(finish, 0, 0, refuse), (finish, 0, 0, allow)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    header = ctypes.create_string_buffer(struct.pack("HP", len(program), ctypes.addressof(code)))
    prctl = ctypes.CDLL(None).prctl
    prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]
    return prctl, header, code


# Built before any fork, so that forks need not.
_FILTER = process_filter()


def forbid_new_processes() -> bool:
    """Install the filter, which binds root too."""
    if _FILTER is None:
        return False
    prctl, header, _ = _FILTER
    set_parent_death_signal, set_seccomp, set_no_new_privileges, filter_mode, sigkill = 1, 22, 38, 2, 9
    prctl(set_parent_death_signal, sigkill, 0, 0, 0)
    prctl(set_no_new_privileges, 1, 0, 0, 0)
    return prctl(set_seccomp, filter_mode, ctypes.addressof(header), 0, 0) == 0


def lock_down(limits: dict[str, int], is_filtered: bool = False) -> None:
    if not (is_filtered or forbid_new_processes()):
        limits["RLIMIT_NPROC"] = 1
    for name, value in limits.items():
        # A stricter limit may be in force already, and macOS refuses RLIMIT_AS.
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(getattr(resource, name), (value, value))


def agent_class(channel: Channel) -> type:
    class LLMAgentBase:
        def __init__(
            self,
            output_fields: list[str],
            agent_name: str,
            role: str = "helpful assistant",
            model: str | None = None,
            temperature: float = 0.5,
        ) -> None:
            self.output_fields, self.agent_name = output_fields, agent_name
            self.role, self.model, self.temperature = role, model, temperature

        def __repr__(self) -> str:
            return str(self.agent_name)

        def query(self, input_infos: list[Any], instruction: str, iteration_idx: int = -1) -> list[Info]:
            fields = [str(name) for name in self.output_fields]
            inputs = [
                [str(info.name), str(info.author), str(info.content), int(info.iteration_idx)]
                for info in input_infos
                if isinstance(info, Info)
            ]
            request = {"fields": fields, "role": str(self.role), "temperature": float(self.temperature)}
            values = channel.ask({**request, "inputs": inputs, "instruction": str(instruction)})
            return [Info(name, repr(self), values[name], iteration_idx) for name in fields]

        __call__ = query

    return LLMAgentBase


def execute(source: str, name: str, scope: dict[str, Any]) -> dict[str, Any]:
    exec(compile(source, name, "exec"), scope)
    return scope


def run_workflow(job: dict[str, Any], channel: Channel) -> str:
    scope: dict[str, Any] = {
        "Info": Info,
        "LLMAgentBase": agent_class(channel),
        "Counter": collections.Counter,
    }
    scope |= {module.__name__: module for module in (collections, json, math, random, re)}
    forward = execute(job["code"], "<workflow>", scope).get("forward")
    if not callable(forward):
        raise NameError("the code defines no function forward(self, taskInfo)")
    system = type("AgentSystem", (), {"forward": forward})()
    answer = system.forward(Info("task", "User", job["task"], -1))
    if answer is None:
        raise TypeError("forward returned None")
    return str(answer.content if isinstance(answer, Info) else answer)


def run_program(job: dict[str, Any], channel: Channel) -> str:
    for name, source in job["files"].items():
        os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
        with open(name, "w", encoding="utf-8", errors="replace") as file:
            file.write(source)
    sys.path.insert(0, os.getcwd())
    scope = execute(job["code"], "<program>", {"__name__": "__main__" if job["as_main"] else "solution"})
    value = eval(job["expression"], execute(job["then"], "<tests>", scope))
    return "" if value is None else str(value)


def describe(error: BaseException) -> str:
    place, step = "", error.__traceback__
    while step:
        if step.tb_frame.f_code.co_filename in ("<workflow>", "<program>"):
            place = f" (line {step.tb_lineno})"
        step = step.tb_next
    return f"{type(error).__name__}: {error}"[:1000].removesuffix(": ") + place


def main(is_filtered: bool = False) -> None:
    channel = Channel(int(sys.argv[1]), int(sys.argv[2]))
    del sys.argv[1:]
    channel.send(started=True)
    job = channel.receive()
    sys.path += job["packages"]
    random.seed(job["seed"])
    lock_down(job["limits"], is_filtered)
    channel.send(ready=True)
    try:
        ending = {"result": {"workflow": run_workflow, "program": run_program}[job["kind"]](job, channel)}
    except BaseException as error:
        ending = {"error": describe(error)}
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    channel.send(**ending)
    os._exit(0)


if __name__ == "__main__":
    main()
