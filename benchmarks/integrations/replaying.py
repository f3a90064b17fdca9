"""What the comparisons share: recorded outcomes behind a meter, held-out scorers, and the table."""

from __future__ import annotations

import argparse
import gc
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from flowodds import Scorer, Task, Workflow
from flowodds.racing.replay.recorded import RecordedRun, recorded_runs
from flowodds.readers import load_dataset

GRIDS = ("agentopt-hotpotqa", "agentopt-mathqa")
HEADER = (
    "| Data | Spend | Method | Regret (95% interval) | Against the reference, paired |\n|---|---|---|---|---|"
)


def parser(description: str | None, seeds: int, *, corpus: bool = True) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    if corpus:
        options.add_argument("corpus", type=Path, help="what scripts/build_corpus.py writes")
        options.add_argument("models", type=Path, help="holds runs-K and benchmarks-K for each fold K")
        options.add_argument(
            "--folds", type=int, nargs="+", default=[3, 4], help="settings were chosen on 0 to 2"
        )
    options.add_argument("--seeds", type=int, default=seeds)
    options.add_argument("--first-seed", type=int, default=0)
    return options


@cache
def _load(path: Path | None) -> Scorer:
    return Scorer.load(path, device="cpu")


class Predictions:
    """A scorer's predictions for a whole run, made once and handed out to every seed."""

    def __init__(self, scorer: Scorer, run: RecordedRun) -> None:
        self._all = scorer.predict(run.workflows, run.tasks, model=run.run.model)
        self._rows = {workflow.id: row for row, workflow in enumerate(run.workflows)}
        self._columns = {task.id: column for column, task in enumerate(run.tasks)}

    def predict(self, workflows: Sequence[Workflow], tasks: Sequence[Task], model: str | None = None) -> Any:
        rows, columns = [self._rows[w.id] for w in workflows], [self._columns[task.id] for task in tasks]
        return SimpleNamespace(
            odds=self._all.odds[np.ix_(rows, columns)],
            uncertainty=self._all.uncertainty[rows],
            embeddings=self._all.embeddings[rows],
            findings=[self._all.findings[row] for row in rows],
        )


def grid(grids: Path, name: str) -> tuple[RecordedRun, Scorer]:
    """The shipped model has not seen these grids."""
    [run], _ = recorded_runs(load_dataset(grids / name), min_candidates=9)
    return run, _load(None)


def held_out_runs(
    corpus: Path, models: Path, sources: Collection[str], folds: Collection[int]
) -> Iterator[tuple[RecordedRun, Predictions]]:
    """Each run, as predicted by the model that never saw its fold."""
    gc.disable()  # it would walk the millions of outcomes again and again
    runs, _ = recorded_runs(load_dataset(corpus), min_candidates=9)
    gc.enable()
    for run in runs:
        if run.run.source in sources and run.run.fold in folds:
            kind = "runs" if run.run.source == "aflow" else "benchmarks"
            yield run, Predictions(_load(models / f"{kind}-{run.run.fold}"), run)


def parameters(workflow: Workflow) -> dict[str, str]:
    """What tells a grid's workflows apart: a model for each node, or one model and one prompt."""
    if workflow.model:
        return {"model": workflow.model, "prompt": "\n".join(node.prompt for node in workflow.nodes)}
    return {node.id: node.model or "" for node in workflow.nodes}


class Meter:
    """Hands out one recorded repeat for each call, and counts the calls. NaN is a missing cell."""

    def __init__(self, run: RecordedRun, seed: int) -> None:
        self.run, self.spent = run, 0
        self.rng = np.random.default_rng([seed, 1])
        self._rows = {workflow.id: row for row, workflow in enumerate(run.workflows)}
        self._columns = {task.id: column for column, task in enumerate(run.tasks)}

    def row(self, workflow: Workflow) -> int:
        return self._rows[workflow.id]

    def draw(self, row: int, columns: np.ndarray) -> np.ndarray:
        self.spent += len(columns)
        return self.run.draw(np.full(len(columns), row), columns, self.rng)

    def evaluate(self, workflow: Workflow, task: Task) -> float:
        return float(self.draw(self.row(workflow), np.array([self._columns[task.id]]))[0])


def print_rows(data: str, spend: str, regrets: Mapping[str, list[float]], reference: str) -> None:
    """Regrets in points. The lists are paired: by seed for one grid, by run for several runs."""
    for method, values in regrets.items():
        gaps = np.subtract(values, regrets[reference])
        against = "reference" if method == reference else _interval(gaps, "+.2f")
        print(
            f"| {data} | {spend} | {method} | {_interval(np.array(values), '.2f')} | {against} |", flush=True
        )


def _interval(values: np.ndarray, form: str) -> str:
    means = np.random.default_rng(0).choice(100 * values, (10_000, len(values))).mean(axis=1)
    low, high = np.quantile(means, [0.025, 0.975])
    return f"{100 * values.mean():{form}} ({low:{form}} to {high:{form}})"
