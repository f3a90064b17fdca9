"""Stand-ins for the modules that plain programs use to build prompts, read settings and run in parallel."""

from __future__ import annotations

import inspect
import re
import textwrap
from collections.abc import Callable
from typing import Any

from flowodds.tracing.calling import call, get_attribute
from flowodds.tracing.containers import items_of
from flowodds.tracing.dialects.clients.blanks import is_credential
from flowodds.tracing.library import BUILTINS, stand_in, standard_module
from flowodds.tracing.path import Crash, Path
from flowodds.tracing.record import TASK
from flowodds.tracing.strings import concatenate, to_text
from flowodds.tracing.values import Arguments, Function, Keywords, Object, Pending, Text, Unknown, derived

_DOLLAR_SLOT = re.compile(r"\$\{?(\w+)\}?")
_JINJA_SLOT = re.compile(r"\{\{ ?(\w+)[^{}]{0,80}\}\}")


def the_task() -> Unknown:
    """It may be a string, a dict or an object, whichever the program expects."""
    return Unknown((TASK,), odds=0.95)


def _reindent(name: str, function: Callable[[str], str]) -> Function:
    def reindent(path: Path, text: Any, options: Keywords) -> Any:
        if type(text) not in (str, Text):
            return text
        template = text if type(text) is str else text.template
        path.allocate_text(8 * len(template) if "\t" in template else len(template))
        template = function(template)
        return template if type(text) is str else Text(template, text.sources, composed=text.composed)

    return stand_in(name, reindent)


def _template(slot: re.Pattern[str], *methods: str) -> Function:
    def make(path: Path, source: Any, options: Keywords) -> Any:
        def render(path: Path, arguments: Arguments, keywords: Keywords) -> Any:
            values = (arguments[0] if arguments and type(arguments[0]) is dict else {}) | keywords
            path.allocate_text(len(source))
            pieces = slot.split(source)
            path.allocate(len(pieces))
            unused = [value for key, value in values.items() if key not in pieces[1::2]]
            filled = [values.get(piece, Unknown()) if at % 2 else piece for at, piece in enumerate(pieces)]
            return concatenate(path, [to_text(path, part) for part in filled + unused])

        if type(source) is not str:
            return Unknown()
        return Object("Template", dict.fromkeys(methods, Function("render", render)))

    return stand_in("Template", make)


def _partial(path: Path, function: Any, *fixed: Any, options: Keywords) -> Function:
    return Function(
        "partial", lambda path, given, named: call(path, function, [*fixed, *given], options | named)
    )


def _submit(path: Path, function: Any, *given: Any, options: Keywords) -> Pending:
    value = call(path, function, list(given), options)
    return Pending(lambda: value)


def _field(path: Path, default: Any = None, *, options: Keywords) -> Any:
    if "default_factory" in options:
        return call(path, options["default_factory"], [], {})
    return options.get("default", Unknown() if default is None else default)


def _option(path: Path, *given: Any, options: Keywords) -> Any:
    return _field(path, *given[:1], options=options)


def _variable(path: Path, name: Any, default: Any = None, *, options: Keywords) -> Any:
    """An environment variable is taken to have its default, or else to be set."""
    default = options.get("default", default)
    path.guessed = True
    return default if type(default) is str and default and not is_credential(name) else Unknown(odds=0.95)


def _parser(path: Path, arguments: Arguments, keywords: Keywords) -> Object:
    defaults: dict[str, Any] = {}

    def add(path: Path, *flags: Any, options: Keywords) -> None:
        name = options.get("dest", flags[-1])
        if type(name) is str:
            action, default = options.get("action"), options.get("default")
            if action in ("store_true", "store_false"):
                default = action == "store_false"
            elif type(default) is str and "type" in options:
                default = call(path, options["type"], [default], {})
            defaults[name.lstrip("-").replace("-", "_")] = Unknown(odds=0.95) if default is None else default

    parse = Function("parse_args", lambda *_: Object("arguments", dict(defaults)))
    adding = {"add_argument": stand_in("add_argument", add, 1, 4)}
    group = _constant("group", **adding)
    groups = {"add_argument_group": group, "add_mutually_exclusive_group": group}
    return Object("parser", adding | groups | {"parse_args": parse})


def _exit(path: Path, arguments: Arguments, keywords: Keywords) -> None:
    raise Crash("SystemExit", "the program exits", "raises", sure=False)


def _thread(path: Path, options: Keywords) -> Object:
    def start(path: Path, *_: Any) -> None:
        named = options["kwargs"] if type(options.get("kwargs")) is dict else {}
        call(path, options.get("target", Unknown()), items_of(path, options.get("args", ())), named)

    return Object("Thread", {"start": Function("start", start)})


def _reduce(path: Path, function: Any, values: Any, *initial: Any, options: Keywords) -> Any:
    result, *rest = [*initial, *items_of(path, values)] or [Unknown()]
    for value in rest:
        result = call(path, function, [result, value], {})
    return result


def _as_dict(path: Path, value: Any, options: Keywords) -> Any:
    names = value.attributes.get("<fields>") if type(value) is Object else None
    return {name: get_attribute(path, value, name) for name in names} if names else derived(path, value)


def _constant(name: str, **members: Any) -> Function:
    return Function(name, lambda *_: Object(name, dict(members)))


# It letters the options of a question.
CHARACTER = stand_in("chr", lambda path, code, options: chr(code) if code in range(32, 127) else Unknown())
EXIT = Function("exit", _exit)
_SUBMIT = stand_in("submit", _submit, 1, 64)
_GET_VARIABLE = stand_in("getenv", _variable, 1, 2)
_FIELD = stand_in("field", _field, 0)
_SAME = stand_in("items", lambda path, values, options: items_of(path, values))
_LOOP = _constant(
    "loop",
    run_in_executor=stand_in("run", lambda path, _, *rest, options: _submit(path, *rest, options={}), 2, 64),
)
_FUTURES = {
    "ThreadPoolExecutor": _constant("pool", submit=_SUBMIT, map=BUILTINS["map"]),
    "as_completed": _SAME,
}
_MODULES: dict[str, Callable[[], dict[str, Any]]] = {
    "argparse": lambda: {"ArgumentParser": Function("ArgumentParser", _parser)},
    "asyncio": lambda: {"to_thread": _SUBMIT, "get_event_loop": _LOOP, "get_running_loop": _LOOP},
    "concurrent": lambda: {"futures": Object("futures", dict(_FUTURES))},
    "concurrent.futures": lambda: _FUTURES,
    "dataclasses": lambda: {"field": _FIELD, "asdict": stand_in("asdict", _as_dict)},
    "functools": lambda: {
        "partial": stand_in("partial", _partial, 1, 64),
        "reduce": stand_in("reduce", _reduce, 2, 3),
    },
    "inspect": lambda: {"cleandoc": _reindent("cleandoc", inspect.cleandoc)},
    "jinja2": lambda: {"Template": _template(_JINJA_SLOT, "render")},
    "os": lambda: {"getenv": _GET_VARIABLE, "environ": Object("environ", {"get": _GET_VARIABLE})},
    "pydantic": lambda: {"Field": _FIELD},
    "string": lambda: {"Template": _template(_DOLLAR_SLOT, "substitute", "safe_substitute")},
    "sys": lambda: {"exit": EXIT},
    "textwrap": lambda: {"dedent": _reindent("dedent", textwrap.dedent)},
    "threading": lambda: {"Thread": stand_in("Thread", _thread, 0, 0)},
    "tqdm": lambda: {"tqdm": _SAME},
    "typer": lambda: {"Option": stand_in("Option", _option, 0, 4)},
    "types": lambda: {
        "SimpleNamespace": Function("namespace", lambda _, __, named: Object("namespace", dict(named)))
    },
}


def import_module(name: str) -> Object:
    """Whatever else a module holds is unknown: it may as well be a prompt as a function."""
    module = standard_module(name)
    module.attributes.update(_MODULES[name]() if name in _MODULES else {})
    module.missing = lambda *_: Unknown(odds=0.95)
    return module
