"""Predict how workflows will do on tasks."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from flowodds.checks import require_readable
from flowodds.errors import InputError
from flowodds.features.text import Floats
from flowodds.findings import Finding
from flowodds.inference.device import Device
from flowodds.inference.engine import EncodedWorkflow, Engine, Prepared
from flowodds.inference.folder import locate
from flowodds.inference.llms import LlmTable
from flowodds.inference.llms.overrides import Overrides, OverrideSource
from flowodds.inference.memory import Flags, task_looks, unit_rows
from flowodds.learning.adaptation import learn
from flowodds.learning.evidence import gather
from flowodds.learning.folder import open_folder, save_folder, stored_llms
from flowodds.learning.outcomes import Outcomes, tabulate
from flowodds.learning.parts import Describer
from flowodds.task import Task, task_text
from flowodds.workflow import Workflow


@dataclass(frozen=True)
class Prediction:
    """Everything the model says about W workflows and T tasks. None of it is measured.

    Attributes:
        odds: [W, T]; 0 for a workflow with an error.
        uncertainty: [W]; the standard deviation of a workflow's mean score relative to its rivals. It covers
            the doubt about its LLMs, and leaves out the general level, which depends on the grader.
        unfamiliar_workflows, unfamiliar_tasks: [W] and [T]; unlike the training data, or with an LLM that is
            not in the table, so trust the odds less.
        embeddings: [W, D] unit rows.
    """

    odds: Floats
    uncertainty: Floats
    unfamiliar_workflows: Flags
    unfamiliar_tasks: Flags
    findings: list[tuple[Finding, ...]]
    llm_calls: list[tuple[int, int]]
    embeddings: Floats


@dataclass(frozen=True)
class Ranked:
    """A workflow with its predicted mean score.

    `index` is its place in the input. `unfamiliar` says that it, or most of the tasks, are unlike the
    training data.
    """

    workflow: Workflow
    index: int
    score: float
    findings: tuple[Finding, ...]
    uncertainty: float
    unfamiliar: bool
    llm_calls: tuple[int, int]


class Scorer:
    """A loaded model. Threads can share one, and a pickled one loads its folder again in the new process.

    `model` arguments name the LLM that executes the workflows and nodes that name none.
    """

    def __init__(
        self, folder: Path | None, device: str, threads: int | None, llms: Overrides | None = None
    ) -> None:
        self._arguments = (folder, device, threads, llms)
        self._model_folder, self._adaptation = open_folder(locate(folder))
        table = LlmTable.load(stored_llms(locate(folder)) | (llms or {}))
        self._engine = Engine(self._model_folder, Device(device, threads), table)
        if llms and self._engine.featurizer.version == 1:
            warnings.warn(
                f"{folder} predates the LLM table, so your entries for it have no effect", stacklevel=3
            )
        self._describer = Describer(self._engine.featurizer.text.encode)
        self._embedding_size = self._engine.manifest["embedding_size"]

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str] | None = None,
        *,
        device: str = "auto",
        threads: int | None = None,
        llms: OverrideSource | None = None,
    ) -> Scorer:
        """Open a model folder, a folder that `save` wrote, or the shipped model.

        Args:
            device: "cpu", "auto" (CUDA if it loads), or "cuda" or "webgpu", which load or raise DeviceError.
            threads: for onnxruntime on the CPU. The default is one.
            llms: your own entries for the LLM table, as a file or a mapping; see docs/adapting.md.
        """
        if not isinstance(path, str | os.PathLike | None):
            raise InputError(f"path must name a model folder, not {path!r}")
        return cls(
            None if path is None else Path(path).absolute(), device, threads, LlmTable.load(llms).overrides
        )

    @property
    def device(self) -> str:
        """The device in use: "cpu", "cuda" or "webgpu"."""
        return self._engine.device.name

    @property
    def engine(self) -> Engine:
        """The graphs and their caches, for `flowodds.batch`."""
        return self._engine

    @property
    def folder(self) -> Path:
        """Where the model was loaded from."""
        return locate(self._arguments[0])

    @property
    def llms(self) -> LlmTable:
        """The table of abilities and prices, with your own entries."""
        return self._engine.llms

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments, {"_adaptation": self._adaptation}

    def adapt(self, outcomes: Outcomes, *, model: str | None = None) -> Scorer:
        """A new scorer, corrected by these outcomes and by any that this one has learned from.

        Args:
            outcomes: (workflow, task, score) triples with scores from 0 to 1, or a Dataset.
        """
        earlier = self._adaptation.evidence if self._adaptation else None
        evidence = gather(tabulate(outcomes, model), self._unadapted, self._describer, earlier)
        # The two share the engine and its caches; `copy` would load the folder again.
        adapted = object.__new__(type(self))
        vars(adapted).update(vars(self), _adaptation=learn(evidence) if evidence else self._adaptation)
        return adapted

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model and what it has learned, for `load`. An earlier save there is replaced."""
        save_folder(
            folder, self._model_folder, self._engine.manifest, self._adaptation, self._engine.llms.overrides
        )

    def score(
        self, workflows: Iterable[Workflow], tasks: Iterable[Task | str], *, model: str | None = None
    ) -> Floats:
        """The predicted odds of each workflow on each task, as float32 [workflows, tasks]."""
        return self.predict(workflows, tasks, model=model).odds

    def rank(
        self,
        workflows: Iterable[Workflow],
        tasks: Iterable[Task | str],
        *,
        top: int | None = None,
        model: str | None = None,
    ) -> list[Ranked]:
        """Workflows by predicted mean score, best first. Ties keep their order."""
        candidates, tasks = _workflow_list(workflows), _listed(tasks, "tasks")
        if not tasks:
            raise InputError("ranking needs at least one task")
        if top is not None and (not isinstance(top, Integral) or top < 0):
            raise InputError(f"top must be a count, not {top!r}")
        prediction = self.predict(candidates, tasks, model=model)
        scores = prediction.odds.mean(axis=1, dtype=np.float64)
        strange_tasks = bool(prediction.unfamiliar_tasks.mean() > 0.5)
        return [
            Ranked(
                candidates[index],
                index,
                float(scores[index]),
                prediction.findings[index],
                float(prediction.uncertainty[index]),
                strange_tasks or bool(prediction.unfamiliar_workflows[index]),
                prediction.llm_calls[index],
            )
            for index in np.argsort(-scores, kind="stable")[:top].tolist()
        ]

    def predict(
        self,
        workflows: Iterable[Workflow],
        tasks: Iterable[Task | str],
        *,
        model: str | None = None,
        prepared: Prepared | None = None,
    ) -> Prediction:
        """The odds together with their uncertainty, findings and embeddings.

        `prepared` is work that `flowodds.batch` did ahead on these workflows.

        Raises:
            UnreadableError: some source is of an unknown kind. So do `score`, `rank` and `embed`.
        """
        workflows, tasks = _listed(workflows, "workflows"), _listed(tasks, "tasks")
        prediction = self._unadapted(workflows, tasks, model=model, prepared=prepared)
        require_readable(workflows, prediction.findings)
        if self._adaptation is None or not prediction.odds.size:
            return prediction
        odds, uncertainty = self._adaptation.correct(
            prediction, workflows, tasks, model, self._unadapted, self._describer
        )
        return replace(prediction, odds=odds, uncertainty=uncertainty)

    def _unadapted(
        self,
        workflows: Iterable[Workflow],
        tasks: Iterable[Task | str],
        *,
        model: str | None = None,
        prepared: Prepared | None = None,
    ) -> Prediction:
        if not isinstance(model, str | None):
            raise InputError(f"model must be the name of an LLM, not {type(model).__name__}")
        candidates, task_set = _workflow_list(workflows), self._engine.task_set(_texts(tasks))
        distinct = list({workflow.trace_key: workflow for workflow in candidates}.values())
        odds = np.zeros((len(distinct), len(task_set.texts)), np.float32)
        uncertainty = np.zeros(len(distinct), np.float32)
        encoded: dict[int, EncodedWorkflow] = {}
        for batch in self._engine.workflows(distinct, model, prepared):
            encoded.update(zip(batch.places, batch.workflows, strict=True))
            if task_set.texts:
                batch_odds, member_logits = self._engine.score(batch, task_set)
                batch_odds[[_has_error(workflow.findings) for workflow in batch.workflows]] = 0
                odds[batch.places] = batch_odds
                noise = np.array([workflow.noise for workflow in batch.workflows])
                uncertainty[batch.places] = score_uncertainty(batch_odds, member_logits, noise)
        place_of = {workflow.trace_key: place for place, workflow in enumerate(distinct)}
        places = [place_of[workflow.trace_key] for workflow in candidates]
        ordered = [encoded[place] for place in places]
        states = np.array([workflow.state[: self._embedding_size] for workflow in ordered], np.float32)
        # Converters list under "unread" what they could not see of a framework's workflow.
        partly_read = np.array([bool(workflow.extra.get("unread")) for workflow in candidates], bool)
        return Prediction(
            odds=odds if len(distinct) == len(candidates) else odds[places],
            uncertainty=uncertainty[places],
            unfamiliar_workflows=np.array([workflow.unfamiliar for workflow in ordered], bool) | partly_read,
            unfamiliar_tasks=task_set.unfamiliar.copy(),
            findings=[workflow.findings for workflow in ordered],
            llm_calls=[workflow.llm_calls for workflow in ordered],
            embeddings=unit_rows(states.reshape(len(ordered), self._embedding_size)),
        )

    def embed(self, workflows: Iterable[Workflow]) -> Floats:
        """Unit rows that are close for workflows which the model expects to behave alike on one LLM."""
        return self.predict(workflows, []).embeddings

    def embed_tasks(self, tasks: Iterable[Task | str]) -> Floats:
        """Unit rows that are close for tasks with similar wording."""
        rows = [task.features for task in self._engine.tasks(_texts(tasks))]
        return task_looks(np.array(rows) if rows else self._engine.featurizer.tasks([]))


def score_uncertainty(odds: Floats, member_logits: Floats, noise: Floats) -> Floats:
    """Add the ensemble's disagreement to the usual held-out error, and carry it from logits to scores."""
    return np.sqrt(member_logits.var(axis=1) + noise**2) * (odds * (1 - odds)).mean(axis=1)


def _has_error(findings: Sequence[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)


def require_many(values: object, name: str) -> None:
    if isinstance(values, str | bytes | dict) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list, not a single {type(values).__name__}")


def _listed(values: Iterable[Any], name: str) -> list[Any]:
    require_many(values, name)
    return list(values)


def _texts(tasks: Iterable[Task | str]) -> list[str]:
    return [task_text(task) for task in _listed(tasks, "tasks")]


def _workflow_list(workflows: Iterable[Workflow]) -> list[Workflow]:
    listed = _listed(workflows, "workflows")
    for index, workflow in enumerate(listed):
        if not isinstance(workflow, Workflow):
            raise InputError(
                f"workflows[{index}] is a {type(workflow).__name__}: "
                "make it a Workflow with Workflow.from_code, Workflow.from_dict or load"
            )
    return listed
