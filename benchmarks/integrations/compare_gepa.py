"""GEPA alone against GEPA with the screening proposer, at equal spend, replayed on recorded outcomes.

No recording holds a reflection LLM's replies, so drafting is simulated: a draft is a random recorded
candidate that differs from its parent in the chosen component and that GEPA has not tried. It ignores
feedback. Spend is evaluations plus drafts, each counted as one.
"""

from __future__ import annotations

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import gepa
import numpy as np
from replaying import GRIDS, HEADER, Meter, aflow_runs, grid, parameters, parser, print_rows

from flowodds import Scorer
from flowodds.racing.replay.recorded import RecordedRun
from flowodds_search.integrations.gepa import Candidate, ScreeningProposer

# The size that DSPy advises. The remaining tasks are the training set.
VALIDATION_TASKS = 35


class Replay:
    """A GEPA adapter over recorded outcomes, and the stand-in for reflection."""

    propose_new_texts = None

    def __init__(self, run: RecordedRun, seed: int) -> None:
        self.meter = Meter(run, seed)
        self.candidates = [{"code": w.id} if w.code else parameters(w) for w in run.workflows]
        self._tried: set[int] = set()
        self._rng = np.random.default_rng([seed, 2])
        self.validated: list[tuple[int, float, int]] = []

    def evaluate(self, batch: list[Any], candidate: Candidate, capture_traces: bool = False) -> Any:
        self._tried.add(row := self.candidates.index(candidate))
        scores = self.meter.draw(row, np.array([example.column for example in batch]))
        outputs = [None if np.isnan(score) else "answer" for score in scores]
        return gepa.EvaluationBatch(outputs, np.nan_to_num(scores).tolist(), outputs)

    def make_reflective_dataset(self, candidate: Candidate, batch: Any, names: list[str]) -> dict[str, Any]:
        return {name: [] for name in names}

    def draft(self, parent: Candidate, feedback: Any, names: list[str]) -> Candidate:
        self.meter.spent += 1
        neighbours = [
            other
            for row, other in enumerate(self.candidates)
            if row not in self._tried and all(other[name] == parent[name] for name in parent.keys() - names)
        ]
        return neighbours[self._rng.integers(len(neighbours))] if neighbours else {}

    def on_valset_evaluated(self, event: dict[str, Any]) -> None:
        self.validated.append(
            (self.meter.spent, event["average_score"], self.candidates.index(event["candidate"]))
        )

    def pick(self, budget: int) -> int:
        """GEPA overshoots its budget, so only what it had validated within the budget counts."""
        return max((entry for entry in self.validated if entry[0] <= budget), key=lambda entry: entry[1])[2]


def search(run: RecordedRun, scorer: Scorer | None, budgets: list[int], seed: int, drafts: int) -> np.ndarray:
    """The regret at each budget."""
    replay, rng = Replay(run, seed), np.random.default_rng(seed)
    examples = [SimpleNamespace(column=column) for column in rng.permutation(len(run.tasks))]
    split = min(VALIDATION_TASKS, len(examples) // 2)
    valset, trainset = examples[:split], examples[split:]
    start = 0 if run.workflows[0].code else int(rng.integers(len(run.workflows)))
    proposer: Any = replay.draft
    if scorer:
        proposer = ScreeningProposer(
            replay.draft,
            trainset,
            valset,
            scorer=scorer,
            drafts=drafts,
            to_workflow=lambda candidate: run.workflows[replay.candidates.index(candidate)],
            task_text=lambda example: run.tasks[example.column],
            model=run.run.model,
            is_outage=lambda output: output is None,
        )
    gepa.optimize(
        replay.candidates[start],
        trainset,
        valset,
        adapter=replay,
        custom_candidate_proposer=proposer,
        callbacks=[replay, proposer],
        stop_callbacks=lambda state: replay.meter.spent >= max(budgets),
        logger=SimpleNamespace(log=lambda message: None),
        seed=seed,
    )
    return run.regret(np.array([replay.pick(budget) for budget in budgets]))


def main() -> None:
    options = parser(__doc__, seeds=200)
    options.add_argument("grids", type=Path)
    options.add_argument("corpus", type=Path)
    options.add_argument("--aflow-seeds", type=int, default=20)
    options.add_argument("--budgets", type=int, nargs="+", default=[150, 400])
    options.add_argument("--drafts", type=int, default=2)
    arguments = options.parse_args()

    def replay(run: RecordedRun, scorer: Scorer, count: int) -> np.ndarray:
        """Regrets, as [seeds, methods, budgets]."""
        seeds = range(arguments.first_seed, arguments.first_seed + count)
        budgets, drafts = arguments.budgets, arguments.drafts
        return np.array([[search(run, s, budgets, seed, drafts) for s in (None, scorer)] for seed in seeds])

    def report(name: str, regrets: np.ndarray) -> None:
        for place, budget in enumerate(arguments.budgets):
            ours, theirs = regrets[:, 1, place].tolist(), regrets[:, 0, place].tolist()
            print_rows(name, str(budget), {"GEPA": theirs, "flowodds": ours}, "GEPA")

    print(HEADER)
    for name in GRIDS:
        report(name, replay(*grid(arguments.grids, name, arguments.models), arguments.seeds))
    runs = aflow_runs(arguments.corpus, arguments.models)
    means = [replay(run, scorer, arguments.aflow_seeds).mean(axis=0) for run, scorer in runs]
    report(f"{len(runs)} AFlow runs", np.array(means))


if __name__ == "__main__":
    main()
