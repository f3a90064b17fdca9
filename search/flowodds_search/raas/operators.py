"""The operators of the supernet, and the fixed steps around them."""

from __future__ import annotations

import doctest
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from flowodds import Task
from flowodds_search.graders import run_tests, task_field, with_public_tests
from flowodds_search.llm.replies import python_code
from flowodds_search.session import Run

_ATTEMPTS = 3


@dataclass
class State:
    """What an operator works on. `task` has no reference answer; `run.sandbox` runs code."""

    task: Task
    run: Run
    answer_format: str
    current: str = ""
    pool: list[str] = field(default_factory=list)

    def ask(self, instruction: str, *material: str) -> str:
        """One metered LLM call that sees the task, and whatever else is given."""
        return self.run.ask(
            instruction, "\n\n".join([with_public_tests(self.task), *material]), temperature=0.7
        )

    def solve(self, instruction: str, *material: str) -> None:
        """Ask for an answer in the grader's format, and add it."""
        self.add(self.ask(f"{instruction} End with 'Answer:' and then {self.answer_format}.", *material))

    def add(self, answer: str) -> None:
        self.current = answer
        self.pool.append(answer)


@dataclass(frozen=True)
class Operator:
    """One choice in a layer of the supernet.

    Attributes:
        description: what the controller sees.
        apply: is given the state and `instruction`. By default it makes one call and adds the answer.
        role: "generate" (needs no earlier answer, so it can go first), "revise", "combine" or "stop".
        calls: its usual number of LLM calls.
    """

    name: str
    description: str
    instruction: str = ""
    apply: Callable[[State, str], None] = State.solve
    role: str = "generate"
    calls: int = 1
    runs_code: bool = False


def _solve_three_times(state: State, instruction: str) -> None:
    for _ in range(3):
        state.solve(instruction)


def _keep_consensus(state: State, instruction: str) -> None:
    if len(state.pool) > 1:
        reply = state.ask(
            instruction, *(f"Solution {n}:\n{answer}" for n, answer in enumerate(state.pool, 1))
        )
        numbers = [int(n) for n in re.findall(r"\b\d{1,3}\b", reply) if 1 <= int(n) <= len(state.pool)]
        state.current = state.pool[numbers[-1] - 1] if numbers else state.current
        state.pool = [state.current]


def _refine(state: State, instruction: str) -> None:
    state.solve(instruction, f"Solution so far:\n{state.current}")


def _program(state: State, instruction: str) -> None:
    material = [f"Solution so far:\n{state.current}"] if state.current else []
    feedback: list[str] = []
    for _ in range(_ATTEMPTS):
        code = python_code(state.ask(instruction, *material, *feedback), "solve")
        result = state.run.sandbox.run_program(code, expression="solve()")
        if result.error is None:
            state.add(
                f"```python\n{code.strip()}\n```\nAnswer: {(result.value or result.printed).strip()[:1000]}"
            )
            return
        feedback = [f"This program failed with {result.error}:\n{code}"]


def _explain_program(state: State, instruction: str) -> None:
    state.solve(instruction, f"Program and result:\n{state.current or '(the program failed)'}")


def public_test_failure(state: State) -> str | None:
    """Run the tests that the workflow may see: `public_tests`, or else the examples in the task's text."""
    tests = task_field(state.task, "public_tests") or _examples(state.task.text)
    return run_tests(state.current, state.task, tests, state.run.sandbox)


def _examples(text: str) -> list[str]:
    try:
        examples = doctest.DocTestParser().get_examples(re.sub(r"\"\"\"|'''", "\n", text))
    except ValueError:
        return []
    tests = []
    for example in examples:
        call, expected = example.source.strip(), example.want.strip()
        test = f"assert ({call}) == ({expected}), {f'{call} should give {expected}'!r}"
        try:
            compile(test, "example", "exec")
        except (SyntaxError, ValueError):
            continue
        tests += [test] if expected else []
    return tests


def _test_and_repair(state: State, instruction: str) -> None:
    for _ in range(_ATTEMPTS):
        if (failure := public_test_failure(state)) is None:
            return
        state.solve(instruction, f"Code so far:\n{state.current}", f"It failed with: {failure}")


def _restart_if_failing(state: State, instruction: str) -> None:
    if public_test_failure(state) is not None:
        state.solve(instruction)


_STEPWISE = "Reason through the task one step at a time, checking each step."
GENERATE = Operator("Generate", "Answers at once, in one call. For easy tasks.", "Answer the task directly.")
GENERATE_COT = Operator("GenerateCoT", "Reasons step by step before it answers.", _STEPWISE)
MULTI_GENERATE_COT = Operator(
    "MultiGenerateCoT",
    "Writes three independent reasoned solutions to compare.",
    _STEPWISE,
    _solve_three_times,
    calls=3,
)
SC_ENSEMBLE = Operator(
    "ScEnsemble",
    "Votes among the solutions so far, and keeps the most consistent.",
    "Find the result on which most solutions agree. End with the number of the best one that has it.",
    _keep_consensus,
    "combine",
)
SELF_REFINE = Operator(
    "SelfRefine",
    "Reviews the current solution and corrects its mistakes.",
    "Look for mistakes in the solution so far, then write a corrected solution.",
    _refine,
    "revise",
)
PROGRAMMER = Operator(
    "Programmer",
    "Writes and runs a Python program, for exact calculation.",
    "Write a Python function solve(), with no arguments, that returns the answer. Use one fenced block.",
    _program,
    "revise",
    runs_code=True,
)
TEST = Operator(
    "Test",
    "Runs the public tests on the code, and repairs failures.",
    "Find why this code fails its test, and write it again in full.",
    _test_and_repair,
    "revise",
    runs_code=True,
)
EARLY_STOP = Operator("EarlyStop", "Stops here, since more work would not help.", role="stop", calls=0)
EXPLAIN_PROGRAM = Operator(
    "ExplainProgram",
    "",
    "Write out a full solution, using the program's result if it is sound.",
    _explain_program,
    "revise",
)
RESTART = Operator(
    "Restart", "", "Write a fresh, careful solution.", _restart_if_failing, "revise", 0, runs_code=True
)


class Domain(NamedTuple):
    operators: tuple[Operator, ...]
    before: tuple[Operator, ...] = ()
    after: tuple[Operator, ...] = ()


_COMMON = (GENERATE, GENERATE_COT, MULTI_GENERATE_COT, SC_ENSEMBLE, SELF_REFINE, EARLY_STOP)
DOMAINS = {
    "math": Domain((*_COMMON, PROGRAMMER), (PROGRAMMER, EXPLAIN_PROGRAM), (SC_ENSEMBLE,)),
    "number": Domain((*_COMMON, PROGRAMMER), (), (SC_ENSEMBLE, PROGRAMMER)),
    "code": Domain((*_COMMON, TEST), (), (TEST, RESTART)),
    "text": Domain(_COMMON, (), (SC_ENSEMBLE,)),
}
