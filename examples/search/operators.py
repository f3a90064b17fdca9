"""A RAAS operator that uses a tool: flowodds search raas --operators examples/search/operators.py ..."""

import re

from flowodds_search.raas import Operator, State


def calculate(state: State, instruction: str) -> None:
    """Have the model write an expression, and let the sandbox work it out."""
    lines = re.findall(r"[\d(][\d\s.+\-*/()]*", state.ask(instruction))
    result = state.run.sandbox.run_program("", expression=max(lines, key=len, default="None").strip())
    if result.value:
        state.add(f"Answer: {result.value}")


OPERATORS = [
    Operator(
        "Calculator",
        "Turns a word problem into one arithmetic expression, and evaluates it exactly.",
        "Write one arithmetic expression, with digits and + - * / ( ) only, whose value is the answer.",
        calculate,
        role="revise",
        runs_code=True,
    )
]
