"""From traced workflows and task texts to the arrays that the network reads."""

from __future__ import annotations

import unicodedata
from collections.abc import Mapping, Sequence
from math import log1p
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flowodds.features import hashing
from flowodds.features.facts import NODE_NUMBERS, Facts, gather_facts
from flowodds.features.text import Floats, TextEncoder
from flowodds.tracing import Call, Trace
from flowodds.workflow import Workflow

TASK_NUMBERS = 3
_STATEMENT_CHARACTERS = 400


class WorkflowFeatures(NamedTuple):
    """One workflow's inputs. Those named `node_*` have a row per step, and there is at least one step."""

    node_prompts: Floats
    node_operators: Floats
    node_calls: Floats
    node_numbers: Floats
    links: list[tuple[int, int]]
    code: Floats
    prompts: Floats
    final_prompt: Floats
    numbers: Floats
    design: Floats
    context: Floats
    fact_ids: NDArray[np.int32]
    fact_weights: Floats
    ngram_ids: NDArray[np.int32]
    ngram_weights: Floats


class _Texts(NamedTuple):
    prose: list[str]  # each step's prompt, all prompts, the final prompt
    code: list[str]  # each step's operator, each step's statement, the program


class Featurizer:
    def __init__(self, text: TextEncoder, code: TextEncoder) -> None:
        self.text, self.code = text, code

    def workflows(
        self, workflows: Sequence[Workflow], traces: Sequence[Trace], model: str | None = None
    ) -> list[WorkflowFeatures]:
        """`model` is the executing LLM of workflows that name none."""
        facts = [gather_facts(trace) for trace in traces]
        texts = [_texts(workflow, found) for workflow, found in zip(workflows, facts, strict=True)]
        prose = _encode_groups(self.text, [group.prose for group in texts])
        code = _encode_groups(self.code, [group.code for group in texts])
        return [
            self._assemble(trace.dialect, workflow.model or model or "", *rest)
            for workflow, trace, *rest in zip(workflows, traces, facts, texts, prose, code, strict=True)
        ]

    def tasks(self, texts: Sequence[str]) -> Floats:
        numbers = np.array([_task_numbers(text) for text in texts], np.float32).reshape(-1, TASK_NUMBERS)
        return np.concatenate([self.text.encode(texts), numbers], axis=1)

    def _assemble(
        self, dialect: str, model: str, facts: Facts, texts: _Texts, prose: Floats, code: Floats
    ) -> WorkflowFeatures:
        count = len(prose) - 2
        named = facts.named | _model_facts(facts, model)
        salt = 2 * hashing.DIALECTS.index(dialect)
        program = hashing.hash_ngrams(self.code.words.token_ids(texts.code[-1]), salt)
        final = hashing.hash_ngrams(self.text.words.token_ids(texts.prose[-1]), salt + 1)
        ngram_weights = np.full(len(program) + len(final), 3 / max(len(program), 16) ** 0.5, np.float32)
        ngram_weights[len(program) :] = 1.5 / max(len(final), 16) ** 0.5
        node_model = facts.final.model if facts.final else None
        return WorkflowFeatures(
            node_prompts=prose[:count],
            node_operators=code[:count],
            node_calls=code[count:-1],
            node_numbers=np.array(
                [step.numbers for step in facts.steps] or [(0,) * NODE_NUMBERS], np.float32
            ),
            links=facts.links,
            code=code[-1],
            prompts=prose[-2],
            final_prompt=prose[-1],
            numbers=np.array(facts.numbers, np.float32),
            design=np.array(facts.design, np.float32),
            context=hashing.context(dialect, (node_model or model)[-100:]),
            fact_ids=hashing.hash_facts(named),
            fact_weights=np.array(list(named.values()), np.float32),
            ngram_ids=np.concatenate([program, final]),
            ngram_weights=ngram_weights,
        )


def collate(batch: Sequence[WorkflowFeatures]) -> dict[str, NDArray[Any]]:
    """Stack and zero-pad. `adjacency[b, i, j]` counts the links from step j to step i."""
    sizes = np.array([len(features.node_numbers) for features in batch])
    mask = np.arange(sizes.max()) < sizes[:, None]
    arrays: dict[str, NDArray[Any]] = {"node_mask": mask.astype(np.float32)}
    arrays["adjacency"] = adjacency = np.zeros((*mask.shape, mask.shape[1]), np.float32)
    links = [(row, target, source) for row, features in enumerate(batch) for source, target in features.links]
    if links:
        np.add.at(adjacency, tuple(np.array(links).T), 1)
    for name, values in zip(WorkflowFeatures._fields, zip(*batch, strict=True), strict=True):
        if name.startswith(("node_", "fact_", "ngram_")):
            arrays[name] = _pad(values)
        elif name != "links":
            arrays[name] = np.array(values)
    return arrays


def _pad(values: Sequence[NDArray[Any]]) -> NDArray[Any]:
    longest = max(1, *map(len, values))
    padded = np.zeros((len(values), longest, *values[0].shape[1:]), values[0].dtype)
    for row, value in enumerate(values):
        padded[row, : len(value)] = value
    return padded


def _encode_groups(encoder: TextEncoder, groups: list[list[str]]) -> list[Floats]:
    row_of: dict[str, int] = {}
    rows = [[row_of.setdefault(text, len(row_of)) for text in group] for group in groups]
    vectors = encoder.encode(list(row_of))
    return [vectors.take(group, axis=0) for group in rows]


def _texts(workflow: Workflow, facts: Facts) -> _Texts:
    calls = [step.call for step in facts.steps] or [Call("")]
    prompts = [call.prompt for call in calls]
    operators = [_describe(call) for call in calls]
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
    return _Texts([*prompts, everything, final], [*operators, *statements, program])


def _prefer(records: Sequence[Mapping[str, Any]], field: str, defaults: list[str]) -> list[str]:
    return [str(record.get(field) or default) for record, default in zip(records, defaults, strict=True)]


def _describe(call: Call) -> str:
    return " ".join([call.operator, call.name, call.role, *call.fields, *call.tools, call.model or ""])


def _implied_statements(facts: Facts, operators: list[str]) -> list[str]:
    inputs: list[list[str]] = [["task"] for _ in operators]
    for source, target in facts.links:
        inputs[target].append(f"step{source}")
    return [f"step{index} = {name}({', '.join(inputs[index][:16])})" for index, name in enumerate(operators)]


def _model_facts(facts: Facts, model: str) -> dict[str, float]:
    """Which LLM plays which part, so that searches over model choices have something to learn from."""
    named = {}
    for step in facts.steps:
        if name := " ".join(hashing.name_parts(step.call.model or model)):
            named[f"model {name} answers {step.numbers[0] > 0}"] = 1.0
    return named


def _task_numbers(text: str) -> tuple[float, float, float]:
    # The tokenizer already ignores these differences between editors.
    text = unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ").strip()
    sample = text[:2000]
    digits = sum(map(sample.count, "0123456789"))
    foreign = len(sample) - len(sample.encode("ascii", "ignore"))
    return log1p(len(text)) / 4 - 1.4, log1p(digits) / 4 - 0.5, foreign / max(len(sample), 1)
