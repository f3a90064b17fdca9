"""Run a model's three graphs: encode each workflow and task once, then score the pairs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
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
from flowodds.inference.collector import seldom_collecting
from flowodds.inference.device import SIZES, Device
from flowodds.inference.folder import GRAPHS, load_featurizer, read_manifest
from flowodds.inference.llms import LlmTable
from flowodds.inference.memory import Memory, task_keys
from flowodds.tracing import Trace
from flowodds.workflow import Workflow

CACHED_WORKFLOWS = 20_000
CACHED_TASKS = 20_000
_KEPT_TASK_CHARACTERS = 4_000_000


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


class Run(NamedTuple):
    """The inputs of one run of the workflow graph, by workflow key. `traits` is all but the state."""

    keys: list[str]
    inputs: dict[str, NDArray[Any]]
    traits: list[tuple[tuple[Finding, ...], tuple[int, int], bool, float]]


class Prepared(NamedTuple):
    """What another process did ahead for some workflows: whole runs, or only their traces, by key."""

    runs: Sequence[Run] = ()
    traces: Mapping[str, Trace] = {}


class Engine:
    def __init__(self, folder: Path, device: Device, llms: LlmTable) -> None:
        self.manifest = read_manifest(folder)
        self.device, self.llms = device, llms
        self._encode_workflows, self._encode_tasks, self._head = map(
            device.load, map(folder.joinpath, GRAPHS)
        )
        self.featurizer = load_featurizer(folder, device)
        self._memory = Memory.load(folder)
        self.workflow_cache: Cache[EncodedWorkflow] = Cache(CACHED_WORKFLOWS)
        self.task_cache: Cache[EncodedTask] = Cache(CACHED_TASKS)
        self._last_tasks = TaskSet([], [], np.zeros(0, bool))

    @property
    def provider(self) -> str:
        """The onnxruntime provider that really runs the graphs."""
        return self._head.provider

    def tasks(self, texts: Sequence[str]) -> list[EncodedTask]:
        return [task for chunk, _ in self._task_chunks(texts) for task in chunk]

    def _task_chunks(self, texts: Sequence[str]) -> Iterator[tuple[list[EncodedTask], Any]]:
        """Each chunk comes with its states on the device, if one run has just left them all there."""
        for start in range(0, len(texts), self.device.sizes.tasks):
            chunk = texts[start : start + self.device.sizes.tasks]
            keys = [digest(text) for text in chunk]
            found = {key: task for key in keys if (task := self.task_cache.get(key))}
            new = {key: text for key, text in zip(keys, chunk, strict=True) if key not in found}
            on_device = None
            if new_texts := list(new.values()):
                features = self.featurizer.tasks(new_texts)
                offsets, known = self._memory.recall(task_keys(new_texts))
                [on_device] = self._encode_tasks.run({"features": features, "offsets": offsets})
                unfamiliar = self._memory.unfamiliar_tasks(features) & ~known
                for key, state, row, flag in zip(new, on_device.numpy(), features, unfamiliar, strict=True):
                    found[key] = EncodedTask(state.copy(), row.copy(), bool(flag))
                    self.task_cache.put(key, found[key])
            yield [found[key] for key in keys], on_device if len(new) == len(keys) else None

    def task_set(self, texts: list[str]) -> TaskSet:
        """An optimizer scores each new candidate against the same tasks, so the last set is kept."""
        if (last := self._last_tasks).texts == texts:
            return last
        states, unfamiliar = [], []
        for chunk, on_device in self._task_chunks(texts):
            if on_device is None:
                on_device = self.device.place(np.array([task.state for task in chunk]))
            states.append(on_device)
            unfamiliar += [task.unfamiliar for task in chunk]
        placed = TaskSet(texts, states, np.array(unfamiliar, bool))
        if 0 < len(texts) <= CACHED_TASKS and sum(map(len, texts)) <= _KEPT_TASK_CHARACTERS:
            self._last_tasks = placed
        return placed

    def workflows(
        self, workflows: Sequence[Workflow], model: str | None, prepared: Prepared | None = None
    ) -> Iterator[Batch]:
        """Encode distinct workflows, in batches of any order. `prepared` is for these, and this `model`."""
        runs, traces = prepared or Prepared()
        place_of = {workflow.trace_key: place for place, workflow in enumerate(workflows)}

        def encode(run: Run) -> Batch:
            places = [place_of[key] for key in run.keys]
            [states] = self._encode_workflows.run(run.inputs)
            rows = zip(states.numpy(), run.traits, strict=True)
            batch = [EncodedWorkflow(state.copy(), *traits) for state, traits in rows]
            for place, encoded in zip(places, batch, strict=True):
                self.workflow_cache.put(
                    (workflows[place].trace_key, workflows[place].model or model), encoded
                )
            return Batch(places, batch, states)

        known, new, ready = [], [], {key for run in runs for key in run.keys}
        for place, workflow in enumerate(workflows):
            if workflow.trace_key in ready:
                continue
            if encoded := self.workflow_cache.get((workflow.trace_key, workflow.model or model)):
                known.append((place, encoded))
            else:
                new.append(workflow)
        yield from map(encode, runs)
        sizes = self.device.sizes
        for start in range(0, len(known), sizes.workflows):
            places, batch = map(list, zip(*known[start : start + sizes.workflows], strict=True))
            yield Batch(places, batch, self.device.place(np.array([encoded.state for encoded in batch])))
        for start in range(0, len(new), sizes.stream):
            chosen = new[start : start + sizes.stream]
            yield from map(encode, self.prepare(chosen, model, self.device.name, traces).runs)

    def prepare(
        self, workflows: Sequence[Workflow], model: str | None, device: str, traces: Mapping[str, Trace] = {}
    ) -> Prepared:
        """All the work on these workflows that comes before the graphs, in runs that suit `device`."""
        distinct = list({workflow.trace_key: workflow for workflow in workflows}.values())
        with seldom_collecting():  # syntax trees, traces and features are many objects, and hold no cycles
            return Prepared(list(self._runs(distinct, traces, model, device)))

    def _runs(
        self, workflows: Sequence[Workflow], known: Mapping[str, Trace], model: str | None, device: str
    ) -> Iterator[Run]:
        traces = [known.get(workflow.trace_key) or workflow.trace_once() for workflow in workflows]
        features = self.featurizer.workflows(workflows, traces, model)
        unfamiliar = self._memory.unfamiliar_workflows(features) | np.array([t.incomplete for t in traces])
        abilities = look_up_abilities(self.llms, features, self._memory.corrections)
        noise = self._memory.workflow_noise(features, unfamiliar, abilities.spreads)
        unfamiliar |= abilities.unknown
        for rows in batches_by_size(features, device):
            yield Run(
                [workflows[row].trace_key for row in rows],
                collate([features[row] for row in rows]) | {"ability": abilities.levels[rows]},
                [
                    (
                        find_defects(traces[row]),
                        traces[row].llm_calls,
                        bool(unfamiliar[row]),
                        float(noise[row]),
                    )
                    for row in rows
                ],
            )

    def score(self, batch: Batch, tasks: TaskSet) -> tuple[Floats, Floats]:
        """Odds [workflows, tasks], and each ensemble member's mean logit [workflows, members]."""
        runs = [self._head.run({"workflows": batch.states, "tasks": chunk}) for chunk in tasks.states]
        odds = np.concatenate([odds.numpy() for odds, _ in runs], axis=1)
        return odds, np.sum([totals.numpy() for _, totals in runs], axis=0) / odds.shape[1]


def batches_by_size(features: Sequence[WorkflowFeatures], device: str = "cpu") -> Iterator[list[int]]:
    """Group graphs of like size, so that little is padding and one large graph does not inflate a batch."""
    limits, sizes = SIZES[device], [len(item.node_numbers) for item in features]
    order = sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True)
    start = 0
    while start < len(order):
        largest = sizes[order[start]]
        room = order[start : start + max(1, min(limits.nodes // largest, limits.workflows))]
        rows = [row for row in room if sizes[row] >= limits.least_fill * largest]
        yield rows
        start += len(rows)
