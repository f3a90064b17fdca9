"""The texts that stand for a workflow in each view, and their embeddings. Every version uses them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from flowodds.features.arrays import Columns, cut, end_to_end
from flowodds.features.design import Design
from flowodds.features.facts import NODE_NUMBERS, WORKFLOW_NUMBERS, Facts
from flowodds.features.hashing import hash_facts
from flowodds.features.text import Floats, TextEncoder
from flowodds.tracing import Call
from flowodds.workflow import Workflow

_STATEMENT_CHARACTERS = 400


class Texts(NamedTuple):
    prose: list[str]  # each step's prompt, all prompts, the final prompt
    code: list[str]  # each step's operator, each step's statement, the program


def view_texts(workflow: Workflow, facts: Facts, *, name_llms: bool) -> Texts:
    calls = [step.call for step in facts.steps] or [Call("")]
    prompts = [call.prompt for call in calls]
    operators = [_describe(call, call.model if name_llms else None) for call in calls]
    everything = "\n".join(dict.fromkeys(prompts)) if facts.steps else workflow.prompts
    if workflow.code is None:
        # The predictor paper's rows bring their own views; other graphs get the ones they imply.
        given = [node.extra for node in workflow.nodes] or [{}]
        statements = _prefer(given, "call_code", _implied_statements(facts, operators))
        operators = _prefer(given, "operator_code", operators)
        [program] = _prefer([workflow.extra], "workflow_code", ["\n".join(statements)])
        [everything] = _prefer([workflow.extra], "full_prompts", [everything])
    else:
        lines = ["", *workflow.code.split("\n")]
        last = len(lines) - 1
        statements = [lines[min(call.line or 0, last)].strip()[:_STATEMENT_CHARACTERS] for call in calls]
        # AFlow's imports hold the run's folder and round number, which say nothing about the workflow.
        program = workflow.code[max(workflow.code.find("\nclass "), 0) :]
    final = facts.final.prompt if facts.final else ""
    return Texts([*prompts, everything, final], [*operators, *statements, program])


def encode_groups(encoder: TextEncoder, groups: list[list[str]]) -> list[Floats]:
    """An array per group, with each distinct text encoded once."""
    return per_group(encoder.encode, groups)


def per_group(compute: Callable[[list[str]], Floats], groups: list[list[str]]) -> list[Floats]:
    """An array per group, of the row that `compute` gives each text. It is shown each distinct one once."""
    texts = list(chain.from_iterable(groups))
    row_of = dict(zip(dict.fromkeys(texts), count()))
    rows = np.fromiter(map(row_of.__getitem__, texts), np.intp)
    return cut(compute(list(row_of)).take(rows, axis=0), map(len, groups))


def view_columns(facts: list[Facts], prose: list[Floats], code: list[Floats]) -> Columns:
    """The fields of `WorkflowFeatures` that are the same in every version, given the embedded `Texts`."""
    steps = [[step.numbers for step in own.steps] or [(0,) * NODE_NUMBERS] for own in facts]
    step_numbers = end_to_end(chain.from_iterable(steps)).reshape(-1, NODE_NUMBERS)
    return {
        "node_prompts": [rows[:-2] for rows in prose],
        "node_operators": [rows[: len(rows) // 2] for rows in code],
        "node_calls": [rows[len(rows) // 2 : -1] for rows in code],
        "node_numbers": cut(step_numbers, map(len, steps)),
        "links": [own.links for own in facts],
        "code": [rows[-1] for rows in code],
        "prompts": [rows[-2] for rows in prose],
        "final_prompt": [rows[-1] for rows in prose],
        "numbers": end_to_end([own.numbers for own in facts]).reshape(-1, WORKFLOW_NUMBERS),
        "design": end_to_end([own.design for own in facts]).reshape(-1, len(Design._fields)),
    }


def fact_columns(named: list[dict[str, float]]) -> Columns:
    return {
        "fact_ids": cut(hash_facts(chain.from_iterable(named)), map(len, named)),
        "fact_weights": cut(end_to_end(map(dict.values, named)), map(len, named)),
    }


def _prefer(records: Sequence[Mapping[str, Any]], field: str, defaults: list[str]) -> list[str]:
    return [str(record.get(field) or default) for record, default in zip(records, defaults, strict=True)]


def _describe(call: Call, llm: str | None) -> str:
    return " ".join([call.operator, call.name, call.role, *call.fields, *call.tools, llm or ""])


def _implied_statements(facts: Facts, operators: list[str]) -> list[str]:
    inputs: list[list[str]] = [["task"] for _ in operators]
    for source, target in facts.links:
        inputs[target].append(f"step{source}")
    return [f"step{index} = {name}({', '.join(inputs[index][:16])})" for index, name in enumerate(operators)]
