"""The user's own `evaluate`, named as FILE.py:FUNCTION. It is trusted, and runs in this process."""

from __future__ import annotations

import ast
import importlib
import importlib.util
import inspect
import math
import sys
import time
import traceback
from collections.abc import Awaitable, Callable, Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from flowodds.digest import digest
from flowodds.errors import InputError
from flowodds.experiments.evaluator import Bill, Measured, Stop
from flowodds.outcome import Outcome
from flowodds.task import Task
from flowodds.workflow import Workflow


class FunctionEvaluator:
    """The function returns a score, an `Outcome`, or a dict of "score", "answer", "cost" and "seconds"."""

    cost_unit: str | None = None

    def __init__(self, target: str, timeout: float | None = None) -> None:
        source, _, name = target.rpartition(":")
        if not source or not name.isidentifier():
            raise InputError(
                f"--evaluate takes FILE.py:FUNCTION, such as evaluate.py:evaluate, not {target!r}"
            )
        before = set(sys.modules)
        module = _load(source)
        self._function = _function_in(module, name, source)
        self.grader, self.timeout = f"{Path(source).name}:{name}", timeout
        imported = [sys.modules[name] for name in sorted(set(sys.modules) - before)]
        self.terms = digest(name, *_own_code(module, imported))

    def open(self, folder: Path) -> None:
        pass

    def close(self) -> None:
        pass

    def evaluate(self, workflow: Workflow, task: Task, sample: str) -> Measured | Awaitable[Measured]:
        started = time.monotonic()
        try:
            value = self._function(workflow, task)
        except SystemExit as exit:
            raise self._exited(exit) from None
        return self._awaited(value, started) if inspect.isawaitable(value) else _measured(value, started)

    def affordable(self) -> float:
        return math.inf

    def spent(self) -> Bill:
        return Bill()

    def expected(self, workflow: Workflow | None) -> Bill:
        return Bill()

    async def _awaited(self, value: Awaitable[Any], started: float) -> Measured:
        try:
            return _measured(await value, started)
        except SystemExit as exit:
            raise self._exited(exit) from None

    def _exited(self, exit: SystemExit) -> Stop:
        return Stop("outage", f"{self.grader} called sys.exit({exit.code!r})")


def _measured(value: Any, started: float) -> Measured:
    if isinstance(value, Mapping) and "score" in value:
        answer = None if value.get("answer") is None else str(value["answer"])
        measured = Measured(value["score"], value.get("cost"), value.get("seconds"), answer)
    else:
        measured = Measured(*value) if isinstance(value, Outcome) else Measured(value)
    return measured._replace(seconds=time.monotonic() - started) if measured.seconds is None else measured


def _load(source: str) -> ModuleType:
    """As `python FILE.py` or `python -m MODULE` would, so that it finds the modules beside it."""
    path = Path(source)
    is_file = path.suffix == ".py"
    if is_file and not path.is_file():
        raise InputError(f"{source}: there is no such file")
    sys.path.insert(0, str(path.resolve().parent if is_file else Path.cwd()))
    try:
        if not is_file:
            return importlib.import_module(source)
        spec = importlib.util.spec_from_file_location(
            f"flowodds_evaluate_{path.stem}" if path.stem in sys.modules else path.stem, path.resolve()
        )
        assert spec is not None
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        # Cached bytecode goes by whole seconds, and could run an older function than the one digested.
        exec(compile(path.read_bytes(), path.resolve(), "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path.resolve())]
        place = source + "".join(lines[-1:])
        raise InputError(f"{place}: cannot be loaded: {type(error).__name__}: {error}") from error
    return module


def _function_in(module: ModuleType, name: str, source: str) -> Callable[[Workflow, Task], Any]:
    if not hasattr(module, name):
        own = [
            name
            for name, value in vars(module).items()
            if inspect.isfunction(value) and value.__module__ == module.__name__
        ]
        raise InputError(f"{source}: it defines no function {name!r} (found: {', '.join(own) or 'none'})")
    function = getattr(module, name)
    if not callable(function):
        raise InputError(f"{source}: {name} is a {type(function).__name__}, not a function")
    try:
        inspect.signature(function, follow_wrapped=False).bind("workflow", "task")
    except TypeError as error:
        raise InputError(f"{source}: {name} must take (workflow, task): {error}") from None
    return function


def _own_code(module: ModuleType, imported: Iterable[ModuleType]) -> list[str]:
    """Its code and that of the user's modules which it imports. Comments and layout change no score."""
    main = Path(module.__file__ or "")
    roots = (main.parent, Path.cwd())
    files = {main}
    for other in imported:
        file = Path(getattr(other, "__dict__", {}).get("__file__") or "")
        is_library = file.is_relative_to(sys.prefix) or file.is_relative_to(sys.base_prefix)
        is_ours = any(part.startswith("flowodds") for part in getattr(other, "__name__", "").split(".")[:1])
        if any(map(file.is_relative_to, roots)) and not (is_library or is_ours):
            files.add(file)
    return sorted(ast.unparse(ast.parse(file.read_bytes())) for file in files if file.suffix == ".py")
