"""The texts that stand for a workflow in each view, and their embeddings. Every version uses them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from flowodds.features.facts import NODE_NUMBERS, Facts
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
        numbers = [min(call.line or 0, len(lines) - 1) for call in calls]
        statements = [lines[number].strip()[:_STATEMENT_CHARACTERS] for number in numbers]
        # AFlow's imports hold the run's folder and round number, which say nothing about the workflow.
        program = workflow.code[max(workflow.code.find("\nclass "), 0) :]
    final = facts.final.prompt if facts.final else ""
    return Texts([*prompts, everything, final], [*operators, *statements, program])


def encode_groups(encoder: TextEncoder, groups: list[list[str]]) -> list[Floats]:
    """An array per group, with each distinct text encoded once."""
    row_of: dict[str, int] = {}
    rows = [[row_of.setdefault(text, len(row_of)) for text in group] for group in groups]
    vectors = encoder.encode(list(row_of))
    return [vectors.take(group, axis=0) for group in rows]


def view_arrays(facts: Facts, prose: Floats, code: Floats) -> dict[str, Any]:
    """The fields of `WorkflowFeatures` that are the same in every version, given the embedded `Texts`."""
    count = len(prose) - 2
    return {
        "node_prompts": prose[:count],
        "node_operators": code[:count],
        "node_calls": code[count:-1],
        "node_numbers": np.array([step.numbers for step in facts.steps] or [(0,) * NODE_NUMBERS], np.float32),
        "links": facts.links,
        "code": code[-1],
        "prompts": prose[-2],
        "final_prompt": prose[-1],
        "numbers": np.array(facts.numbers, np.float32),
        "design": np.array(facts.design, np.float32),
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
