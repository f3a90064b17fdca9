"""A few broad traits of how a workflow reaches its answer.

Small edits to a sound workflow move its score by less than the noise of measuring it, so thousands of
sparse facts cannot be weighed from a few runs. These traits vary within most runs, and can be.
"""

from __future__ import annotations

from collections.abc import Mapping
from math import log1p
from typing import NamedTuple

from flowodds.features.cues import cues
from flowodds.tracing import Call, Trace
from flowodds.tracing.record import TASK

_FREE_FORM = "Custom"
_BARE_PROMPT = 30  # characters: room for the inserted task, but not for an instruction


class Design(NamedTuple):
    """Counts are on a log scale, and the rest are shares between 0 and 1.

    Attributes:
        votes: replies that the largest ensemble chooses among.
        operators: kinds of operator that lead to the answer.
        routes: calls whose reply may be the answer.
        runs_code: whether any step runs a program or tests, even one that the answer does not come from.
        blind: the share of steps that work without seeing the task. Ensembles need not see it.
        uninstructed: whether a free-form step has next to no instruction.
        second_guessed: the odds that the answer comes from a free-form step which reads an earlier reply,
            and whose prompt has a word of checking or correcting.
    """

    votes: float = 0.0
    operators: float = 0.0
    routes: float = 0.0
    runs_code: float = 0.0
    blind: float = 0.0
    uninstructed: float = 0.0
    second_guessed: float = 0.0


def describe_design(trace: Trace, answering: Mapping[int, float], feeding: set[int]) -> Design:
    """`answering` holds each call's odds of giving the answer, and `feeding` the calls that lead to those."""
    calls = [trace.calls[index] for index in feeding if index >= 0]
    if not calls:
        return Design()
    votes, blind, uninstructed = 0, 0, False
    for call in calls:
        if "Ensemble" in call.operator:
            votes = max(votes, len(_producers(call)))
        else:
            blind += TASK not in call.inputs
            uninstructed |= call.operator == _FREE_FORM and len(call.prompt) < _BARE_PROMPT
    return Design(
        votes=log1p(votes),
        operators=log1p(len({call.operator for call in calls})),
        routes=log1p(len(answering)),
        runs_code=float(any(call.tools for call in trace.calls)),
        blind=blind / len(calls),
        uninstructed=float(uninstructed),
        second_guessed=sum([odds for index, odds in answering.items() if _reviews(trace.calls[index])]),
    )


def _producers(call: Call) -> set[int]:
    return {source for source, _ in call.inputs if source >= 0}


def _reviews(call: Call) -> bool:
    if call.operator != _FREE_FORM or not _producers(call):
        return False
    return not {"review", "revise"}.isdisjoint(cues(call.prompt))
