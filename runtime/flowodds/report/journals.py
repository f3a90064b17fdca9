"""A journal of a race or a search, as a contest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import replace
from pathlib import Path

from flowodds.racing import Race
from flowodds.report.contest import Contender, Contest, mean_or_none
from flowodds.report.rendering import clip
from flowodds.storage.log import Record, read_log
from flowodds.storage.results import Evaluated
from flowodds.storage.versions import JOURNAL
from flowodds.workflow import Workflow

_NAME_LENGTH = 70


def read_journal(
    path: Path, names: Mapping[str, str], without: Set[str] | int = 0
) -> tuple[list[str], Contest]:
    """The candidates' keys, and their contest. `names` are by key.

    `without` leaves out the tasks with these ids, or this many of those that were first met last.
    A journal holds no estimates, so the race's model makes them again, this time without predictions.
    """
    records = read_log(path, JOURNAL)
    described = {(record.get("type"), record.get("key")): record for record in records}
    entries = [r for r in records if r.get("type") in ("outcome", "outage")]
    met = list(_numbered(entries, "task"))
    if isinstance(without, int):
        kept = set(met[: max(len(met) - without, 0)])
    else:
        kept = {key for key in met if described.get(("task", key), {}).get("id") not in without}
    entries = [entry for entry in entries if entry["task"] in kept]
    keys, tasks = (_numbered(entries, field) for field in ("candidate", "task"))
    if not entries:
        return [], Contest([], [])
    labels = _unique(
        [described.get(("task", key), {}).get("id") or f"task {at + 1}" for key, at in tasks.items()]
    )
    evaluations = [
        Evaluated(
            keys[entry["candidate"]],
            labels[tasks[entry["task"]]],
            described.get(("task", entry["task"]), {}).get("text", ""),
            entry["score"],
            entry.get("reported_cost", entry.get("cost")),
            entry.get("seconds"),
            entry.get("answer"),
        )
        for entry in entries
    ]
    race = Race(list(keys), list(tasks), budget=0)
    own: list[list[Evaluated]] = [[] for _ in keys]
    for entry, evaluated in zip(entries, evaluations, strict=True):
        own[evaluated.candidate].append(evaluated)
        if evaluated.score is not None:
            race.record(evaluated.candidate, tasks[entry["task"]], evaluated.score)
    result = race.result()
    workflows = [_workflow(described.get(("candidate", key), {})) for key in keys]
    ids = _unique([names.get(key) or _name(workflows[at], at) for key, at in keys.items()])
    contenders = []
    for id, workflow, estimate, runs in zip(ids, workflows, result.estimates, own, strict=True):
        scored = [run for run in runs if run.score is not None]
        cost, seconds = mean_or_none(run.cost for run in scored), mean_or_none(run.seconds for run in scored)
        estimate = replace(estimate, cost=cost, seconds=seconds, outages=len(runs) - len(scored))
        contenders.append(Contender(id, id, workflow.model if workflow else None, workflow, estimate))
    return list(keys), Contest(contenders, evaluations, result.best)


def _numbered(entries: list[Record], field: str) -> dict[str, int]:
    return {key: at for at, key in enumerate(dict.fromkeys(entry[field] for entry in entries))}


def _workflow(record: Record) -> Workflow | None:
    if "workflow" in record:
        return Workflow.from_dict(record["workflow"])
    return (
        Workflow.from_dict({"nodes": [{"id": "", "prompt": record["text"]}]}) if record.get("text") else None
    )


def _name(workflow: Workflow | None, index: int) -> str:
    """An id that was made from a digest tells a reader nothing, so the steps or the prompt stand in."""
    if workflow is None:
        return f"candidate {index + 1}"
    if not (workflow.id.startswith("w-") and len(workflow.id) == len("w-") + 12):
        return workflow.id
    steps = Counter(node.role or node.operator or " ".join(node.prompt.split()) for node in workflow.nodes)
    said = (
        step if count == 1 else f"{count} \N{MULTIPLICATION SIGN} {step}" for step, count in steps.items()
    )
    return clip(" → ".join(said), _NAME_LENGTH) or workflow.id


def _unique(names: list[str]) -> list[str]:
    taken: dict[str, None] = {}
    copies: Counter[str] = Counter()
    for name in names:
        unique = name
        while unique in taken:
            copies[name] += 1
            unique = f"{name} ({copies[name] + 1})"
        taken[unique] = None
    return list(taken)
