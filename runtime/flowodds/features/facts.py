"""Traced facts as model inputs: named facts about the workflow, and numbers about it and its steps."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import lru_cache
from math import log1p
from typing import NamedTuple

from flowodds.features.cues import cues
from flowodds.features.design import Design, describe_design
from flowodds.tracing import Call, Result, Trace
from flowodds.tracing.record import TASK

NODE_NUMBERS = 14
WORKFLOW_NUMBERS = 22
_WORD = re.compile(r"[a-z]+")
_THOUGHT = re.compile("think|thought|reason|step|analy|explan")
_MAX_FINAL_CALLS = 3
_MAX_WORDS = 12
_MAX_HOPS = 5


class Step(NamedTuple):
    """Calls that repeat one statement with one prompt, such as the turns of a loop."""

    call: Call
    numbers: tuple[float, ...]


class Facts(NamedTuple):
    named: dict[str, float]
    numbers: tuple[float, ...]
    design: Design
    steps: list[Step]
    links: list[tuple[int, int]]  # between steps
    final: Call | None  # the call most likely to give the answer


def gather_facts(trace: Trace) -> Facts:
    calls = trace.calls
    answering: dict[int, float] = defaultdict(float)
    for result in trace.results:
        producers = dict.fromkeys(index for index, _ in result.sources if index >= 0)
        for index in producers:
            answering[index] += result.odds / len(producers)
    feeding = trace.upstream(set(answering))
    used = trace.upstream(feeding | trace.steering) if trace.steering else feeding
    depths: list[int] = []
    for index, call in enumerate(calls):
        deepest = 0
        for source, _ in call.inputs:
            if 0 <= source < index and depths[source] > deepest:
                deepest = depths[source]
        depths.append(deepest + 1)
    finals = sorted(answering, key=answering.__getitem__, reverse=True)[:_MAX_FINAL_CALLS]
    final_depth = depths[finals[0]] if finals else 0

    named: dict[str, float] = defaultdict(float)
    named[f"dialect {trace.dialect}"] = 1
    named[f"calls {_bucket(trace.llm_calls[1])}"] = 1
    named[f"depth {_bucket(final_depth)}"] = 1
    named[f"feeding {_bucket(len(feeding) - (-1 in feeding))}"] = 1
    _ending_facts(trace, named)
    solvers = {index for index in feeding if index >= 0 and _solves(calls[index])}
    final_odds = sum(map(answering.__getitem__, finals))
    for index in finals:
        _final_call_facts(trace, calls[index], answering[index] / final_odds, solvers, named)
    hops = _hops_to_task(trace, finals[:1])
    named[f"hops to task {trace.dialect} {hops}"] = 1
    named[f"solvers {trace.dialect} {_bucket(len(solvers))}"] = 1
    if calls:
        named[f"first {calls[0].operator} {' '.join(calls[0].fields[:8])}"] = 0.5
    steps, links = _merge_repeats(trace, answering, feeding, used, depths)
    for step in steps:
        _step_facts(step.call, feeds=bool(step.numbers[1]), named=named)
    if trace.dialect != "adas":
        for source, target in links:
            named[f"link {steps[source].call.operator} {steps[target].call.operator}"] = 0.5

    count = max(len(calls), 1)
    seeing = {index for index, call in enumerate(calls) if TASK in call.inputs}
    numbers = (
        log1p(trace.llm_calls[0]),
        log1p(trace.llm_calls[1]),
        log1p(len(steps)),
        log1p(len(feeding)),
        log1p(final_depth),
        log1p(trace.paths),
        float(-1 in feeding),
        (len(calls) - len(used) + (-1 in used)) / count,
        sum([bool(call.dropped) for call in calls]) / count,
        len(seeing) / count,
        sum([failure.odds for failure in trace.failures]),
        sum([result.odds for result in trace.results if result.form == "reply"]),
        log1p(len(answering)),
        log1p(len(calls[finals[0]].prompt)) / 4 if finals else 0.0,
        log1p(len(calls[finals[0]].inputs)) if finals else 0.0,
        log1p(sum([len(step.call.prompt) for step in steps])) / 4,
        log1p(hops),
        log1p(len(solvers)),
        len(seeing & feeding) / max(len(feeding) - 1, 1),
        sum([share for index, share in answering.items() if index in seeing]),
        sum([result.odds * _answer_share(result) for result in trace.results]),
        log1p(sum([call.odds for call in calls])),
    )
    design = describe_design(trace, answering, feeding)
    return Facts(dict(named), numbers, design, steps, links, calls[finals[0]] if finals else None)


def _bucket(count: int) -> int:
    return count if count < 6 else 3 + count.bit_length()


def _words(text: str) -> tuple[str, ...]:
    return _first_words(text[:200])


@lru_cache(maxsize=1024)
def _first_words(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(text.lower())[:_MAX_WORDS])


@lru_cache(maxsize=1024)
def _field_kind(field: str) -> str:
    field = field.lower()
    if "answer" in field:
        return "answer" if field == "answer" else "qualified-answer"
    return "thought" if _THOUGHT.search(field) else "other"


def _answer_share(result: Result) -> float:
    if result.form not in ("reply", "unknown") or not result.sources:
        return 0.0
    return sum(["answer" in field for _, field in result.sources]) / len(result.sources)


def _solves(call: Call) -> bool:
    """Whether it works on the task itself, with room to reason before it answers."""
    if TASK not in call.inputs:
        return False
    if call.operator != "Agent":
        return len(call.inputs) == 1 and call.operator != "Rephrase"
    later = " ".join(call.fields[1:])
    return "answer" in later or "solution" in later or "code" in call.fields[1:]


def _hops_to_task(trace: Trace, start: list[int]) -> int:
    """How many replies stand between the task and the answer."""
    layer = set(start)
    for hops in range(_MAX_HOPS):
        layer = {source for index in layer for source, _ in trace.calls[index].inputs}
        if -1 in layer:
            return hops
    return _MAX_HOPS


def _ending_facts(trace: Trace, named: dict[str, float]) -> None:
    for failure in trace.failures:
        named[f"fails {failure.code}"] += failure.odds
    for hazard in trace.hazards:
        named[f"hazard {hazard.code}"] = 1
    for result in trace.results:
        odds, form = result.odds, f"{trace.dialect} {result.form}"
        named[f"returns {form}"] += odds
        named[f"may return {form}"] = 0.5
        for edit in result.edits:
            named[f"edit {edit}"] += odds
        if not result.sources or result.sources[0][0] < 0:
            continue
        index, field = result.sources[0]
        call, kind = trace.calls[index], _field_kind(field)
        position = call.fields.index(field) if field in call.fields else 0
        before = call.fields[:position]
        thinks = any(map(_THOUGHT.search, before))
        for fact in (
            f"returns {form} {kind}",
            f"field {call.operator} {field}",
            f"position {position} of {len(call.fields)}",
            f"field {kind} thinks first {thinks}",
            f"field {kind} is last {position == len(call.fields) - 1}",
            f"field {kind} sees task {TASK in call.inputs}",
            f"field {kind} edited {bool(result.edits)}",
            # Some APIs sort a JSON reply's keys, which moves the field that an index picks.
            f"sorted keys give {kind} {_field_kind(sorted(call.fields or (field,))[position])}",
            f"mixed fields {len({_field_kind(name) for _, name in result.sources}) > 1}",
        ):
            named[fact] += odds
        for word in _words(field):
            named[f"field word {word}"] += odds


def _final_call_facts(
    trace: Trace, call: Call, share: float, solvers: set[int], named: dict[str, float]
) -> None:
    inputs = [source for source in call.inputs[:64] if source[0] >= 0]
    kinds = sorted({_field_kind(field) for _, field in inputs})
    sees_task = TASK in call.inputs
    for fact in (
        f"final {call.operator}",
        f"final fields {' '.join(call.fields[:8])}",
        f"final inputs {_bucket(len(inputs))}",
        f"final reads {kinds} task {sees_task}",
        f"final sees task {trace.dialect} {sees_task}",
        f"final temperature {call.temperature}",
        f"final drops {call.dropped[:1]} keeps {bool(inputs)}",
        f"final has role {bool(call.role)}",
    ):
        named[fact] += share
    read = [(trace.calls[index].operator, field, index in solvers) for index, field in inputs]
    for operator, field, solves in dict.fromkeys(read):
        named[f"final reads {operator} {field}"] = 0.5 * share
        named[f"final reads {_field_kind(field)} of solver {solves}"] = 0.5 * share
    setting = f"{call.operator} alone {not inputs}"
    for cue in cues(call.prompt):
        named[f"final cue {cue}"] += 0.5 * share
        named[f"final cue {cue} {setting}"] += 0.3 * share
    for word in _words(call.name):
        named[f"final name {word}"] += 0.5 * share


def _step_facts(call: Call, *, feeds: bool, named: dict[str, float]) -> None:
    place, sees_task = "feeds" if feeds else "aside", TASK in call.inputs
    named[f"{place} {call.operator}"] = 1
    if call.operator == "Agent":
        named.update(_field_facts(place, call.fields[:8]))
        if call.temperature is not None:
            named[f"{place} temperature {call.temperature:.1f}"] = 0.3
    if feeds:
        named.update(_cue_facts(cues(call.prompt), "later" if len(call.inputs) > sees_task else "first"))
    if not sees_task:
        named[f"{place} {call.operator} without task"] = 0.5
    for tool in call.tools[:8]:
        named[f"tool {tool}"] = 0.5


@lru_cache(maxsize=1024)
def _field_facts(place: str, fields: tuple[str, ...]) -> dict[str, float]:
    shape = f"{place} shape {[_field_kind(field) for field in fields[:4]]}"
    return {shape: 0.5} | {f"asks for {field}": 0.3 for field in fields}


@lru_cache(maxsize=1024)
def _cue_facts(found: tuple[str, ...], turn: str) -> dict[str, float]:
    return {f"cue {cue} {turn}": 0.3 for cue in found}


def _merge_repeats(
    trace: Trace, answering: dict[int, float], feeding: set[int], used: set[int], depths: list[int]
) -> tuple[list[Step], list[tuple[int, int]]]:
    groups: dict[object, list[int]] = defaultdict(list)
    for index, call in enumerate(trace.calls):
        groups[index if call.line is None else (call.line, call.operator, call.prompt, call.fields)].append(
            index
        )
    step_of = {index: number for number, members in enumerate(groups.values()) for index in members}
    links = {
        (step_of[source], step_of[target]): None
        for target, call in enumerate(trace.calls)
        for source, _ in call.inputs
        if source >= 0
    }
    steps = []
    for members in groups.values():
        call = trace.calls[members[-1]]
        numbers = (
            sum(filter(None, map(answering.get, members)), 0.0),
            float(not feeding.isdisjoint(members)),
            float(not used.isdisjoint(members)),
            float(TASK in call.inputs),
            float(bool(call.dropped)),
            log1p(len(members)),
            log1p(len(call.inputs)),
            log1p(depths[members[-1]]),
            log1p(len(call.fields)),
            log1p(len(call.prompt)) / 4,
            trace.calls[members[0]].odds,
            0.0 if call.temperature is None else call.temperature - 0.5,
            float(bool(call.tools)),
            log1p(call.llm_calls[1]),
        )
        steps.append(Step(call, numbers))
    return steps, list(links)
