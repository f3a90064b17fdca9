"""Plain Python that calls an LLM client: OpenAI's chat and responses, Anthropic's messages, or LiteLLM."""

from __future__ import annotations

import ast
import re
from typing import Any

from flowodds.tracing.calling import call, get_attribute, resolve
from flowodds.tracing.dialects.clients.blanks import late_globals, mark_blanks, stand_ins
from flowodds.tracing.dialects.clients.entry import (
    THE_TASK,
    Entry,
    choose_entry,
    is_setting,
    is_task,
    task_parameter,
)
from flowodds.tracing.dialects.clients.modules import CHARACTER, EXIT, import_module, the_task
from flowodds.tracing.dialects.clients.requests import REQUEST, mark_requests, request_function
from flowodds.tracing.dialects.clients.units import Unit
from flowodds.tracing.path import Crash, Path
from flowodds.tracing.program import Program
from flowodds.tracing.record import TASK
from flowodds.tracing.scope import Scope
from flowodds.tracing.statements import run_block
from flowodds.tracing.values import Arguments, Function, Keywords, Object, Pending, Text, Unknown, sources_of

NAME = "client"
MARKS = re.compile(r"\.(a?create\w*|parse|stream)\b|litellm")
_PROMPT_MODULES = ("prompt", "prompts")
_CLIENT_PACKAGES = frozenset({"anthropic", "litellm", "openai"})
_WATCH = "<watch>"
_WHATEVER_THE_STATE = ("undefined-name", "bad-format", "wrong-arguments")


class _Answered(Exception):
    """The script has had its first answer from the entry function, so the rest of it is of no interest."""

    def __init__(self, answer: Any) -> None:
        self.answer = answer


def find_entry(program: Program) -> Entry | None:
    if not MARKS.search(program.code) or not mark_requests(program):
        return None
    for line in program.tree.body:
        if isinstance(line, ast.If):
            line.body = list(map(_as_exit, line.body))
    entry = choose_entry(program.tree)
    if entry.function and entry.run_script:
        _watch(program.tree, entry.function)
    is_library = entry.function is not None and not entry.run_script
    return entry._replace(
        has_blanks=mark_blanks(program.tree, entry.function),
        late_globals=frozenset(late_globals(program.tree) if is_library else ()),
    )


def _as_exit(line: ast.stmt) -> ast.stmt:
    """The interpreter does not evaluate what is raised, and `raise SystemExit(main())` has to run `main`."""
    if not (isinstance(line, ast.Raise) and isinstance(line.exc, ast.Call)):
        return line
    if getattr(line.exc.func, "id", "") != "SystemExit":
        return line
    line.exc.func = ast.Name("exit", ast.Load())
    return ast.copy_location(ast.Expr(line.exc), line)


def _watch(tree: ast.Module, function: Unit) -> None:
    """Follow the function's definition with `function = <watch>(function)`."""
    body = (function.owner or tree).body
    if function.node in body:
        wrapped = ast.Call(ast.Name(_WATCH, ast.Load()), [ast.Name(function.name, ast.Load())], [])
        line = ast.copy_location(ast.Assign([ast.Name(function.name, ast.Store())], wrapped), function.node)
        body.insert(body.index(function.node) + 1, ast.fix_missing_locations(line))


def run(path: Path, program: Program, entry: Entry) -> Any:
    path.is_plain = path.may_await = True
    if entry.rivals and entry.function:
        path.opaque = True  # a failure of this one says nothing of the others
        path.line = getattr(entry.function.node, "lineno", None)
        others = ", ".join(entry.rivals[:3])
        path.warn("not-followed", f"{entry.function.name} is taken for the entry point, and not {others}")
    try:
        return _attempt(path, program, entry, filled=False)
    except Crash as crash:
        if not entry.has_blanks or crash.code in _WHATEVER_THE_STATE:
            raise
        if path.visited:
            crash.sure = False
            raise
    path.entered = False
    return _attempt(path, program, entry, filled=True)


def _attempt(path: Path, program: Program, entry: Entry, *, filled: bool) -> Unknown:
    try:
        answer = _run_module(path, program, entry, _module_scope(path, program, entry, filled))
    except _Answered as answered:
        answer = answered.answer
    except Crash as crash:
        if crash.exception == "SystemExit" and path.visited:
            return _reply_in(path, None)
        # An author's own `raise` asks for some setting, and `**options` may bring anything.
        crash.sure &= crash.code != "raises"
        crash.sure &= crash.code == "undefined-name" or not (entry.function and entry.function.takes_more)
        # A fragment may be given its names by whoever runs it, and a script its inputs.
        is_whole = not _CLIENT_PACKAGES.isdisjoint(program.packages) or crash.code != "undefined-name"
        crash.sure &= crash.code in _WHATEVER_THE_STATE or not _may_be_set_up(entry)
        crash.sure &= is_whole and (entry.function is not None or not path.guessed)
        raise
    return _reply_in(path, answer)


def _may_be_set_up(entry: Entry) -> bool:
    """A library's caller may first use another method or function, or set an attribute."""
    if entry.function is None or entry.run_script:
        return False
    return bool(entry.function.owner) or entry.has_spares


def _module_scope(path: Path, program: Program, entry: Entry, filled: bool) -> Scope:
    def importer(path: Path, name: str) -> Object:
        if name.rpartition(".")[2] not in _PROMPT_MODULES or not program.prompts.body:
            return import_module(name)
        prompts = Scope({})
        prompts.importer = lambda _, name: import_module(name)
        path.part = "prompts"
        run_block(program.prompts.body, prompts, path)
        path.part = "code"
        return Object(name, prompts.names, missing=lambda *_: Unknown())

    scope = Scope({REQUEST: request_function(finds_task=entry.function is None), THE_TASK: the_task()})
    path.spend(len(entry.late_globals))
    scope.names |= dict.fromkeys(entry.late_globals, Unknown(odds=0.95)) | stand_ins(filled=filled)
    scope.names["exit"] = scope.names["quit"] = EXIT
    scope.names["__name__"] = "__main__" if entry.run_script else "workflow"
    scope.names["input"] = _input(ends_script=entry.function is None)
    scope.names["chr"] = CHARACTER
    scope.names["get_ipython"] = scope.names["display"] = Unknown()  # in an exported notebook
    scope.names[_WATCH] = Function(_WATCH, lambda _, given, __: _watched(given[0], entry.function))
    scope.importer = importer
    return scope


def _input(*, ends_script: bool) -> Function:
    """A chat loop that comes back to its `input()` has finished one task."""
    sites = set()

    def invoke(path: Path, arguments: Arguments, keywords: Keywords) -> Unknown:
        if ends_script and path.site in sites and path.visited:
            raise _Answered(None)
        sites.add(path.site)
        return the_task()

    return Function("input", invoke)


def _run_module(path: Path, program: Program, entry: Entry, scope: Scope) -> Any:
    try:
        run_block(program.tree.body, scope, path)
    except Crash:
        # A demonstration that fails before it gets to the function takes nothing from the function.
        function = entry.function
        is_defined = function is not None and (function.owner or function).name in scope.names
        if not (entry.run_script and is_defined) or path.entered:
            raise
        path.guessed = path.opaque = True
    answer = None
    for main in entry.mains if entry.run_script else ():
        if not path.visited:
            answer = _start(path, scope.names.get(main.name, Unknown()), main)
    if entry.function is None:
        return answer
    path.visited.clear()  # what was asked on import is not asked for each task
    return _start(path, _find(path, scope, entry, entry.function), entry.function)


def _find(path: Path, scope: Scope, entry: Entry, function: Unit) -> Any:
    if function.owner is None:
        return scope.names.get(function.name, Unknown())
    name = (entry.subclass or function.owner).name
    made = (v for v in scope.names.values() if type(v) is Object and "__members__" not in v.attributes)
    instance = next((value for value in made if value.name == name), None)
    if instance is None:
        required = entry.constructor.required if entry.constructor else []
        # The task comes in through the constructor if the method has no place for it.
        gets_task = task_parameter(function) is None
        settings = {key: the_task() if gets_task and not is_setting(key) else Unknown() for key in required}
        path.opaque |= bool(entry.subclass) or (entry.constructor is None and bool(function.owner.bases))
        instance = call(path, scope.names.get(name, Unknown()), [], settings)
    return get_attribute(path, instance, function.name)


def _start(path: Path, function: Any, unit: Unit) -> Any:
    """Call it with the task. Its other required arguments are settings, or further parts of the task."""
    values = {name: Unknown(odds=0.95) if is_setting(name) else the_task() for name in unit.required}
    if (task := task_parameter(unit)) and (is_task(task) or not values):
        values[task] = the_task()
    only_by_position = len(unit.node.args.posonlyargs) - bool(unit.owner)  # type: ignore[union-attr]
    arguments = [values.pop(name) for name in unit.required[: max(only_by_position, 0)]]
    answer = call(path, function, arguments, values)
    if type(answer) is Function:  # a factory
        path.opaque = True
        answer = call(path, answer, [the_task()], {})
    return resolve(answer) if type(answer) is Pending else answer


def _watched(function: Any, unit: Unit | None) -> Any:
    """The function, made to take the task in place of the script's example and to end the walk."""
    if type(function) is not Function or unit is None:
        return function
    task = task_parameter(unit)

    def invoke(path: Path, arguments: Arguments, keywords: Keywords) -> Any:
        if path.entered:
            return function.invoke(path, arguments, keywords)
        path.entered = True
        path.visited.clear()
        if getattr(unit.node, "decorator_list", None) and not (arguments or keywords):
            keywords = dict.fromkeys(unit.required, Unknown(odds=0.95))  # click gives a command its options
        names = ["self"] * bool(function.binds) + unit.parameters
        arguments = [
            _as_task(path, value) if names[at : at + 1] == [task] else value
            for at, value in enumerate(arguments)
        ]
        if task and task not in names[: len(arguments)]:
            keywords = keywords | {task: _as_task(path, keywords.get(task))}
        answer = function.invoke(path, arguments, keywords)
        raise _Answered(resolve(answer) if type(answer) is Pending else answer)

    return Function(function.name, invoke, binds=function.binds)


def _as_task(path: Path, example: Any) -> Any:
    """Wording that the script puts around its example is kept."""
    if TASK in sources_of(path, example):
        return example
    if type(example) is Text and "{value}" in example.template:
        return Text(example.template.replace("{value}", "{task}"), (TASK,), composed=True)
    if type(example) is list and example and type(example[-1]) is dict and "content" in example[-1]:
        return [*example[:-1], example[-1] | {"content": _as_task(path, example[-1]["content"])}]
    return the_task()


def _reply_in(path: Path, answer: Any) -> Unknown:
    """Only its author knows what form the answer should take, so any form will do, and so will printing."""
    contents = list(answer.attributes.values()) if type(answer) is Object else answer
    replies = [source for source in sources_of(path, contents) if source != TASK]
    inputs = {source for index, _ in replies for source in path.log.calls[index].inputs}
    final = [source for source in replies if source not in inputs]
    return Unknown(tuple(final or [(index, "response") for index in path.visited[-1:]]))
