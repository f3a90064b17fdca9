"""Logs of Inspect: one JSON document, or a zip archive named *.eval with a member for each sample."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from typing import Any

from flowodds.digest import digest
from flowodds.errors import InputError
from flowodds.graph import Node
from flowodds.limits import MAX_RECORD_VALUES
from flowodds.readers import logs
from flowodds.readers.collector import Dropped
from flowodds.readers.files.archives import Archive
from flowodds.readers.files.decoding import open_text
from flowodds.readers.files.fields import parse_score
from flowodds.readers.files.json_stream import iter_values
from flowodds.readers.files.paths import counting_order
from flowodds.readers.files.records import decode_json, located
from flowodds.readers.prompting import clean_prompt
from flowodds.readers.source import Probe, Source
from flowodds.workflow import Workflow

# Correct, partly correct, incorrect, no answer.
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_TRANSCRIPT = ("events", "events_data", "transcript", "timelines", "store", "output", "error_retries")
_UNREAD_OF_SAMPLE = {(key,) for key in _TRANSCRIPT}
_UNREAD_OF_LOG = {
    *(("samples", None, key) for key in _TRANSCRIPT),
    *(("reductions",), ("results",), ("eval", "dataset")),
}
_PROMPTING_SOLVERS = (
    "system_message",
    "user_message",
    "prompt_template",
    "chain_of_thought",
    "multiple_choice",
)
_USAGE = ("total_cost", "input_tokens", "output_tokens")
_LETTERS = re.compile(r"\bA, ?B(?:, ?[A-Z])*\b")
_SAMPLES_FOR_PROMPT = 200


def _claims_file(probe: Probe) -> bool:
    return probe.type == ".eval" or not probe.outline.isdisjoint(
        ("eval.run_id", "eval.task_id", "eval.created")
    )


def _read(source: Source, dropped: Dropped) -> Iterator[logs.Log]:
    reader = _Reader(logs.Log(source.path, "", dropped), source.columns.score)
    is_archive = source.path.suffix.lower() == ".eval"
    header = _read_archive(source.path, reader) if is_archive else _read_document(source.path, reader)
    yield reader.finish(header)


def _read_document(path: Path, reader: _Reader) -> Mapping[str, Any]:
    with open_text(path) as stream:
        values = iter_values(stream.read, str(path), lambda keys: keys == ("samples",), _UNREAD_OF_LOG)
        for number, (keys, value) in enumerate(values, 1):
            if keys is not None:
                with reader.log.reading(place := f"{path}, sample {number}"):
                    reader.add(value, place)
    return value


def _read_archive(path: Path, reader: _Reader) -> Mapping[str, Any]:
    with closing(Archive(path)) as archive:
        # An evaluation that never finished has only the header that it began with.
        header = next(
            (name for name in ("header.json", "_journal/start.json") if name in archive.sizes), None
        )
        if header is None:
            raise InputError(f"{path}: not an Inspect log, as it has no header.json")
        members = (name for name in archive.sizes if name.startswith("samples/") and name.endswith(".json"))
        for member in sorted(members, key=counting_order):
            with reader.log.reading(place := f"{path}, {member}"):
                reader.add(_member(archive, member, place, _UNREAD_OF_SAMPLE), place)
        return _member(archive, header, f"{path}, {header}", _UNREAD_OF_LOG)


def _member(archive: Archive, name: str, place: str, unread: set[Any]) -> Any:
    with archive.open_text(name) as stream:
        if archive.sizes[name] > MAX_RECORD_VALUES:
            return next(iter_values(stream.read, place, lambda keys: False, unread))[1]
        text = stream.read()
    try:
        return decode_json(text)
    except InputError as error:
        raise located(place, error) from None


class _Reader:
    """Keeps the little that is needed of each sample, as the header may come last."""

    def __init__(self, log: logs.Log, metric: str | None) -> None:
        self.log, self._metric = log, metric
        self._scorers: dict[str, None] = {}
        self._prompts: Counter[str] = Counter()
        self._usage: list[dict[str, tuple[Any, ...]]] = []

    def add(self, sample: Mapping[str, Any], place: str) -> None:
        given = sample["input"]
        messages = [{"role": "user", "content": given}] if isinstance(given, str) else given
        turns = [_text(message, sample) for message in messages if message.get("role") != "system"]
        task = self.log.task("\n\n".join(turns), sample.get("choices") or (), answer=sample.get("target"))
        if sample.get("messages") and self._prompts.total() < _SAMPLES_FOR_PROMPT:
            self._prompts[_prompt_as_sent(sample, turns)] += 1
        error = sample.get("error")
        usage = {
            model: tuple(logs.amount(used.get(name)) for name in _USAGE)
            for model, used in (sample.get("model_usage") or {}).items()
        }
        score = None if error else self._score(sample.get("scores") or {})
        # A retry copies the finished samples, with their uuid, into its own log.
        identity = sample.get("uuid") or (str(sample.get("id")), str(sample.get("epoch")))
        seconds = logs.amount(sample.get("working_time") or sample.get("total_time"))
        message = str(error.get("message")) if error else None
        self.log.samples.append(
            logs.Sample(0, task, score, place, message, seconds=seconds, identity=identity)
        )
        self._usage.append(usage)

    def _score(self, scores: Mapping[str, Any]) -> float | None:
        values = {}
        for scorer, score in scores.items():
            if isinstance(value := score.get("value"), dict):
                values.update({f"{scorer}.{key}": part for key, part in value.items()})
            else:
                values[scorer] = value
        self._scorers.update(dict.fromkeys(values))
        if not self.log.grading:
            named = (name for name in values if self._metric in (None, name, *name.split(".", 1)))
            self.log.grading = next(named, "")
        value = values.get(self.log.grading)
        try:
            return _GRADES[value] if isinstance(value, str) and value in _GRADES else parse_score(value)
        except InputError:
            others = f" (found: {', '.join(values)}); choose one with --metric" if len(values) > 1 else ""
            raise InputError(
                f"the scorer {self.log.grading!r} gave {str(value)[:40]!r}, not a score from 0 to 1{others}"
            ) from None

    def finish(self, header: Mapping[str, Any]) -> logs.Log:
        log, spec = self.log, header["eval"]
        if self._scorers and not log.grading:
            raise InputError(
                f"{log.path}: no scorer is named {self._metric!r} (found: {', '.join(self._scorers)})"
            )
        log.benchmark = spec["task"].rpartition("/")[2]
        log.note = "" if (status := header.get("status", "started")) == "success" else f"status: {status}"
        log.candidates[0] = self._candidate(spec, header.get("plan") or {})
        origin = (str(spec.get("run_id")), str(spec.get("task_id")))
        for at, (sample, usage) in enumerate(zip(log.samples, self._usage, strict=True)):
            # The other models are graders.
            cost, *tokens = usage.get(spec["model"], (None, None, None))
            identity = sample.identity if isinstance(sample.identity, str) else (origin, sample.identity)
            log.samples[at] = sample._replace(cost=cost, tokens=(tokens[0], tokens[1]), identity=identity)
        return log

    def _candidate(self, spec: Mapping[str, Any], plan: Mapping[str, Any]) -> Workflow:
        steps = [
            (step["solver"].rpartition("/")[2], step.get("params") or {}) for step in plan.get("steps", ())
        ]
        templates = [params.get("template") for name, params in steps if name in _PROMPTING_SOLVERS]
        stated = "\n\n".join(clean_prompt(text) for text in templates if isinstance(text, str))
        # A plan may give only the name of a template's file, and a custom solver gives nothing.
        prompt, count = min(self._prompts.items(), key=lambda item: (-item[1], item[0]), default=("", 0))
        if 2 * count <= self._prompts.total():
            prompt = stated or _common_lines(list(self._prompts))
        tools = [name for _, params in steps for name in _tool_names(params.get("tools"))]
        nodes = [Node("answer", prompt, tools=tuple(dict.fromkeys(tools)))]
        for number in range(1, 1 + sum(name == "self_critique" for name, _ in steps)):
            nodes += [Node(f"critique-{number}", role="critic"), Node(f"revise-{number}", role="reviser")]
        extra = {"provider": spec["model"].partition("/")[0]}
        extra |= logs.settings_in(spec.get("model_generate_config"), plan.get("config"))
        if others := [step for step in steps if step[0] not in (*_PROMPTING_SOLVERS, "generate")]:
            extra["solvers"] = [name for name, _ in others]
            extra["solver_settings"] = digest(json.dumps(others, sort_keys=True))[:12]
        llm = spec["model"].split("/", 1)[-1]
        edges = tuple((before.id, after.id) for before, after in pairwise(nodes))
        return Workflow(
            id=logs.candidate_id(prompt, llm), graph=(tuple(nodes), edges), model=llm, extra=extra
        )


def _text(message: Mapping[str, Any], sample: Mapping[str, Any]) -> str:
    """A long text may be stored once, as an attachment."""
    attachments = sample.get("attachments") or {}
    text = logs.message_text(message.get("content"))
    return re.sub(r"attachment://(\w+)", lambda link: attachments.get(link[1], link[0]), text)


def _prompt_as_sent(sample: Mapping[str, Any], turns: list[str]) -> str:
    """What the LLM was told before its first reply, with Inspect's placeholders where the task stood."""
    choices = sample.get("choices") or ()
    options = "\n".join(f"{logs.option_letter(n)}) {choice}" for n, choice in enumerate(choices))
    parts = []
    for message in sample["messages"]:
        text = _text(message, sample)
        if message.get("role") != "system" and text in turns:
            continue
        if message.get("role") == "assistant":
            break
        if message.get("role") == "user":
            for turn in filter(None, turns):
                text = text.replace(turn, "{question}" if choices else "{prompt}", 1)
            if options:
                text = _LETTERS.sub("{letters}", text.replace(options, "{choices}"))
        parts.append(clean_prompt(text))
    return "\n\n".join(filter(None, parts))


def _common_lines(prompts: list[str]) -> str:
    shared = set.intersection(*(set(prompt.split("\n")) for prompt in prompts)) if prompts else set()
    return "\n".join(line for line in min(prompts, default="").split("\n") if line in shared).strip()


def _tool_names(tools: Any) -> Iterator[str]:
    if isinstance(tools, list):
        for tool in tools:
            yield from _tool_names(tool)
    elif isinstance(tools, dict) and "name" in tools:
        yield str(tools["name"]).rpartition("/")[2]


FORMAT = logs.log_format("inspect", _read, _claims_file)
