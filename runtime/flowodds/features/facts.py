"""Traced facts as model inputs: named facts about the workflow, and numbers about it and its steps."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass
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


@dataclass(slots=True)
class Step:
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
        producers = {index: None for index, _ in result.sources if index >= 0}
        for index in producers:
            answering[index] += result.odds / len(producers)
    feeding = trace.upstream(set(answering))
    used = trace.upstream(feeding | trace.steering) if trace.steering else feeding
    depths: list[int] = []
    seeing: set[int] = set()
    for index, call in enumerate(calls):
        deepest = 0
        for source, _ in call.inputs:
            if source < 0:
                seeing.add(index)
            elif source < index and depths[source] > deepest:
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
    solvers = {index for index in feeding & seeing if _solves(calls[index])}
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


@lru_cache(maxsize=1024)
def _word_facts(kind: str, text: str) -> tuple[str, ...]:
    return tuple(f"{kind} {word}" for word in _WORD.findall(text.lower())[:_MAX_WORDS])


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
    """Whether a call that sees the task works on it, with room to reason before it answers."""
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
        call = trace.calls[index]
        position = call.fields.index(field) if field in call.fields else 0
        for fact in _answer_facts(
            form,
            call.operator,
            field,
            position,
            len(call.fields),
            any(map(_THOUGHT.search, call.fields[:position])),
            TASK in call.inputs,
            bool(result.edits),
            sorted(call.fields or (field,))[position],
            len(result.sources) > 1 and len({_field_kind(name) for _, name in result.sources}) > 1,
        ):
            named[fact] += odds


@lru_cache(maxsize=1024)
def _answer_facts(
    form: str,
    operator: str,
    field: str,
    position: int,
    fields: int,
    thinks: bool,
    sees_task: bool,
    is_edited: bool,
    if_sorted: str,
    is_mixed: bool,
) -> tuple[str, ...]:
    kind = _field_kind(field)
    return (
        f"returns {form} {kind}",
        f"field {operator} {field}",
        f"position {position} of {fields}",
        f"field {kind} thinks first {thinks}",
        f"field {kind} is last {position == fields - 1}",
        f"field {kind} sees task {sees_task}",
        f"field {kind} edited {is_edited}",
        # Some APIs sort a JSON reply's keys, which moves the field that an index picks.
        f"sorted keys give {kind} {_field_kind(if_sorted)}",
        f"mixed fields {is_mixed}",
        *_word_facts("field word", field[:200]),
    )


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
    for cue in cues(call.prompt):
        general, particular = _final_cue_facts(cue, call.operator, not inputs)
        named[general] += 0.5 * share
        named[particular] += 0.3 * share
    for fact in _word_facts("final name", call.name[:200]):
        named[fact] += 0.5 * share


@lru_cache(maxsize=256)
def _final_cue_facts(cue: str, operator: str, is_alone: bool) -> tuple[str, str]:
    return f"final cue {cue}", f"final cue {cue} {operator} alone {is_alone}"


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
    number_of: dict[object, int] = {}
    groups: list[list[int]] = []
    step_of = []
    for index, call in enumerate(trace.calls):
        key = index if call.line is None else (call.line, call.operator, call.prompt, call.fields)
        step_of.append(number := number_of.setdefault(key, len(groups)))
        if number < len(groups):
            groups[number].append(index)
        else:
            groups.append([index])
    links = {
        (step_of[source], step_of[target]): None
        for target, call in enumerate(trace.calls)
        for source, _ in call.inputs
        if source >= 0
    }
    steps = []
    for members in groups:
        call = trace.calls[members[-1]]
        numbers = (
            sum(filter(None, map(answering.get, members)), 0.0),
            0.0 if feeding.isdisjoint(members) else 1.0,
            0.0 if used.isdisjoint(members) else 1.0,
            1.0 if TASK in call.inputs else 0.0,
            1.0 if call.dropped else 0.0,
            log1p(len(members)),
            log1p(len(call.inputs)),
            log1p(depths[members[-1]]),
            log1p(len(call.fields)),
            log1p(len(call.prompt)) / 4,
            trace.calls[members[0]].odds,
            0.0 if call.temperature is None else call.temperature - 0.5,
            1.0 if call.tools else 0.0,
            log1p(call.llm_calls[1]),
        )
        steps.append(Step(call, numbers))
    return steps, list(links)
