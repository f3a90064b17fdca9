"""Tools look at the preceding output and report findings. Only `run`, `doctests` and `tests` execute it."""

from __future__ import annotations

import ast
import contextlib
import functools
import json
import re
import sys
import tokenize
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from typing import Any

from flowodds import Task
from flowodds.errors import MissingExtraError
from flowodds_search.agentxray.project import DEFAULT_FILE, parse_file, python_files
from flowodds_search.graders import run_tests, task_field
from flowodds_search.llm.replies import FENCE
from flowodds_search.sandbox import Sandbox

Tool = Callable[[str, Task, Sandbox], list[str]]
EXECUTING = frozenset({"run", "doctests", "tests"})

_RUN_DOCTESTS = """import doctest
for _name, _value in list(globals().items()):
    if getattr(_value, "__module__", None) == __name__:
        doctest.run_docstring_examples(_value, globals(), name=_name)
"""
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_BRANCHES = (ast.If, ast.For, ast.While, ast.ExceptHandler, ast.BoolOp, ast.IfExp, ast.comprehension)
_NUMBER = r"\d{1,15}(?:\.\d{1,15})?"
_SUM = re.compile(
    rf"(?:^|(?<=[a-z:,] ))({_NUMBER}) ?([-+*/]) ?({_NUMBER}) ?= ?(-?{_NUMBER})(?! ?[-+*/\d]|[.,]\d)",
    re.MULTILINE,
)


def _code(output: str) -> dict[str, str]:
    return python_files(output) if FENCE.search(output) else {}


def _on_each_file(inspect: Callable[[str, ast.Module], Iterator[tuple[int, str]]]) -> Tool:
    @functools.wraps(inspect)
    def tool(output: str, task: Task, sandbox: Sandbox) -> list[str]:
        findings = []
        for name, source in _code(output).items():
            # Code that does not parse is for the syntax tool to report.
            with contextlib.suppress(SyntaxError, RecursionError, tokenize.TokenError):
                findings += [
                    f"{name}:{line}: {text}" for line, text in sorted(inspect(source, parse_file(source)))
                ]
        return findings

    return tool


def _syntax(output: str, task: Task, sandbox: Sandbox) -> list[str]:
    findings = []
    for name, source in _code(output).items():
        try:
            parse_file(source)
        except SyntaxError as error:
            findings.append(f"{name}:{error.lineno or 1}: {error.msg}")
    return findings


def _flakes(word: str, source: str, tree: ast.Module) -> Iterator[tuple[int, str]]:
    try:
        from pyflakes.checker import Checker
    except ImportError as error:
        raise MissingExtraError("AgentXRay's tools", "search") from error
    for message in Checker(tree).messages:
        if word in type(message).__name__:
            yield message.lineno, message.message % message.message_args


def _style(source: str, tree: ast.Module) -> Iterator[tuple[int, str]]:
    try:
        import pycodestyle
    except ImportError as error:
        raise MissingExtraError("AgentXRay's tools", "search") from error
    found = []

    class Report(pycodestyle.BaseReport):
        def error(self, line: int, offset: int, text: str, check: Any) -> None:
            if super().error(line, offset, text, check):
                found.append((line, text))

    options = pycodestyle.StyleGuide(max_line_length=100).options
    pycodestyle.Checker(lines=source.splitlines(True), options=options, report=Report(options)).check_all()
    yield from found


def _stubs(source: str, tree: ast.Module) -> Iterator[tuple[int, str]]:
    for node in ast.walk(tree):
        if isinstance(node, _FUNCTIONS) and all(
            isinstance(statement, ast.Pass)
            or ast.unparse(statement).startswith(("...", "'", '"', "raise NotImplemented"))
            for statement in node.body
        ):
            yield node.lineno, f"{node.name} is not implemented"


def _docstrings(source: str, tree: ast.Module) -> Iterator[tuple[int, str]]:
    for node in tree.body:
        if isinstance(node, (*_FUNCTIONS, ast.ClassDef)) and not ast.get_docstring(node):
            yield node.lineno, f"{node.name} has no docstring"


def _complexity(source: str, tree: ast.Module) -> Iterator[tuple[int, str]]:
    for node in ast.walk(tree):
        if (
            isinstance(node, _FUNCTIONS)
            and (count := sum(isinstance(n, _BRANCHES) for n in ast.walk(node))) > 10
        ):
            yield node.lineno, f"{node.name} has {count} branches; split it"


def _files(output: str, task: Task, sandbox: Sandbox) -> list[str]:
    """What the project imports, but neither holds nor finds in the standard library."""
    files = _code(output)
    own = {re.split(r"[/.]", name)[0] for name in files}
    imported = re.findall(r"^[ \t]*(?:from|import) (\w+)", "\n".join(files.values()), re.MULTILINE)
    missing = sorted(set(imported) - own - sys.stdlib_module_names)
    return [f"{name} is imported, and is none of the files {', '.join(files)}" for name in missing]


def _run(output: str, task: Task, sandbox: Sandbox) -> list[str]:
    if not (files := _code(output)):
        return []
    entry = DEFAULT_FILE if DEFAULT_FILE in files else list(files)[-1]
    result = sandbox.run_program(files[entry], files=files, as_main=True)
    printed = [f"{entry} printed: {result.printed.strip()[:1000]}"] if result.printed.strip() else []
    return printed + ([f"{entry} failed: {result.error}"] if result.error else [])


def _doctests(output: str, task: Task, sandbox: Sandbox) -> list[str]:
    files, findings = _code(output), []
    for name, source in files.items():
        if ">>>" in source:
            result = sandbox.run_program(source, then=_RUN_DOCTESTS, files=files)
            if result.error or "Failed example" in result.printed:
                findings.append(
                    f"{name}: {result.error or ' '.join(result.printed.replace('*' * 70, '').split())[:1000]}"
                )
    return findings


def _tests(output: str, task: Task, sandbox: Sandbox) -> list[str]:
    tests = task_field(task, "public_tests")
    failure = run_tests(output, task, tests, sandbox) if tests and _code(output) else None
    return [f"a test failed: {failure}"] if failure else []


def _json(output: str, task: Task, sandbox: Sandbox) -> list[str]:
    findings = []
    for language, body in FENCE.findall(output):
        try:
            if language.strip().lower() == "json":
                json.loads(body)
        except (ValueError, RecursionError) as error:
            findings.append(f"invalid JSON: {error}")
    return findings


def _arithmetic(output: str, task: Task, sandbox: Sandbox) -> list[str]:
    findings = []
    for left, sign, right, claimed in _SUM.findall(output):
        a, b = Fraction(left), Fraction(right)
        value = {"+": a + b, "-": a - b, "*": a * b, "/": a / b if b else None}[sign]
        rounding = Fraction(1, 2 * 10 ** len(claimed.partition(".")[2]))
        if value is not None and abs(value - Fraction(claimed)) > rounding:
            findings.append(f"{left} {sign} {right} is {float(value):.12g}, not {claimed}")
    return findings


TOOLS: Mapping[str, Tool] = {
    "syntax": _syntax,
    "undefined-names": _on_each_file(functools.partial(_flakes, "Undefined")),
    "unused-names": _on_each_file(functools.partial(_flakes, "Unused")),
    "style": _on_each_file(_style),
    "stubs": _on_each_file(_stubs),
    "docstrings": _on_each_file(_docstrings),
    "complexity": _on_each_file(_complexity),
    "files": _files,
    "run": _run,
    "doctests": _doctests,
    "tests": _tests,
    "json": _json,
    "arithmetic": _arithmetic,
}
# The rest can only ever speak about code.
FOR_TEXT = ("json", "arithmetic")
