"""What evaluation tools record in common: candidates, each scored on tasks. Their logs join into runs."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from flowodds.dataset import Outcome, Run
from flowodds.digest import digest
from flowodds.errors import InputError
from flowodds.outages import is_outage, is_overlong
from flowodds.readers.collector import Collector, Dropped
from flowodds.readers.files.fields import parse_cost
from flowodds.readers.files.records import located
from flowodds.readers.prompting import clean_prompt, plain_spelling
from flowodds.readers.source import Format, Probe, Reading, Source
from flowodds.task import Task
from flowodds.workflow import Workflow

OUTAGE = "an error, which is an outage and no score"
UNSCORED = "never scored"
_SETTINGS = ("temperature", "top_p", "max_tokens", "reasoning_effort", "reasoning_tokens", "thinking")


class Sample(NamedTuple):
    """One candidate on one task, once.

    Attributes:
        candidate: a key of the log's `candidates`.
        identity: the same in every copy of this sample, if the tool gives it one.
    """

    candidate: Hashable
    task: Task
    score: float | None
    place: str
    error: str | None = None
    cost: float | None = None
    seconds: float | None = None
    tokens: tuple[float | None, float | None] = (None, None)
    identity: Hashable = None


@dataclass
class Log:
    """The results of one file on one benchmark.

    Attributes:
        grading: the scorer or metric. Scores compare only within one.
        is_named: the tool names the benchmark. Otherwise logs are known to be of one by their tasks.
        note: why there may be no scores, such as the status of the evaluation.
    """

    path: Path
    benchmark: str
    dropped: Dropped
    grading: str = ""
    is_named: bool = True
    note: str = ""
    candidates: dict[Hashable, Workflow] = field(default_factory=dict)
    samples: list[Sample] = field(default_factory=list)
    tasks: dict[str, Task] = field(default_factory=dict)

    def task(self, text: str, choices: Sequence[object] = (), **data: Any) -> Task:
        """Options are part of the text, as one question may come with different ones."""
        question = clean_prompt(text)
        options = "\n".join(f"{option_letter(n)}. {str(choice).strip()}" for n, choice in enumerate(choices))
        text = f"{question}\n\n{options}" if options else question
        if text not in self.tasks:
            if not text:
                raise InputError("the task has no text")
            data = {**data, "question": question, "choices": list(choices)} if options else data
            id = Task(plain_spelling(text)).id
            self.tasks[text] = Task(text, id=id, data={k: v for k, v in data.items() if v not in (None, "")})
        return self.tasks[text]

    @contextmanager
    def reading(self, place: str) -> Iterator[None]:
        """One bad sample is refused, and the rest are read."""
        try:
            with expected_shape(place):
                yield
        except InputError as error:
            self.dropped.errors.append(error if str(error).startswith(place) else located(place, error))


@contextmanager
def expected_shape(place: str) -> Iterator[None]:
    """Readers take fields to be what their tool writes. This turns any other shape into a refusal."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{place}: the field {error} is missing") from error
    except (TypeError, AttributeError, IndexError, OverflowError) as error:
        raise InputError(f"{place}: a field is not of the type that the tool writes ({error})") from error


def amount(value: Any) -> float | None:
    """A count of tokens or a time."""
    return None if value is None else parse_cost(value, what="amount")


def option_letter(index: int) -> str:
    return chr(ord("A") + index) if index < 26 else str(index - 25)


def fields_text(fields: Mapping[str, Any]) -> str:
    """The text of a task that is given as the values of a template's variables."""
    texts = {name: as_text(value) for name, value in fields.items() if value is not None}
    if len(texts) == 1:
        return next(iter(texts.values()))
    return "\n".join(f"{name}: {text}" for name, text in texts.items())


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def message_text(content: Any) -> str:
    """Of a chat message, whose content is text or a list of parts. Images and sound are left out."""
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if part.get("text"))
    return as_text(content or "")


def candidate_id(prompt: str, llm: str | None, name: str | None = None) -> str:
    """Such as reply-with-the-number@gpt-4o: the prompt's name, or else its first words, and the LLM."""
    name = name or "-".join(re.findall(r"[^\W_]+", prompt[:200].lower())[:4])[:40]
    return "@".join(filter(None, (name, llm))) or "candidate"


def settings_in(*configs: Any) -> dict[str, Any]:
    """Those that change the replies. A provider's configuration may also hold its key."""
    mappings = [config for config in configs if isinstance(config, Mapping)]
    return {name: config[name] for config in mappings for name in _SETTINGS if config.get(name) is not None}


def log_format(
    name: str, read: Callable[[Source, Dropped], Iterable[Log]], claims_file: Callable[[Probe], bool]
) -> Format:
    def logs(source: Source, dropped: Dropped) -> list[Log]:
        with expected_shape(str(source.path)):
            return list(read(source, dropped))

    def workflows(source: Source, reading: Reading) -> Iterator[Workflow]:
        collector = Collector(qualify=False)
        for log in logs(source, collector.dropped):
            for workflow in log.candidates.values():
                _add_candidate(workflow, log, None, collector)
        if collector.dropped.errors and not collector.dataset.workflows:
            raise collector.dropped.errors[0]
        for workflow in collector.dataset.workflows.values():
            workflow.id = reading.prefix + workflow.id
            yield workflow

    def collect(source: Source, run: Run, collector: Collector) -> None:
        for log in logs(source, collector.dropped):
            _collect(log, replace(run, source=name), collector)

    return Format(name, workflows, claims_file=claims_file, collect=collect, is_log=True)


def _collect(log: Log, given: Run, collector: Collector) -> None:
    dataset, dropped = collector.dataset, collector.dropped
    errors = sum(sample.error is not None for sample in log.samples)
    scored = [sample for sample in map(_judged, log.samples) if sample.score is not None]
    if not scored:
        cause = "it holds no samples" if not log.samples else "no sample was scored"
        if errors:
            cause += f", and {errors:,} of {len(log.samples):,} ended in an error"
        dropped.add("log", cause + (log.note and f" ({log.note})"), log.path)
        return
    for sample in map(_judged, log.samples):
        if sample.score is None:
            dropped.add("sample", UNSCORED if sample.error is None else OUTAGE, sample.place)
    run = _run_of(log, given, collector)
    ids: dict[Hashable, str] = {}
    seen = collector.samples.setdefault(run.id, set())
    for sample in scored:
        if sample.identity is not None and sample.identity in seen:
            dropped.add("sample", "a copy of one already read", sample.place)
            continue
        if sample.candidate not in ids:
            ids[sample.candidate] = _add_candidate(
                log.candidates[sample.candidate], log, given.model, collector
            )
        if sample.task.id not in dataset.tasks:
            sample.task.data["benchmark"] = run.benchmark
            dataset.tasks[sample.task.id] = sample.task
        assert sample.score is not None
        pair = ids[sample.candidate], sample.task.id
        dataset.outcomes.append(Outcome(*pair, sample.score, sample.cost, run.id, extra=_measures(sample)))
    seen.update(sample.identity for sample in scored)


def _judged(sample: Sample) -> Sample:
    """Tools give an error the score 0. Only a prompt that is too long has earned it."""
    if sample.error is None:
        return sample
    return sample._replace(score=0.0 if is_overlong(sample.error) and not is_outage(sample.error) else None)


def _measures(sample: Sample) -> dict[str, str] | None:
    named = zip(("seconds", "input_tokens", "output_tokens"), (sample.seconds, *sample.tokens), strict=True)
    return {name: f"{value:.10g}" for name, value in named if value is not None} or None


def _run_of(log: Log, given: Run, collector: Collector) -> Run:
    """Logs of one benchmark and grading are one run. Other gradings of the benchmark join its family."""
    runs, tasks = collector.dataset.runs, {task.id for task in log.tasks.values()}
    family = f"{given.source}/{log.benchmark}"
    if not log.is_named:
        earlier = [run.family for run in runs.values() if run.source == given.source]
        known = collector.family_tasks
        alike = (
            name for name in earlier if 2 * len(tasks & known[name]) >= min(len(tasks), len(known[name]))
        )
        family = next(alike, None) or _unused(family, runs)
        known.setdefault(family, set()).update(tasks)
    is_first = family not in runs or runs[family].extra.get("grading", "") == log.grading
    id = family if is_first else f"{family}/{log.grading}"
    if id not in runs:
        extra = {**given.extra, "grading": log.grading} if log.grading else given.extra
        benchmark = given.benchmark or family.partition("/")[2]
        runs[id] = replace(given, id=id, family=family, benchmark=benchmark, primary=True, extra=extra)
    return runs[id]


def _add_candidate(workflow: Workflow, log: Log, model: str | None, collector: Collector) -> str:
    """Logs that tried the same prompt, LLM and settings share one workflow."""
    workflow = Workflow.from_dict({**workflow.to_dict(), "model": workflow.model or model})
    identity = digest(workflow.id, workflow.key, json.dumps(workflow.extra, sort_keys=True))
    if identity not in collector.candidates:
        workflows = collector.dataset.workflows
        workflow.id = f"{workflow.id}~{identity[:6]}" if workflow.id in workflows else workflow.id
        workflow.origin = str(log.path)
        workflows[workflow.id], collector.candidates[identity] = workflow, workflow.id
    return collector.candidates[identity]


def _unused(name: str, taken: Mapping[str, object]) -> str:
    return next(
        new for n in range(1, len(taken) + 2) if (new := name if n == 1 else f"{name}~{n}") not in taken
    )
