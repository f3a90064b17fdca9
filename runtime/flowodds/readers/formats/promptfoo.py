"""The JSON that `promptfoo eval --output` writes, of versions 1 to 3."""

from __future__ import annotations

import json
import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from flowodds.digest import digest
from flowodds.errors import InputError
from flowodds.outages import is_outage
from flowodds.readers import logs
from flowodds.readers.collector import Dropped
from flowodds.readers.files.decoding import open_text
from flowodds.readers.files.fields import parse_cost, parse_score
from flowodds.readers.files.json_stream import iter_values
from flowodds.readers.files.paths import file_stem
from flowodds.readers.prompting import prompt_workflow
from flowodds.readers.source import Probe, Source
from flowodds.task import Task
from flowodds.workflow import Workflow

_TELLING = (
    {"results.version", "results.results"},
    {"results.version", "results.prompts"},
    {"config.prompts", "config.providers"},
    {"evalId", "results"},
    {"results.*.prompt", "results.*.vars", "results.*.success"},
)
_ROWS = (("results",), ("results", "results"))
_UNREAD = {("table",), ("results", "table"), ("config", "tests"), ("traces",)}
_ERRORED = 2
_TAG = re.compile(r"\{[{%]([^{}]*)[%}]\}")
_LONE_VARIABLE = re.compile(r"\s*\{\{\s*(\w+)\s*\}\}\s*")
_FILE_LABEL = re.compile(
    r"(?:file://)?([^\s:]+\.(?:txt|md|j2|json|ya?ml|py|[cm]?js|ts))(?::(\w+))?(?:: .*)?", re.S
)
_REFERENCE_ASSERTIONS = ("equals", "contains", "icontains", "similar", "factuality")
_REFERENCE_NAME = re.compile(r"_|expected|answer|reference|label|target|gold|ideal", re.IGNORECASE)
_OWN_CODE = re.compile(r"(?:https?|wss?|file|exec|python|golang|ruby|webhook|package)(?::|$)")
_ROUTE = re.compile(r"^[\w-]+:(?:(?:chat|completion|messages|responses|converse|text-generation):)?")
_GRADER_FAILED = re.compile(r"API (?:call )?error")
_NO_TASK = Task("")


class _Column(NamedTuple):
    """One prompt with one provider. `position` points into the list of prompts, which version 3 has."""

    position: int | None
    label: str
    provider: str
    provider_label: str


class _Test(NamedTuple):
    variables: Mapping[str, Any]
    reference: Any
    fallback_text: str


def _claims_file(probe: Probe) -> bool:
    return any(keys <= probe.outline for keys in _TELLING)


def _read(source: Source, dropped: Dropped) -> Iterator[logs.Log]:
    path, metric = source.path, source.columns.score
    log = logs.Log(path, file_stem(path), dropped, grading=metric or "", is_named=False)
    rows: list[tuple[logs.Sample, _Test]] = []
    with open_text(path) as stream:
        for number, (keys, value) in enumerate(
            iter_values(stream.read, str(path), _ROWS.__contains__, _UNREAD), 1
        ):
            if keys is not None:
                with log.reading(place := f"{path}, result {number}"):
                    rows.append((_sample(value, place, metric), _test(value)))
    config = value.get("config") or {}
    prompts = value["results"].get("prompts", ()) if isinstance(value.get("results"), dict) else ()
    columns: list[Any] = list(dict.fromkeys(sample.candidate for sample, _ in rows))
    columns.sort(key=lambda column: column.position or 0)
    templates = {
        c: c.label if c.position is None or not prompts else prompts[c.position]["raw"] for c in columns
    }
    twins: Counter[tuple[str, ...]] = Counter()
    for column in columns:
        # One provider may be listed twice, with different settings and no label.
        alike = (templates[column], *column[1:])
        log.candidates[column] = _candidate(column, templates[column], config, twins[alike])
        twins[alike] += 1
    log.benchmark = " ".join(str(config.get("description") or log.benchmark).split())[:60]
    log.note = f"no result has a score named {metric!r}" if metric else ""
    used = {
        name for text in templates.values() for tag in _TAG.findall(text) for name in re.findall(r"\w+", tag)
    }
    for sample, test in rows:
        with log.reading(sample.place):
            log.samples.append(sample._replace(task=_task(test, used, log)))
    yield log


def _sample(row: Mapping[str, Any], place: str, metric: str | None) -> logs.Sample:
    prompt, provider, response = row["prompt"], row.get("provider") or {}, row.get("response") or {}
    # A row's own `raw` has its variables filled in.
    label = prompt.get("label") or prompt.get("display") or prompt["raw"]
    names = map(sys.intern, (label, provider.get("id") or "", provider.get("label") or ""))
    error = _error(row)
    score = (row.get("namedScores") or {}).get(metric) if metric else row.get("score", row.get("success"))
    if error is None and isinstance(score, int | float) and not 0 <= score <= 1:
        raise InputError(f"the score {score} is not between 0 and 1; name another with --metric")
    usage = response.get("tokenUsage") or {}
    # A cached reply took the time of the cache, and a cost of 0 means that the price is unknown.
    milliseconds = None if response.get("cached") else logs.amount(row.get("latencyMs"))
    return logs.Sample(
        _Column(None if row.get("promptIdx") is None else int(row["promptIdx"]), *names),
        _NO_TASK,
        None if error else parse_score(score),
        place,
        error,
        parse_cost(row.get("cost") or None),
        milliseconds and milliseconds / 1000,
        (logs.amount(usage.get("prompt")) or None, logs.amount(usage.get("completion")) or None),
        row.get("id") and str(row["id"]),
    )


def _error(row: Mapping[str, Any]) -> str | None:
    """A failed assertion has an error text too. Older versions tell the two apart by the grading."""
    grading = row.get("gradingResult") or {}
    failure = int(row.get("failureReason") or 0)
    if failure == _ERRORED or (row.get("error") and not (failure or grading)):
        return str(row.get("error") or "an error")
    for result in (grading, *(grading.get("componentResults") or ())):
        reason = str(result.get("reason"))
        if (result.get("metadata") or {}).get("graderError") or (
            _GRADER_FAILED.match(reason) and is_outage(reason)
        ):
            return "the grader failed"
    return None


def _test(row: Mapping[str, Any]) -> _Test:
    case = row.get("testCase") or {}
    variables = row.get("vars") or case.get("vars") or {}
    checks = case.get("assert") or ()
    reference = next(
        (check.get("value") for check in checks if check.get("type") in _REFERENCE_ASSERTIONS), None
    )
    if isinstance(reference, str) and (variable := _LONE_VARIABLE.fullmatch(reference)):
        reference = variables.get(variable[1])
    has_input = any(not _REFERENCE_NAME.match(name) for name in variables)
    return _Test(variables, reference, "" if has_input else case.get("description") or row["prompt"]["raw"])


def _task(test: _Test, used: set[str], log: logs.Log) -> Task:
    """The variables that some prompt uses. The others serve the assertions, and may hold the answer."""
    shown = [name for name in test.variables if name in used and not name.startswith("_")]
    shown = shown or [name for name in test.variables if not _REFERENCE_NAME.match(name)]
    inputs = {name: test.variables[name] for name in sorted(shown)}
    text = logs.fields_text(inputs).strip() or test.fallback_text or json.dumps(inputs)
    return log.task(text, answer=test.reference, vars=inputs)


def _candidate(column: _Column, template: str, config: Mapping[str, Any], twin: int) -> Workflow:
    providers = config.get("providers")
    entries = providers if isinstance(providers, list) else [providers]
    listed = [entry if isinstance(entry, dict) else {"id": entry} for entry in entries]
    own = (p for p in listed if (p.get("label") or p.get("id")) == (column.provider_label or column.provider))
    settings = next(islice(own, twin, None), {}).get("config") or {}
    # The address of one's own service may hold a key, so it is not kept.
    is_own = bool(_OWN_CODE.match(column.provider))
    llm = settings.get("model") or (column.provider_label if is_own else _ROUTE.sub("", column.provider))
    provider = f"custom-{digest(column.provider)[:6]}" if is_own else column.provider.partition(":")[0]
    name = None
    if file := _FILE_LABEL.fullmatch(column.label):
        name = file[2] or PurePosixPath(file[1].replace("\\", "/")).stem
    elif column.label != template and len(column.label) <= 60:
        name = column.label
    text = _prompt_text(template)
    id = logs.candidate_id(text, column.provider_label or llm or (provider if is_own else None), name)
    extra = {"provider": provider, **logs.settings_in(settings), **({"listing": twin + 1} if twin else {})}
    return prompt_workflow(text, id=id, model=llm, extra=extra)


def _prompt_text(template: str) -> str:
    """A chat prompt is a JSON list of messages. One that holds only the task adds nothing to the rest."""
    try:
        texts = [logs.message_text(message["content"]) for message in json.loads(template)]
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return template
    if texts and _LONE_VARIABLE.fullmatch(texts[-1]):
        texts.pop()
    return "\n\n".join(texts)


FORMAT = logs.log_format("promptfoo", _read, _claims_file)
