"""Finds which of the outcomes that were paid for elsewhere belong to these candidates and tasks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from flowodds.dataset import Dataset
from flowodds.errors import InputError
from flowodds.outcome import Outcome
from flowodds.racing.reading import read
from flowodds.storage.identity import identify
from flowodds.task import Task
from flowodds.workflow import Workflow

Known = Dataset | Iterable[tuple[Any, Any, float | Outcome]]


def match_known(
    known: Known, candidates: Sequence[Any], tasks: Sequence[Any], model: str | None = None
) -> list[tuple[int, int, Outcome]]:
    """(candidate index, task index, outcome) for those that match by content. Each is used once.

    A workflow goes by what it sends to which LLM, and a task by its text, since other tools name things
    their own way. Tasks that share a text are told apart by their ids, or not matched.
    """
    keys: dict[tuple[int, str | None], tuple[Any, Hashable]] = {}

    def key(item: Any, llm: str | None) -> Hashable:
        # The item is kept, so that no other takes its id().
        if (id(item), llm) not in keys:
            keys[id(item), llm] = item, _content(item, llm)
        return keys[id(item), llm][1]

    rows = {key(candidate, model): row for row, candidate in reversed(list(enumerate(candidates)))}
    columns: defaultdict[Hashable, list[int]] = defaultdict(list)
    for column, task in enumerate(tasks):
        columns[key(task, None)].append(column)
    matches = []
    for candidate, llm, task, outcome in _listed(known):
        if (row := rows.get(key(candidate, llm or model))) is None:
            continue
        places = columns.get(key(task, None), [])
        if len(places) > 1:
            places = [place for place in places if tasks[place] is task or _same_id(tasks[place], task)]
        if places:
            matches.append((row, places[0], outcome))
    return matches


def _listed(known: Known) -> Iterator[tuple[Any, str | None, Any, Outcome]]:
    if isinstance(known, Dataset):
        for row in known.outcomes:
            if row.task_id is not None:
                run = known.runs.get(row.run or "")
                seconds = read(Outcome(0, None, _seconds(row.extra))).seconds
                workflow, task = known.workflows[row.workflow_id], known.tasks[row.task_id]
                yield workflow, run.model if run else None, task, Outcome(row.score, row.cost, seconds)
        return
    if isinstance(known, str | bytes | Mapping) or not isinstance(known, Iterable):
        raise InputError(
            f"known must be (workflow, task, score) triples or a Dataset, not a {type(known).__name__}"
        )
    for index, triple in enumerate(known):
        try:
            candidate, task, score = triple
        except (TypeError, ValueError):
            raise InputError(f"known[{index}] is not a (workflow, task, score) triple") from None
        if (reading := read(score)).score is None:
            raise InputError(f"known[{index}]: the score must be between 0 and 1, not {score!r}")
        yield candidate, None, task, Outcome(reading.score, reading.cost, reading.seconds)


def _seconds(extra: Mapping[str, str] | None) -> float | None:
    try:
        return float((extra or {})["seconds"])
    except (KeyError, ValueError):
        return None


def _content(item: Any, llm: str | None) -> Hashable:
    if isinstance(item, Task | str):
        text = item if isinstance(item, str) else item.text
        return ("text", text.strip()) if text.strip() else ("id", getattr(item, "id", ""))
    if not isinstance(item, Workflow) or "fingerprint" in item.extra:
        return identify(item) or id(item), llm
    llm = item.model or llm
    if item.code is not None:
        return item.code, item.prompts, llm
    places = {node.id: place for place, node in enumerate(item.nodes)}
    steps = [
        {**node.to_dict(), "id": None, "prompt": node.prompt.strip(), "model": node.model or llm}
        for node in item.nodes
    ]
    return identify(steps), frozenset((places[source], places[target]) for source, target in item.edges)


def _same_id(task: Any, other: Any) -> bool:
    return isinstance(task, Task) and isinstance(other, Task) and task.id == other.id
