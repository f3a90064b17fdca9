"""What the comparisons share: recorded outcomes behind a meter, held-out scorers, and the table."""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np

from flowodds import Scorer, Task, Workflow
from flowodds.racing.replay.recorded import RecordedRun, recorded_runs
from flowodds.readers import load_dataset

GRIDS = ("agentopt-hotpotqa", "agentopt-mathqa", "thoughtsource")
HEADER = (
    "| Data | Spend | Method | Regret (95% interval) | Against the reference, paired |\n|---|---|---|---|---|"
)


def parser(description: str | None, seeds: int) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument(
        "--models",
        type=Path,
        required=True,
        help="a folder of held-out models: fold-0 ... fold-4 and no-thoughtsource",
    )
    options.add_argument("--seeds", type=int, default=seeds)
    options.add_argument("--first-seed", type=int, default=0)
    return options


@cache
def _load(path: Path | None) -> Scorer:
    return Scorer.load(path, device="cpu")


def grid(grids: Path, name: str, models: Path) -> tuple[RecordedRun, Scorer]:
    """The shipped model has seen ThoughtSource, but not the agentopt grids."""
    [run], _ = recorded_runs(load_dataset(grids / name), min_candidates=9)
    return run, _load(models / "no-thoughtsource" if name == "thoughtsource" else None)


def aflow_runs(corpus: Path, models: Path) -> list[tuple[RecordedRun, Scorer]]:
    runs, _ = recorded_runs(load_dataset(corpus), min_candidates=9)
    return [(run, _load(models / f"fold-{run.run.fold}")) for run in runs if run.run.source == "aflow"]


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
