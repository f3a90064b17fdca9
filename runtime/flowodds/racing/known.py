"""Finds which of the outcomes that were paid for elsewhere belong to these candidates and tasks."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from flowodds.dataset import Dataset
from flowodds.errors import InputError
from flowodds.outcome import Outcome
from flowodds.racing.reading import read
from flowodds.readers.prompting import match_key, plain_spelling
from flowodds.storage.identity import identify
from flowodds.task import Task, as_task
from flowodds.workflow import Workflow

Known = Dataset | Iterable[tuple[Any, Any, float | Outcome | None]]


def match_known(
    known: Known,
    candidates: Sequence[Any],
    tasks: Sequence[Any],
    model: str | None = None,
    *,
    outages: bool = False,
) -> list[tuple[int, int, Outcome]]:
    """(candidate index, task index, outcome) for those that match by content. Each is used once.

    A workflow goes by its content and LLM, and a task by its text, since other tools name things their own
    way. Where several fit, the exact LLM name or the task's id decides, or nothing is matched. With
    `outages`, a score may be None, and is given as NaN.
    """
    rows, columns = _Index(candidates, model), _Index(tasks, None)
    found = (
        (rows.find(candidate, llm or model), columns.find(task, None), outcome)
        for candidate, llm, task, outcome in _listed(known, outages)
    )
    return [
        (row, column, outcome) for row, column, outcome in found if row is not None and column is not None
    ]


def match_baseline(
    known: Known, candidate: Any, baseline: Any, tasks: Sequence[Any], model: str | None
) -> list[tuple[int, Outcome]]:
    """The baseline's outcomes by task index. The candidate's may fit it too, if only the host differs."""
    is_same = _keys(candidate, model)[0] == _keys(baseline, model)[0]
    found = match_known(known, [baseline] if is_same else [baseline, candidate], tasks, model, outages=True)
    return [(task, outcome) for row, task, outcome in found if row == 0]


class _Index:
    def __init__(self, items: Sequence[Any], model: str | None) -> None:
        self._llms = [_llm_of(item, model) for item in items]
        self._places: defaultdict[Hashable, list[int]] = defaultdict(list)
        for place, item in enumerate(items):
            for key in dict.fromkeys(_keys(item, model)):
                self._places[key].append(place)
        # Each item is kept, so that no other takes its id().
        self._found: dict[tuple[int, str | None], tuple[Any, int | None]] = {}

    def find(self, item: Any, llm: str | None) -> int | None:
        if (id(item), llm) not in self._found:
            own = _llm_of(item, llm)
            fitting = (
                [place for place in self._places.get(key, ()) if _may_be_one(own, self._llms[place])]
                for key in _keys(item, llm)
            )
            self._found[id(item), llm] = item, next((one[0] for one in fitting if len(one) == 1), None)
        return self._found[id(item), llm][1]


def _llm_of(item: Any, llm: str | None) -> str:
    return f"/{item.model or llm}".casefold() if isinstance(item, Workflow) else ""


def _may_be_one(llm: str, other: str) -> bool:
    """A name may leave out its host. But alice/small and bob/small may be two fine-tunes."""
    return llm.endswith(other) or other.endswith(llm)


def _listed(known: Known, outages: bool) -> Iterator[tuple[Any, str | None, Any, Outcome]]:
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
        if (reading := read(score)).score is not None:
            yield candidate, None, task, Outcome(reading.score, reading.cost, reading.seconds)
        elif outages and not reading.mistake:
            yield candidate, None, task, Outcome(math.nan)
        else:
            raise InputError(f"known[{index}]: the score must be between 0 and 1, not {score!r}")


def _seconds(extra: Mapping[str, str] | None) -> float | None:
    try:
        return float((extra or {})["seconds"])
    except (KeyError, ValueError):
        return None


def _keys(item: Any, llm: str | None) -> list[Hashable]:
    """What it may be recognised by, the strictest first."""
    if isinstance(item, Task | str):
        task = as_task(item)
        # A log shows a question with its options, and keeps the bare one beside it.
        question = task.data.get("question") if isinstance(task.data, Mapping) else None
        texts = [plain_spelling(text).strip() for text in (task.text, question) if isinstance(text, str)]
        return [(task.id, text) for text in texts] + [text for text in texts if text]
    if isinstance(item, Workflow) and "fingerprint" not in item.extra:
        content = match_key(item, llm)
        return [(content, item.model or llm), content]
    return [(identify(item) or id(item), llm)]
