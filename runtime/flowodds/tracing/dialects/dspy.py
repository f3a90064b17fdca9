"""DSPy: a live module, whose `forward` is walked with stand-ins for its attributes. It is never called.

It is not among `DIALECTS`, which read source: the converter brings it the objects.
"""

from __future__ import annotations

import ast
import inspect
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from flowodds.tracing.calling import call, get_attribute
from flowodds.tracing.explore import MAX_PATHS, explore
from flowodds.tracing.library import standard_module
from flowodds.tracing.path import MAX_DEPTH, MAX_ITEMS, Path
from flowodds.tracing.record import TASK, Call
from flowodds.tracing.scope import Scope
from flowodds.tracing.statements import run_block
from flowodds.tracing.values import (
    SCALARS,
    Arguments,
    Function,
    Keywords,
    Object,
    Pending,
    Unknown,
    derived,
    sources_of,
)

NAME = "dspy"
_ABSENT = object()
_Definition = ast.FunctionDef | ast.AsyncFunctionDef


class Reading:
    """The calls of a program. `dspy` is the package, which the runtime never imports.

    Attributes:
        predictors: the predictor behind each of `trace.calls`.
        idle: the modules that only code which the program's settings turn off would call.
        unread: what could not be followed, and what was assumed in its place.
    """

    def __init__(self, dspy: Any, program: Any) -> None:
        self._dspy = dspy
        self.predictors: list[Any] = []
        self.unread: list[str] = []
        self._definitions: dict[FunctionType, _Definition | None] = {}
        # For each call expression: its function's name, and whether it is inside a `while`.
        self._sites: dict[ast.AST, tuple[str, bool]] = {}
        self._callers: list[str] = []
        # For each module that was walked, the attributes that were looked up.
        self._used: dict[int, tuple[Any, set[str]]] = {}
        self._program = program
        self.trace = trace = explore(NAME, self._walk)
        for made, caller in zip(trace.calls, self._callers, strict=True):
            if made.odds < 1 - 1e-9:
                self.unread.append(f"which branch is taken in {caller} (all are counted)")
        gaps = [hazard.message for hazard in trace.hazards if hazard.code in ("cut-short", "not-followed")]
        gaps += [] if trace.results else [failure.message for failure in trace.failures]
        self.unread += [f"part of {type(program).__name__}: {gap}" for gap in gaps]
        self.idle = [] if gaps or trace.paths >= MAX_PATHS else self._never_looked_up()

    def _walk(self, path: Path) -> Any:
        self._lifted: dict[int, tuple[Any, Any]] = {}
        self._last_turns: dict[tuple[Any, int], tuple[int, Unknown]] = {}
        return self._run(path, self._program, [], _inputs(self._program, Unknown((TASK,))))

    def _run(self, path: Path, module: Any, arguments: Arguments, keywords: Keywords) -> Any:
        name, forward = type(module).__name__, _forward(module)
        if isinstance(module, self._dspy.Predict):
            return self._predict(path, module, [arguments, keywords])
        if forward is None:
            if not isinstance(module, self._dspy.ChainOfThought):
                self.unread.append(f"how often {name} calls its predictors (each is counted once)")
        elif self._definition(forward):
            result = call(path, self._function(forward), [self._lift(path, module), *arguments], keywords)
            return result.result() if type(result) is Pending else result
        else:
            self.unread.append(f"the source of {name}.forward (its parts are chained in the order declared)")
        given, site = derived(path, [arguments, keywords]), path.site
        for part in self._modules_in(vars(module).values()):
            path.site = site
            given = derived(path, call(path, self._lift(path, part), [], _inputs(part, given)))
        return given

    def _predict(self, path: Path, predictor: Any, given: Any) -> Unknown:
        caller, in_while = self._sites.get(path.site, (type(self._program).__name__, False))
        last = self._last_turns.get((path.site, id(predictor)))
        if in_while and last and last[0] != path.decisions:
            self.unread.append(f"how often a loop repeats in {caller} (it is counted once)")
            return last[1]
        index = path.record(Call("Predict", name=str(id(predictor)), inputs=sources_of(path, given)))
        if index == len(self.predictors):
            self.predictors.append(predictor)
            self._callers.append(caller)
        reply = Unknown(((index, "prediction"),))
        self._last_turns[path.site, id(predictor)] = path.decisions, reply
        return reply

    def _lift(self, path: Path, value: Any, depth: int = 0) -> Any:
        """A stand-in for a real value. Containers are copied, so that walking changes nothing."""
        path.spend()
        if type(value) in SCALARS or type(value) is range:
            return value
        if id(value) not in self._lifted:
            self._lifted[id(value)] = value, Unknown()  # It may contain itself.
            self._lifted[id(value)] = value, self._stand_in(path, value, depth)
        return self._lifted[id(value)][1]

    def _stand_in(self, path: Path, value: Any, depth: int) -> Any:
        if isinstance(value, self._dspy.Module):
            return self._module(value)
        if type(value) in (list, tuple, dict) and len(value) <= MAX_ITEMS // 16 and depth < MAX_DEPTH:
            if type(value) is not dict:
                return type(value)(self._lift(path, item, depth + 1) for item in value)
            if all(type(key) in SCALARS for key in value):
                return {key: self._lift(path, item, depth + 1) for key, item in value.items()}
        if value is self._dspy:
            return Object(NAME, missing=lambda path, name: self._lift(path, vars(value).get(name, _ABSENT)))
        if isinstance(value, ModuleType):
            return standard_module(value.__name__)
        if isinstance(value, type) and issubclass(value, self._dspy.Module):
            return Function(value.__name__, lambda path, *given: self._create(path, value.__name__, given))
        if isinstance(value, type | FunctionType) and _package(value) in sys.stdlib_module_names:
            return get_attribute(path, standard_module(_package(value)), value.__name__)
        owners = {_package(type(module)) for module, _ in self._used.values()} - {NAME}
        if isinstance(value, FunctionType) and _package(value) in owners:
            return self._function(value)
        return Unknown(odds=0.9)

    def _create(self, path: Path, name: str, given: Any) -> Unknown:
        self.unread.append(f"a {name} that is created inside {self._sites.get(path.site, ('forward',))[0]}")
        return derived(path, given)

    def _module(self, module: Any) -> Object:
        used = self._used.setdefault(id(module), (module, set()))[1]

        def run(path: Path, arguments: Arguments, keywords: Keywords) -> Any:
            return self._run(path, module, arguments, keywords)

        def run_async(path: Path, arguments: Arguments, keywords: Keywords) -> Pending:
            result = run(path, arguments, keywords)
            return Pending(lambda: result)

        def look_up(path: Path, name: str) -> Any:
            used.add(name)
            if name in vars(module):
                return self._lift(path, vars(module)[name])
            return self._member(path, module, type(module).__mro__, name)

        entries = {"__call__": Function("module", run), "acall": Function("module", run_async)}
        if _forward(module) is None or isinstance(module, self._dspy.Predict):
            entries |= {"forward": entries["__call__"], "aforward": entries["acall"]}
        return Object(type(module).__name__, entries, missing=look_up)

    def _member(self, path: Path, module: Any, classes: tuple[type, ...], name: str) -> Any:
        """What the first of the classes defines. A property is not run."""
        value = next((vars(cls)[name] for cls in classes if name in vars(cls)), _ABSENT)
        if isinstance(value, staticmethod) and isinstance(value.__func__, FunctionType):
            return self._function(value.__func__)
        if not isinstance(value, FunctionType):
            return self._lift(path, value)
        if _package(value) == NAME:
            # Such as `batch` or `predictors`, which may reach any part.
            self._used[id(module)][1].update(vars(module))
            return Unknown(odds=0.9)
        method, owner = self._function(value), self._lift(path, module)
        return Function(name, lambda path, given, named: call(path, method, [owner, *given], named))

    def _function(self, wrapped: FunctionType) -> Function:
        function = inspect.unwrap(wrapped)

        def invoke(path: Path, arguments: Arguments, keywords: Keywords) -> Any:
            if (definition := self._definition(function)) is None:
                path.warn("not-followed", f"there is no source for {wrapped.__name__}")
                return derived(path, [arguments, keywords])
            cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
            real = {**function.__globals__, **{name: cell.cell_contents for name, cell in cells}}
            scope = Scope(_Names(real, lambda value: self._lift(path, value)))
            scope.open = True  # Defaults may name what is no longer in reach.
            if "__class__" in real and arguments:
                scope.names["super"] = self._super(real["__class__"], arguments[0])
            own = Scope({}, scope)
            run_block([definition], own, path)
            return own.names.pop(definition.name).invoke(path, arguments, keywords)

        return Function(wrapped.__name__, invoke)

    def _super(self, cls: type, owner: Any) -> Any:
        module = next((real for real, lifted in self._lifted.values() if lifted is owner), None)
        if not isinstance(module, cls):
            return Unknown()
        after = type(module).__mro__[type(module).__mro__.index(cls) + 1 :]
        parent = Object("super", missing=lambda path, name: self._member(path, module, after, name))
        return Function("super", lambda *_: parent)

    def _definition(self, function: FunctionType) -> _Definition | None:
        """Parsed once, since paths know a call by its syntax node."""
        function = inspect.unwrap(function)
        if function not in self._definitions:
            self._definitions[function] = definition = _parse(function)
            name = ".".join(function.__qualname__.split(".")[-2:])
            for node in ast.walk(definition) if definition else ():
                if isinstance(node, ast.While):
                    self._sites |= dict.fromkeys(ast.walk(node), (name, True))
                elif isinstance(node, ast.Call):
                    self._sites.setdefault(node, (name, False))
                elif isinstance(node, ast.withitem) and "lm=" in ast.unparse(node):
                    self.unread.append(f"the model that {name} sets with dspy.context")
        return self._definitions[function]

    def _never_looked_up(self) -> list[Any]:
        idle = []
        for module, used in self._used.values():
            methods = [v for cls in type(module).__mro__ if _package(cls) != NAME for v in vars(cls).values()]
            definitions = [_parse(method) for method in methods if _is_step(method)]
            nodes = [node for definition in filter(None, definitions) for node in ast.walk(definition)]
            named = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
            idle += self._modules_in(value for name, value in vars(module).items() if name in named - used)
        return idle

    def _modules_in(self, values: Any) -> list[Any]:
        found = []
        for value in values:
            inner = value.values() if isinstance(value, dict) else value
            parts = inner if isinstance(value, list | tuple | dict) else [value]
            found += [part for part in parts if isinstance(part, self._dspy.Module)]
        return found


class _Names(dict[str, Any]):
    """A function's real globals, each given its stand-in on first use."""

    def __init__(self, real: dict[str, Any], lift: Callable[[Any], Any]) -> None:
        self._real, self._lift = real, lift

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in self._real

    def __missing__(self, name: str) -> Any:
        return self._lift(self._real[name])


def _forward(module: Any) -> FunctionType | None:
    """The user's own entry point, or None for a module of DSPy's."""
    methods = (getattr(type(module), name, None) for name in ("forward", "aforward", "__call__"))
    return next((m for m in methods if isinstance(m, FunctionType) and _package(m) != NAME), None)


def _inputs(module: Any, given: Unknown) -> Keywords:
    """Keywords for a call. What defaults to None may well be given, while a number is a setting."""
    if (forward := _forward(module)) is None:
        return {"inputs": given}
    parameters = list(inspect.signature(forward).parameters.values())[1:]
    wanted = [p for p in parameters if p.default is p.empty or p.default is None]
    return {p.name: given for p in wanted if p.kind is not p.VAR_POSITIONAL}


def _is_step(member: Any) -> bool:
    return isinstance(member, FunctionType) and member.__name__ != "__init__"


def _parse(function: FunctionType) -> _Definition | None:
    try:
        # Under `if`, an indented method parses even if a string in it has lines that are not indented.
        source = inspect.getsource(function)
        node = ast.parse(f"if 1:\n{source}" if source[0].isspace() else source).body[0]
    except (OSError, TypeError, SyntaxError):
        return None
    node = node.body[0] if isinstance(node, ast.If) else node
    if not isinstance(node, _Definition):
        return None
    node.decorator_list = []
    return node


def _package(definition: Any) -> str:
    return str(definition.__module__).partition(".")[0]
