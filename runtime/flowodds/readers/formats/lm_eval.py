"""lm-evaluation-harness with --log_samples: results_TIME.json, and samples_TASK_TIME.jsonl for each task."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from flowodds.errors import InputError
from flowodds.graph import Node
from flowodds.readers import logs
from flowodds.readers.collector import Dropped
from flowodds.readers.files.fields import parse_score
from flowodds.readers.files.paths import counting_order, file_stem, file_type, find_file, list_folder
from flowodds.readers.files.records import iter_records
from flowodds.readers.prompting import clean_prompt, plain_spelling
from flowodds.readers.source import Probe, Source
from flowodds.readers.task_files import TEXT_FIELDS
from flowodds.task import Task
from flowodds.workflow import Workflow

_SAMPLES_NAME = re.compile(r"samples_(?P<task>.+)_(?P<time>\d{4}-\d\d-\d\dT[\d:.-]+)", re.IGNORECASE)
_RESULTS_KEYS = ("configs", "group_subtasks", "n-shot", "n-samples", "lm_eval_version")
_USES = re.compile(r"\{[{%]([^{}]*)[%}]\}|\[\s*[\"']([^\"']+)[\"']\s*\]|\.get\(\s*[\"']([^\"']+)")
_ANSWER_FIELDS = ("answer", "answerKey", "target", "label", "gold", "solution", "output")
_NO_SHARE = re.compile(r"perplexity|bits_per_byte|brier|mcc|bleu|chrf|^ter$|bypass")


def _is_samples(probe: Probe) -> bool:
    keys = set(probe.first or ()) if probe.path.name.lower().startswith("samples_") else probe.outline
    return {"doc_id", "doc"} <= keys and not keys.isdisjoint(("resps", "filtered_resps"))


def _claims_file(probe: Probe) -> bool:
    return _is_samples(probe) or ("results" in probe.outline and not probe.outline.isdisjoint(_RESULTS_KEYS))


def _results_beside(samples: Path) -> Path | None:
    """Several models may share a folder. The files of one evaluation share their time."""
    name = _SAMPLES_NAME.fullmatch(file_stem(samples))
    return name and find_file(samples.parent, f"results_{name['time']}".lower(), ".json")


def _read(source: Source, dropped: Dropped) -> Iterator[logs.Log]:
    if _is_samples(Probe(source.path, is_named=True)):
        results, files = _results_beside(source.path), [source.path]
    else:
        time = file_stem(source.path).lower().removeprefix("results")
        beside = (file for file in list_folder(source.path.parent) if file_type(file) == ".jsonl")
        named = (file for file in beside if _SAMPLES_NAME.fullmatch(file_stem(file)))
        results, files = (
            source.path,
            [file for file in named if time and file_stem(file).lower().endswith(time)],
        )
    if not source.is_named and results == source.path:
        # The search of the folder meets each samples file itself.
        found, files = files, []
    else:
        found = files
    header = next(iter_records(results))[1] if results else {}
    tasks = {file: _task_name(file) for file in files}
    if results == source.path:
        for _ in (header.get("configs") or header["results"]).keys() - set(map(_task_name, found)):
            dropped.add("task", "it has no samples file beside it; run lm_eval with --log_samples", results)
    for file, task in tasks.items():
        try:
            yield _read_samples(logs.Log(file, task, dropped), header, source.columns.score)
        except InputError as error:
            dropped.errors.append(error)


def _task_name(samples: Path) -> str:
    name = _SAMPLES_NAME.fullmatch(file_stem(samples))
    return name["task"] if name else file_stem(samples).removeprefix("samples_")


def _read_samples(log: logs.Log, header: Mapping[str, Any], wanted: str | None) -> logs.Log:
    config = (header.get("configs") or {}).get(log.benchmark) or {}
    template = config["doc_to_text"] if isinstance(config.get("doc_to_text"), str) else ""
    used = _fields_used(template)
    gradings: dict[str, None] = {}
    shown: str | None = None
    for place, row in iter_records(log.path, log.dropped.errors.append):
        with log.reading(place):
            task, fields = _task(row, used, config, log)
            shown = _template(template, row, fields) if shown is None else shown
            # A task has a row for each filter of the replies, and these are no repeats.
            filter_ = _plain_name(str(row.get("filter", "none")))
            scores = {f"{metric},{filter_}": row.get(metric) for metric in _metrics(row, config)}
            gradings.update(dict.fromkeys(scores))
            if not log.grading:
                log.grading = next((name for name in scores if _is_wanted(name, scores[name], wanted)), "")
            if log.grading in scores:
                identity = header.get("date") and (
                    str(header["date"]),
                    header.get("model_name"),
                    row["doc_id"],
                )
                log.samples.append(
                    logs.Sample(0, task, parse_score(scores[log.grading]), place, identity=identity)
                )
            else:
                log.dropped.add("row", "of another filter or metric (see --metric)", place)
    if gradings and not log.grading:
        cause = (
            f"no metric is named {wanted!r}" if wanted else "no metric gives each sample a score from 0 to 1"
        )
        raise InputError(f"{log.path}: {cause} (found: {'; '.join(gradings)})")
    if log.samples:
        log.candidates[0] = _candidate(header, config, shown or "")
    return log


def _metrics(row: Mapping[str, Any], config: Mapping[str, Any]) -> list[str]:
    listed = row.get("metrics") or [entry["metric"] for entry in config.get("metric_list") or ()]
    losses = [
        entry["metric"] for entry in config.get("metric_list") or () if entry.get("higher_is_better") is False
    ]
    return [name for name in listed or ("acc", "exact_match") if name in row and name not in losses]


def _plain_name(name: str) -> str:
    """One row that spells its filter another way must not pass for a filter of its own."""
    return unicodedata.normalize("NFKC", name).casefold().strip(" .")


def _is_wanted(grading: str, value: Any, wanted: str | None) -> bool:
    if wanted:
        return _plain_name(wanted) in map(_plain_name, (grading, *grading.split(",", 1)))
    with suppress(InputError):
        return not _NO_SHARE.search(grading.split(",")[0]) and parse_score(value) is not None
    return False


def _fields_used(template: str) -> list[str]:
    """`doc_to_text` is a field's name, a Jinja template, or the source of a function."""
    uses = ([*re.findall(r"\w+", tag), key, got] for tag, key, got in _USES.findall(template))
    return list(dict.fromkeys([template, *(name for names in uses for name in names)]))


def _task(
    row: Mapping[str, Any], used: list[str], config: Mapping[str, Any], log: logs.Log
) -> tuple[Task, dict[str, Any]]:
    doc = row["doc"]
    names = [name for name in used if name in doc] or [name for name in TEXT_FIELDS if name in doc][:1]
    fields = {name: doc[name] for name in names or [name for name in doc if name not in _ANSWER_FIELDS]}
    choices = fields.get("choices") or fields.get("options")
    choices = choices.get("text") if isinstance(choices, dict) else choices
    if isinstance(choices, list) and len(fields) > 1:
        fields.pop("choices" if "choices" in fields else "options")
    else:
        # Each option of a multiple-choice task is the continuation in one request.
        endings = (
            [request[1] for request in _requests(row)]
            if config.get("output_type") == "multiple_choice"
            else []
        )
        choices = (
            endings if len(set(endings)) > 1 and any(len(text.strip(" ()")) > 1 for text in endings) else ()
        )
    return log.task(logs.fields_text(fields), choices, answer=row.get("target")), fields


def _requests(row: Mapping[str, Any]) -> list[list[Any]]:
    arguments = row.get("arguments") or []
    if not isinstance(arguments, dict):
        return arguments
    requests = (arguments[name] for name in sorted(arguments, key=counting_order))
    return [[request[name] for name in sorted(request)] for request in requests]


def _template(doc_to_text: str, row: Mapping[str, Any], fields: Mapping[str, Any]) -> str | None:
    """None if this sample does not show it, as when a function rewrote the text of the task."""
    if doc_to_text in fields:
        return ""
    if doc_to_text and not re.search(r"\b(?:def|lambda)\b[^\n]*:", doc_to_text):
        return doc_to_text
    # What a function made of this task is the end of the request, after any worked examples.
    sent = next(iter(_requests(row)), [""])[0]
    text = json.loads(sent[0])[-1]["content"] if isinstance(sent, list) and sent[0][:2] == "[{" else str(sent)
    text = plain_spelling(text)
    values = {name: plain_spelling(value).strip() for name, value in fields.items() if isinstance(value, str)}
    if not (starts := [at for value in filter(None, values.values()) if (at := text.rfind(value)) >= 0]):
        return None
    text = text[max(text.rfind("\n\n", 0, min(starts)), 0) :]
    for name, value in values.items():
        text = text.replace(value, f"{{{{{name}}}}}") if len(value) > 3 else text
    return text


def _candidate(header: Mapping[str, Any], config: Mapping[str, Any], template: str) -> Workflow:
    system, description = header.get("system_instruction") or "", config.get("description") or ""
    body = template if description.strip() in template else description + template
    prompt = clean_prompt(f"{system}\n\n{clean_prompt(body)}")
    # Worked examples are drawn anew for each task, so only their number is the candidate's.
    shots = {"shots": config["num_fewshot"]} if config.get("num_fewshot") else {}
    llm = header.get("model_name") or None
    graph = (Node("answer", prompt, extra=shots),), ()
    settings = logs.settings_in(config.get("generation_kwargs"))
    return Workflow(id=logs.candidate_id(prompt, llm), graph=graph, model=llm, extra=settings)


FORMAT = logs.log_format("lm-eval", _read, _claims_file)
