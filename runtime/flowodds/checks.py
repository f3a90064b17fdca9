"""Explain a workflow's defects from its trace."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from flowodds.errors import InputError
from flowodds.findings import UNREADABLE, Finding
from flowodds.tracing import Result, Trace
from flowodds.workflow import Workflow

# How likely a path must be for what happens on it to count as "probably".
_LIKELY = 0.5
# These are defects on any path, however rare.
_ALWAYS_REPORTED = frozenset(
    {"undefined-name", "undefined-operator", "undefined-prompt", "wrong-arguments", "wrong-key"}
    | {"list-as-message", "bad-format"}
)
_REPORTED_HAZARDS = frozenset(
    {"cut-short", "newer-syntax", "no-cost-returned", "not-followed", "undefined-name", "undefined-prompt"}
    | {"wrong-arguments", UNREADABLE}
)
_ANSWER_WORD = re.compile("answer|code|solution|result|output|response|final|choice|decision")
_BAD_FORMS = {
    "none": ("no-return", "nothing is returned"),
    "constant": ("returns-constant", "a fixed value is returned, whatever the replies say"),
    "task": ("returns-task", "the task itself is returned"),
    "list": ("returns-list", "a list is returned in place of one answer; index or unpack it"),
    "mapping": ("returns-mapping", "a dict is returned in place of the answer inside it"),
    "nested": ("returns-nested", "the returned value wraps a whole Info; use its .content"),
    "object": ("returns-object", "a function, object or coroutine is returned in place of an answer"),
}


class UnreadableError(InputError):
    """Some of the workflows are source of an unknown kind, so nothing can be predicted for them.

    Attributes:
        reasons: by place in the caller's list, a message that names the workflow and says what to do.
    """

    def __init__(self, reasons: dict[int, str]) -> None:
        super().__init__(reasons)
        self.reasons = reasons

    def __str__(self) -> str:
        first, *others = self.reasons.values()
        return first + (f" ({len(others):,} more cannot be read either)" if others else "")


def require_readable(workflows: Sequence[Workflow], findings: Sequence[Sequence[Finding]]) -> None:
    """Raise UnreadableError if `findings`, which holds each workflow's, says that any cannot be read."""
    reasons = {
        place: f"{workflow.label}: {finding.message}"
        for place, (workflow, found) in enumerate(zip(workflows, findings, strict=True))
        for finding in found
        if finding.code == UNREADABLE
    }
    if reasons:
        raise UnreadableError(reasons)


def check(workflow: Workflow) -> list[Finding]:
    """The workflow's defects, errors first. Nothing is executed."""
    if not isinstance(workflow, Workflow):
        raise InputError(f"check takes a Workflow, not {type(workflow).__name__}; see Workflow.from_code")
    return list(find_defects(workflow.trace))


def find_defects(trace: Trace) -> tuple[Finding, ...]:
    if any(failure.certain for failure in trace.failures):
        findings = [Finding("error", f.code, f.message, f.line, f.part) for f in trace.failures]
    else:
        findings = [*_crashes(trace), *_bad_answers(trace), *_lost_inputs(trace)]
    findings += [
        Finding("warning", hazard.code, hazard.message, hazard.line)
        for hazard in trace.hazards
        if hazard.code in _REPORTED_HAZARDS
    ]
    if not findings and not trace.calls:
        findings.append(Finding("warning", "not-followed", "no LLM call was found"))
    return tuple(dict.fromkeys(findings))


def _crashes(trace: Trace) -> Iterator[Finding]:
    likely = sum(failure.odds for failure in trace.failures) >= _LIKELY
    # A plain program guards against bad replies and missing keys, and every guard would count against it.
    likely &= trace.dialect != "client" or not trace.results
    when = "probably always" if not trace.results else "on most paths" if likely else "on some paths"
    for failure in trace.failures:
        if likely or failure.code in _ALWAYS_REPORTED:
            yield Finding("warning", failure.code, f"{failure.message} ({when})", failure.line, failure.part)


def _bad_answers(trace: Trace) -> Iterator[Finding]:
    bad = [(result, verdict) for result in trace.results if (verdict := _judge(trace, result))]
    if bad and sum(result.odds for result, _ in bad) > _LIKELY:
        result, (code, message) = max(bad, key=lambda pair: pair[0].odds)
        yield Finding("warning", code, message, result.line)


def _judge(trace: Trace, result: Result) -> tuple[str, str] | None:
    if result.form in _BAD_FORMS:
        return _BAD_FORMS[result.form]
    if result.sources and -1 not in trace.upstream({index for index, _ in result.sources}):
        return "task-not-seen", "the task never reaches the calls whose reply is returned"
    if trace.dialect != "adas" or not result.sources:
        return None  # AFlow's graders dig the answer out of any text
    if result.form == "text":
        return "returns-text", "the answer is returned inside other text, which exact graders reject"
    field = result.sources[0][1]
    if result.form == "reply" and not _ANSWER_WORD.search(field.lower()):
        return "returns-reasoning", f"the {field!r} field is returned in place of an answer"
    return None


def _lost_inputs(trace: Trace) -> Iterator[Finding]:
    """Ignored inputs, where they leave the answering call with no earlier reply at all."""
    for index, call in enumerate(trace.calls):
        if not call.dropped or call.odds <= _LIKELY or index not in trace.returned:
            continue
        if all(source < 0 for source, _ in call.inputs):
            remedy = "join lists with +" if call.dropped[0] == "list" else "pass the Info, not its .content"
            message = (
                f"an input of type {call.dropped[0]} is silently ignored, as it is not an Info; {remedy}"
            )
            yield Finding("warning", "dropped-input", message, call.line)
