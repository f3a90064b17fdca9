"""Run a model's three graphs: encode each workflow and task once, then score the pairs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flowodds.checks import find_defects
from flowodds.digest import digest
from flowodds.features import WorkflowFeatures, collate
from flowodds.features.text import Floats
from flowodds.findings import Finding
from flowodds.inference.abilities import look_up_abilities
from flowodds.inference.cache import Cache
from flowodds.inference.device import Device
from flowodds.inference.folder import GRAPHS, load_featurizer, read_manifest
from flowodds.inference.llms import LlmTable
from flowodds.inference.memory import Memory, task_keys
from flowodds.workflow import Workflow

CACHED_WORKFLOWS = 20_000
CACHED_TASKS = 20_000
_KEPT_TASK_CHARACTERS = 4_000_000
_TRACED_AT_ONCE = 256
_TASKS_PER_RUN = 128
_NODES_PER_RUN = {"cpu": 384, "cuda": 16_384}
_WORKFLOWS_PER_RUN = {"cpu": 64, "cuda": 256}


class EncodedWorkflow(NamedTuple):
    state: Floats
    findings: tuple[Finding, ...]
    llm_calls: tuple[int, int]
    unfamiliar: bool
    noise: float


class EncodedTask(NamedTuple):
    state: Floats
    features: Floats
    unfamiliar: bool


class TaskSet(NamedTuple):
    """Tasks ready to score against: their states on the device, in chunks."""

    texts: list[str]
    states: list[Any]
    unfamiliar: NDArray[np.bool_]


class Batch(NamedTuple):
    """Workflows at `places` in the caller's list, with their states on the device."""

    places: list[int]
    workflows: list[EncodedWorkflow]
    states: Any


class Engine:
    def __init__(self, folder: Path, device: Device, llms: LlmTable) -> None:
        self.manifest = read_manifest(folder)
        self.device, self.llms = device, llms
        self._encode_workflows, self._encode_tasks, self._head = (
            device.load(folder / name) for name in GRAPHS
        )
        self.featurizer = load_featurizer(folder, device)
        self._memory = Memory.load(folder)
        self.workflow_cache: Cache[EncodedWorkflow] = Cache(CACHED_WORKFLOWS)
        self.task_cache: Cache[EncodedTask] = Cache(CACHED_TASKS)
        self._last_tasks = TaskSet([], [], np.zeros(0, bool))

    def tasks(self, texts: Sequence[str]) -> list[EncodedTask]:
        keys = [digest(text) for text in texts]
        found = {key: self.task_cache.get(key) for key in keys}
        missing = list(
            {key: text for key, text in zip(keys, texts, strict=True) if found[key] is None}.items()
        )
        for start in range(0, len(missing), _TRACED_AT_ONCE):
            new_keys, new_texts = zip(*missing[start : start + _TRACED_AT_ONCE], strict=True)
            features = self.featurizer.tasks(new_texts)
            offsets, known = self._memory.recall(task_keys(new_texts))
            states = self._encode_tasks.run({"features": features, "offsets": offsets})[0].numpy()
            unfamiliar = self._memory.unfamiliar_tasks(features) & ~known
            for row, key in enumerate(new_keys):
                found[key] = task = EncodedTask(
                    states[row].copy(), features[row].copy(), bool(unfamiliar[row])
                )
                self.task_cache.put(key, task)
        return [encoded for key in keys if (encoded := found[key]) is not None]

    def workflows(self, workflows: Sequence[Workflow], model: str | None) -> Iterator[Batch]:
        """Encode distinct workflows, in batches of any order."""
        known, new = [], []
        for place, workflow in enumerate(workflows):
            encoded = self.workflow_cache.get((workflow.key, workflow.model or model))
            if encoded is None:
                new.append(place)
            else:
                known.append((place, encoded))
        size = _WORKFLOWS_PER_RUN[self.device.name]
        for start in range(0, len(known), size):
            places, batch = map(list, zip(*known[start : start + size], strict=True))
            yield Batch(places, batch, self.device.place(np.array([encoded.state for encoded in batch])))
        for start in range(0, len(new), _TRACED_AT_ONCE):
            yield from self._encode(workflows, new[start : start + _TRACED_AT_ONCE], model)

    def _encode(self, workflows: Sequence[Workflow], places: list[int], model: str | None) -> Iterator[Batch]:
        chosen = [workflows[place] for place in places]
        traces = [workflow.trace_once() for workflow in chosen]
        features = self.featurizer.workflows(chosen, traces, model)
        unfamiliar = self._memory.unfamiliar_workflows(features) | np.array([t.incomplete for t in traces])
        abilities = look_up_abilities(self.llms, features, self._memory.corrections)
        noise = self._memory.workflow_noise(features, unfamiliar, abilities.spreads)
        unfamiliar |= abilities.unknown
        for rows in batches_by_size(features, self.device.name):
            inputs = collate([features[row] for row in rows]) | {"ability": abilities.levels[rows]}
            [states] = self._encode_workflows.run(inputs)
            batch = []
            for row, state in zip(rows, states.numpy(), strict=True):
                trace, workflow = traces[row], chosen[row]
                encoded = EncodedWorkflow(
                    state.copy(),
                    find_defects(trace),
                    trace.llm_calls,
                    bool(unfamiliar[row]),
                    float(noise[row]),
                )
                self.workflow_cache.put((workflow.key, workflow.model or model), encoded)
                batch.append(encoded)
            yield Batch([places[row] for row in rows], batch, states)

    def task_set(self, texts: list[str]) -> TaskSet:
        """An optimizer scores each new candidate against the same tasks, so the last set is kept."""
        if (last := self._last_tasks).texts == texts:
            return last
        tasks = self.tasks(texts)
        states = np.array([task.state for task in tasks])
        chunks = [
            self.device.place(states[i : i + _TASKS_PER_RUN]) for i in range(0, len(tasks), _TASKS_PER_RUN)
        ]
        placed = TaskSet(texts, chunks, np.array([task.unfamiliar for task in tasks], bool))
        if 0 < len(texts) <= CACHED_TASKS and sum(map(len, texts)) <= _KEPT_TASK_CHARACTERS:
            self._last_tasks = placed
        return placed

    def score(self, batch: Batch, tasks: TaskSet) -> tuple[Floats, Floats]:
        """Odds [workflows, tasks], and each ensemble member's mean logit [workflows, members]."""
        runs = [self._head.run({"workflows": batch.states, "tasks": chunk}) for chunk in tasks.states]
        odds = np.concatenate([odds.numpy() for odds, _ in runs], axis=1)
        return odds, np.sum([totals.numpy() for _, totals in runs], axis=0) / odds.shape[1]


def batches_by_size(features: Sequence[WorkflowFeatures], device: str = "cpu") -> Iterator[list[int]]:
    """Group graphs of like size, so that little is padding and one large graph does not inflate a batch."""
    sizes = [len(item.node_numbers) for item in features]
    order = sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True)
    start = 0
    while start < len(order):
        count = max(1, min(_NODES_PER_RUN[device] // sizes[order[start]], _WORKFLOWS_PER_RUN[device]))
        yield order[start : start + count]
        start += count
