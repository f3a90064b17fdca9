"""Which LLMs, prompts, steps and sentences mattered, by the measurements alone."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from flowodds.learning.arrays import Array
from flowodds.report.attribution import Attribution, indicators
from flowodds.report.contest import Contender, Contest

LEAST_SHARED_TASKS = 5
_RISK = 0.1
# The chance that any part is wrongly called clear. Each kind gets an equal share of it.
_RISK_OF_A_CLAIM = 0.05
_MAX_CONTENDERS = 800
_MAX_FEATURES = 150
_SHORTEST_SENTENCE = 8
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")

Feature = tuple[str, str]  # its kind, "step" or "sentence", and its text


class Effect(NamedTuple):
    """A difference in mean score, with its 90% interval.

    Attributes:
        along: other parts that always came with it, and share the credit.
        instead: parts that were there whenever it was not.
        is_clear: its sign stands even when allowing for the number of parts that were examined.
    """

    kind: str
    label: str
    candidates: int
    mean: float
    low: float
    high: float
    is_clear: bool
    along: Sequence[str] = ()
    instead: Sequence[str] = ()


class _Found(NamedTuple):
    kind: str
    label: str
    has: Array
    estimate: tuple[float, float]
    along: Sequence[str] = ()
    instead: Sequence[str] = ()


def find_effects(contest: Contest) -> list[Effect] | None:
    """None if too few tasks were met by more than one candidate."""
    measured = sorted(contest.measured, key=lambda one: -one.estimate.measurements)[:_MAX_CONTENDERS]
    meetings = Counter(task for one in measured for task in contest.scores[one.estimate.index])
    number = {task: at for at, task in enumerate(task for task, count in meetings.items() if count > 1)}
    if len(number) < LEAST_SHARED_TASKS:
        return None
    contenders = [one for one in measured if not number.keys().isdisjoint(contest.scores[one.estimate.index])]
    cells = [
        (row, number[task], score)
        for row, one in enumerate(contenders)
        for task, score in contest.scores[one.estimate.index].items()
        if task in number
    ]
    found = list(_examine(contenders, *map(np.array, zip(*cells, strict=True))))
    usual, examined = NormalDist().inv_cdf(1 - _RISK / 2), Counter(one.kind for one in found)
    effects = []
    for kind, label, has, (mean, deviation), along, instead in found:
        low, high = max(mean - usual * deviation, -1), min(mean + usual * deviation, 1)
        is_clear = (
            abs(mean)
            > NormalDist().inv_cdf(1 - _RISK_OF_A_CLAIM / 2 / len(examined) / examined[kind]) * deviation
        )
        effects.append(Effect(kind, label, int(has.sum()), mean, low, high, is_clear, along, instead))
    return effects


def _examine(
    contenders: Sequence[Contender], candidate: Array, task: Array, score: Array
) -> Iterator[_Found]:
    llms, names = [_llms(one) for one in contenders], [one.name for one in contenders]
    features = _shared_features(contenders)
    design = {"design": indicators(names)}
    for kind in ("step", "sentence"):
        if columns := [has for has, present, _ in features if present[0][0] == kind]:
            design[kind] = np.column_stack(columns)
    parts = dict(design)
    if len(set(llms)) > 1:
        parts["llm"] = indicators(llms)
        if len(set(names)) > 1:
            parts["pairing"] = np.eye(len(contenders))
    attribution = Attribution(candidate, task, score, parts)

    if "llm" in parts:
        yield from _levels("llm", llms, {"llm": parts["llm"]}, attribution)
    # Where each prompt ran once, its effect only repeats the standings.
    if len(set(names)) > 1 and (len(set(names)) < len(names) or len(parts) == 1):
        is_prompt = all(one.workflow and len(one.workflow.nodes) == 1 for one in contenders)
        yield from _levels("prompt" if is_prompt else "workflow", names, design, attribution)
    columns_used: Counter[str] = Counter()
    for has, present, absent in features:
        kind, label = present[0]
        estimate = attribution.alone(kind, columns_used[kind])
        columns_used[kind] += 1
        yield _Found(
            kind, label, has, estimate, [text for _, text in present[1:]], [text for _, text in absent]
        )


def _levels(
    kind: str, labels: list[str], parts: dict[str, Array], attribution: Attribution
) -> Iterator[_Found]:
    """Each level against the mean of the others. Of two, the better against the worse says it all."""
    levels, members = list(dict.fromkeys(labels)), indicators(labels)
    typical = {name: members.T @ has / members.sum(axis=0)[:, None] for name, has in parts.items()}
    totals = {name: rows.sum(axis=0) for name, rows in typical.items()}
    found = []
    for at, level in enumerate(levels):
        amounts = {
            name: rows[at] - (totals[name] - rows[at]) / (len(levels) - 1) for name, rows in typical.items()
        }
        instead = [levels[1 - at]] if len(levels) == 2 else []
        found.append(_Found(kind, level, members[:, at], attribution.contrast(amounts), (), instead))
    yield from [max(found, key=lambda one: one.estimate)] if len(levels) == 2 else found


def _llms(contender: Contender) -> str:
    workflow = contender.workflow
    default = contender.llm or (workflow and workflow.model) or "unnamed LLM"
    return (
        " + ".join(sorted({node.model or default for node in workflow.nodes}))
        if workflow and workflow.nodes
        else default
    )


def _shared_features(contenders: Sequence[Contender]) -> list[tuple[Array, list[Feature], list[Feature]]]:
    """Who has each feature, the features that exactly those have, and those that exactly the others have.

    Measurements cannot tell such features apart. A sentence of one prompt alone cannot be told from the rest
    of that prompt either, and is left out.
    """
    holders: dict[Feature, set[int]] = defaultdict(set)
    for row, contender in enumerate(contenders):
        for feature in features_of(contender):
            holders[feature].add(row)
    everyone = frozenset(range(len(contenders)))
    groups: dict[frozenset[int], list[Feature]] = defaultdict(list)
    for feature, rows in sorted(holders.items(), key=lambda item: item[0][0] != "step"):
        designs = len({contenders[row].name for row in rows})
        if rows != everyone and designs >= (1 if feature[0] == "step" else 2):
            groups[frozenset(rows)].append(feature)
    merged: dict[frozenset[int], tuple[Array, list[Feature], list[Feature]]] = {}
    for group, features in groups.items():
        if everyone - group not in merged:
            has = np.isin(np.arange(len(contenders)), list(group)).astype(float)
            merged[group] = has, features, groups.get(everyone - group, [])
    return sorted(merged.values(), key=lambda found: -found[0].var())[:_MAX_FEATURES]


def features_of(contender: Contender) -> list[Feature]:
    nodes = contender.workflow.nodes if contender.workflow else ()
    steps = [node.role or node.operator or (node.id if len(nodes) > 1 else "") for node in nodes]
    sentences = (" ".join(text.split()) for node in nodes for text in _SENTENCE_END.split(node.prompt))
    found = [("step", step) for step in steps if step and not step.isdigit()]
    found += [("sentence", text) for text in sentences if len(text) >= _SHORTEST_SENTENCE]
    return list(dict.fromkeys(found))
