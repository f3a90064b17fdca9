"""Graders turn an answer into a score in [0, 1], from the reference in `Task.data`."""

from __future__ import annotations

import dataclasses
import importlib.util
import math
import re
import string
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flowodds import Task
from flowodds.digest import digest
from flowodds.errors import InputError, MissingExtraError
from flowodds_search import statement
from flowodds_search.errors import Outage, SearchStopped
from flowodds_search.llm.caller import LLM, Caller
from flowodds_search.llm.replies import last_boxed, python_code, stated_answer
from flowodds_search.sandbox import Sandbox

REFERENCE_FIELDS = ("answer", "ref_text", "target", "label", "output", "solution")
_NUMBER = re.compile(
    r"(?:(?<![\w)])-)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:e[-+]?\d+)?(?:/\d+)?"
)
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}")
_CHOICE = re.compile(r"\(?([A-Ja-j])[).]?")
_PUNCTUATION = str.maketrans("", "", string.punctuation)


@dataclass(frozen=True)
class Grader:
    """`answer_format` tells workflows what to reply with. `problem` says why a task cannot be graded."""

    name: str
    answer_format: str
    score: Callable[[str, Task, Sandbox], float]
    problem: Callable[[Task], str | None] = lambda task: None
    runs_code: bool = False
    version: str = ""
    calls: int = 0
    llm: LLM | None = None

    @property
    def terms(self) -> str:
        return digest("2", self.name, self.version)

    def grade(self, answer: str, task: Task, sandbox: Sandbox, caller: Caller, llm: LLM) -> float:
        return self.score(answer, task, sandbox)

    def require(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            if problem := self.problem(task):
                raise InputError(f"task {task.id!r} cannot be graded as {self.name!r}: {problem}")


def task_field(task: Task, name: str) -> Any:
    return task.data.get(name) if isinstance(task.data, Mapping) else None


def whole_task(task: Task) -> Task:
    """The task with its passage and options in its text, for the scorer and the optimizer."""
    text = statement.statement(task.text, task.data)
    return task if text == task.text else Task(text, id=task.id, data=task.data)


def visible_part(task: Task) -> Task:
    """All that a workflow may know of a task: never the reference, nor the tests that grade it."""
    shown = {
        "entry_point": statement.entry_point(task.data),
        "public_tests": statement.public_tests(task.data),
    }
    return Task(
        whole_task(task).text, id=task.id, data={name: value for name, value in shown.items() if value}
    )


def with_public_tests(task: Task) -> str:
    return statement.with_tests(task.text, task.data)


def reference(task: Task) -> Any:
    if not isinstance(task.data, Mapping):
        return task.data
    return next((task.data[name] for name in REFERENCE_FIELDS if task.data.get(name) not in (None, "")), None)


def run_tests(answer: str, task: Task, tests: str | Sequence[str], sandbox: Sandbox) -> str | None:
    """The first failure, or None. Tests are statements, and may define `check(candidate)` or `check()`."""
    entry_point = task_field(task, "entry_point")
    code = python_code(answer, entry_point)
    # HumanEval's prompts hold imports and helpers that a solution relies on without repeating them.
    if entry_point and re.search(rf"^def {re.escape(entry_point)}\(", task.text, re.MULTILINE):
        preamble = f"try:\n    exec({task.text!r})\nexcept Exception:\n    pass\n"
        is_body = code.lstrip("\n").startswith((" ", "\t")) and f"def {entry_point}(" not in code
        code = task.text + code if is_body else f"{preamble}exec({code!r})"
    source = _source(tests)
    check = re.search(r"^def check\((\s*\))?", source, re.MULTILINE)
    if check and not re.search(r"^check\(", source, re.MULTILINE):
        source += f"\ncheck({'' if check[1] else entry_point})"
    imports = "\n".join(task_field(task, "test_imports") or ())
    return sandbox.run_program(code, then=f"{imports}\n{source}").error


def token_f1(answer: str, expected: str) -> float:
    words, expected_words = _words(answer), _words(expected)
    if not words or not expected_words:
        return float(answer.strip().lower() == expected.strip().lower())
    return 2 * (words & expected_words).total() / (words.total() + expected_words.total())


def _source(tests: Any) -> str:
    return "\n".join(map(str, tests)) if isinstance(tests, list | tuple) else str(tests)


def _words(text: str) -> Counter[str]:
    return Counter(w for w in text.lower().translate(_PUNCTUATION).split() if w not in ("a", "an", "the"))


def _numbers(text: str) -> list[float]:
    text = _LATEX_FRACTION.sub(r"\1/\2", text).replace("{,}", ",").replace("\N{MINUS SIGN}", "-")
    found = [match.replace(",", "").partition("/") for match in _NUMBER.findall(re.sub(r"\\?\$", "", text))]
    return [float(top) / float(bottom or 1) for top, _, bottom in found if float(bottom or 1)]


def _reference_number(task: Task) -> float | None:
    text = str(reference(task)).rpartition("####")[2].strip()
    return next(iter(_numbers(text)), None) if _NUMBER.fullmatch(text.strip("$%")) else None


def _score_number(answer: str, task: Task, sandbox: Sandbox) -> float:
    stated = _numbers((stated_answer(answer) or "").rpartition("=")[2])
    given, expected = stated[:1] or _numbers(answer)[-1:], _reference_number(task)
    return float(
        bool(given) and expected is not None and math.isclose(given[0], expected, rel_tol=0, abs_tol=1e-6)
    )


def _score_choice(answer: str, task: Task, sandbox: Sandbox) -> float:
    text = (stated_answer(answer) or answer).strip()
    if whole := _CHOICE.fullmatch(text) or re.match(r"\(?([A-J])[).:]", text):
        letters = [whole[1]]
    else:
        # "A" and "I" are also words, so before a lower-case word they are no choice.
        letters = re.findall(r"\(([A-J])\)", text) or re.findall(
            r"\b([B-HJ]|[AI](?!'| (?!is\b)[a-z]))\b", text
        )
    return float(bool(letters) and letters[-1].upper() == str(reference(task)).strip("(). ").upper())


def _score_f1(answer: str, task: Task, sandbox: Sandbox) -> float:
    expected = reference(task)
    alternatives = expected if isinstance(expected, list) else str(expected).split("|")
    return max(
        (token_f1(stated_answer(answer) or answer, str(option)) for option in alternatives), default=0.0
    )


def _score_math(answer: str, task: Task, sandbox: Sandbox) -> float:
    expected = last_boxed(str(reference(task))) or str(reference(task))
    given = (stated_answer(answer) or answer).strip().rstrip(".").strip("$")
    if given.replace(" ", "") == expected.replace(" ", ""):
        return 1.0
    if not given or all(re.fullmatch(r"-?[1-9]\d*", text) for text in (given, expected)):
        return 0.0
    # math-verify hands the answer to SymPy, which can compute without end, and can only time itself out
    # on the main thread. It is a library and not generated code, so it needs limits but no isolation.
    limited = dataclasses.replace(sandbox, allow_unisolated=True, seconds=60.0)
    result = limited.run_program(
        "from math_verify import parse, verify\nprint('loaded', flush=True)",
        expression=f"verify(parse({f'${expected}$'!r}), parse({f'${given}$'!r}) or parse({given!r}))",
    )
    if "loaded" not in result.printed:
        raise Outage(f"math-verify did not load: {result.error}")
    return float(result.value == "True")


def _score_code(answer: str, task: Task, sandbox: Sandbox) -> float:
    return float(run_tests(answer, task, _hidden_tests(task), sandbox) is None)


def _hidden_tests(task: Task) -> Any:
    return task_field(task, "test") or task_field(task, "test_list")


def _lacks_reference(task: Task) -> str | None:
    return f"it has none of the fields {', '.join(REFERENCE_FIELDS)}" if reference(task) is None else None


def _not_number(task: Task) -> str | None:
    return _lacks_reference(task) or (
        "its answer is not a number" if _reference_number(task) is None else None
    )


def _not_choice(task: Task) -> str | None:
    is_letter = _CHOICE.fullmatch(str(reference(task)).strip())
    return _lacks_reference(task) or (None if is_letter else "its answer is not a letter from A to J")


def _not_math(task: Task) -> str | None:
    if importlib.util.find_spec("math_verify") is None:
        raise MissingExtraError("Grading mathematics", "search")
    return _lacks_reference(task)


def _not_code(task: Task) -> str | None:
    tests = _hidden_tests(task)
    if not tests or not isinstance(tests, str | list):
        return 'it has no "test" or "test_list" field'
    source = _source(tests)
    try:
        compile(source, "tests", "exec")
    except (SyntaxError, ValueError) as error:
        return f"its tests are not Python ({error})"
    if re.search(r"^def check\(\s*\w", source, re.MULTILINE) and not task_field(task, "entry_point"):
        return 'its tests define check(candidate), but it has no "entry_point" field'
    return None


GRADERS = {
    grader.name: grader
    for grader in (
        Grader("code", "complete Python code in one fenced block", _score_code, _not_code, runs_code=True),
        Grader("number", "a single number", _score_number, _not_number),
        Grader("choice", "the letter of the right option", _score_choice, _not_choice),
        Grader("math", "the simplified result inside \\boxed{}", _score_math, _not_math),
        Grader("f1", "the shortest phrase that answers the question", _score_f1, _lacks_reference),
    )
}


def detect_grader(tasks: Sequence[Task]) -> Grader:
    """The most specific grader that fits every task."""
    if any(_hidden_tests(task) for task in tasks):
        return GRADERS["code"]
    if not any(task_field(task, "ref_text") for task in tasks):
        for name in ("number", "choice"):
            if not any(GRADERS[name].problem(task) for task in tasks):
                return GRADERS[name]
        # A few odd references among numbers, as in AIME, do not make a set of questions about text.
        if sum(not _not_number(task) for task in tasks) >= 0.9 * len(tasks):
            return GRADERS["math"]
    return GRADERS["math" if any(re.search(r"\\[a-z]+\{", str(reference(task))) for task in tasks) else "f1"]


def as_grader(grader: Grader | Callable[[str, Task], float] | str | None, tasks: Sequence[Task]) -> Grader:
    """Accept a grader, its name, a function of (answer, task), or None to detect one; check it on `tasks`."""
    if grader is None:
        grader = detect_grader(tasks)
    elif isinstance(grader, str):
        if grader not in GRADERS:
            raise InputError(f"there is no grader {grader!r}; choose from {', '.join(GRADERS)}")
        grader = GRADERS[grader]
    elif not isinstance(grader, Grader):
        grader = _user_grader(grader)
    grader.require(tasks)
    return grader


def _user_grader(function: Callable[[str, Task], float]) -> Grader:
    name = getattr(function, "__name__", type(function).__name__)

    def score(answer: str, task: Task, sandbox: Sandbox) -> float:
        try:
            value = float(function(answer, task))
        except Exception as error:
            raise SearchStopped(f"the grader {name} failed on task {task.id!r}: {error!r}") from error
        if not 0 <= value <= 1:
            raise SearchStopped(f"the grader {name} gave {value} on task {task.id!r}, outside 0 to 1")
        return value

    # An edit to the function's file must not leave the old scores in use.
    source = Path(getattr(getattr(function, "__code__", None), "co_filename", ""))
    version = digest(source.read_text("latin-1")) if source.is_file() else ""
    return Grader(f"{name}()", "the form that the task asks for", score, version=version)
