"""Grades Python code by the task's tests, in the sandbox."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from flowodds import Task
from flowodds_search.graders.base import Grader, task_field
from flowodds_search.llm.replies import python_code
from flowodds_search.llm.thinking import without_thinking
from flowodds_search.sandbox import Sandbox
from flowodds_search.statement import TESTS_NAME, entry_point, matching, source_of

_RUN_TEST_CASES = """
import unittest as _unittest
_outcome = _unittest.TestResult()
for _case in list(globals().values()):
    if isinstance(_case, type) and issubclass(_case, _unittest.TestCase):
        _unittest.defaultTestLoader.loadTestsFromTestCase(_case).run(_outcome)
assert _outcome.wasSuccessful(), (_outcome.failures + _outcome.errors)[0][1].strip().splitlines()[-1]
"""


def run_tests(answer: str, task: Task, tests: str | Sequence[str], sandbox: Sandbox) -> str | None:
    """The first failure, or None.

    Tests are statements. They may define `check(candidate)`, `check()`, `test_*` functions or unittest cases.
    """
    name = entry_point(task.data)
    code = python_code(without_thinking(answer), name)
    # HumanEval's prompts hold imports and helpers that a solution relies on without repeating them.
    if name and re.search(rf"^def {re.escape(name)}\(", task.text, re.MULTILINE):
        preamble = f"try:\n    exec({task.text!r})\nexcept Exception:\n    pass\n"
        is_body = code.lstrip("\n").startswith((" ", "\t")) and f"def {name}(" not in code
        code = f"{task.text}\n{code}" if is_body else f"{preamble}exec({code!r})"
    setup = [source_of(task_field(task, field)) for field in ("test_imports", "test_setup_code")]
    return sandbox.run_program(code, then="\n".join([*setup, _runnable(source_of(tests), name)])).error


def _runnable(source: str, name: str | None) -> str:
    """Tests that are only defined, or that wait to be the main program, would pass any answer."""
    source = re.sub(r"\b(?:unittest|pytest)\.main\(.*\)", "None", source)
    check = re.search(r"^def check\((\s*\))?", source, re.MULTILINE)
    lines = ["__name__ = '__main__'"] if "__main__" in source else []
    lines.append(source)
    if check and not re.search(r"^check\(", source, re.MULTILINE):
        lines.append(f"check({'' if check[1] else name})")
    defined = re.findall(r"^def (test\w*)\(\s*\)", source, re.MULTILINE)
    lines += [f"{test}()" for test in defined if source.count(f"{test}(") == 1]
    return "\n".join([*lines, _RUN_TEST_CASES if "TestCase" in source else ""])


def _hidden_tests(task: Task) -> Any:
    others = (tests for tests in matching(TESTS_NAME, task.data).values() if "assert" in str(tests))
    return task_field(task, "test") or task_field(task, "test_list") or next(others, None)


def _score(answer: str, task: Task, sandbox: Sandbox) -> float:
    return float(run_tests(answer, task, _hidden_tests(task), sandbox) is None)


def _problem(task: Task) -> str | None:
    tests = _hidden_tests(task)
    if not tests or not isinstance(tests, str | list):
        return 'it has no "test" or "test_list" field'
    source = source_of(tests)
    try:
        compile(source, "tests", "exec")
    except (SyntaxError, ValueError) as error:
        return f"its tests are not Python ({error})"
    if re.search(r"^def check\(\s*\w", source, re.MULTILINE) and not entry_point(task.data):
        return 'its tests define check(candidate), but it has no "entry_point" field'
    return None


GRADER = Grader(
    "code",
    "complete Python code in one fenced block",
    _score,
    _problem,
    runs_code=True,
    suits=lambda tasks: any(map(_hidden_tests, tasks)),
)
