"""Optuna alone against Optuna with flowodds, at equal numbers of evaluations, replayed on the grids.

Every method uses the TPE sampler, and never pays twice for a configuration or for one that the grid lacks.
The reference is whichever setting of Optuna alone turns out best.
"""

from __future__ import annotations

import json
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from replaying import GRIDS, HEADER, Meter, grid, parameters, parser, print_rows

from flowodds import Workflow
from flowodds.racing.replay.recorded import RecordedRun
from flowodds_search.integrations.optuna import optimize

MOST_TRIALS = 100
# On fewer than 14 tasks with ties, SciPy's test enumerates permutations, which takes seconds.
WILCOXON = partial(optuna.pruners.WilcoxonPruner, p_threshold=0.2, n_startup_steps=14)
HALVING = partial(optuna.pruners.SuccessiveHalvingPruner, min_resource=5, reduction_factor=3)
# Tasks for each trial (None is all), and the pruner.
ALONE = {
    "Optuna, every task": (None, optuna.pruners.NopPruner),
    "Optuna, 10 tasks": (10, optuna.pruners.NopPruner),
    "Optuna, 20 tasks": (20, optuna.pruners.NopPruner),
    "Optuna, 40 tasks": (40, optuna.pruners.NopPruner),
    "Optuna, Wilcoxon pruner": (None, WILCOXON),
    "Optuna, Wilcoxon pruner, 45 tasks": (45, WILCOXON),
    "Optuna, halving pruner": (None, HALVING),
    "Optuna, halving pruner, 45 tasks": (45, HALVING),
}
TASKS_PER_CHECK = 5


class Space:
    def __init__(self, run: RecordedRun) -> None:
        rows = [parameters(workflow) for workflow in run.workflows]
        self._choices = {name: sorted({row[name] for row in rows}) for name in rows[0]}
        self._workflows = {tuple(row.values()): w for row, w in zip(rows, run.workflows, strict=True)}

    def build(self, trial: optuna.Trial) -> Workflow:
        chosen = tuple(trial.suggest_categorical(name, values) for name, values in self._choices.items())
        if chosen not in self._workflows:
            raise optuna.TrialPruned
        return self._workflows[chosen]


def new_study(seed: int, pruner: Any = None) -> optuna.Study:
    return optuna.create_study(
        direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed), pruner=pruner
    )


def alone(run: RecordedRun, budget: int, seed: int, tasks: int | None, make_pruner: Any) -> int:
    meter, space, study = Meter(run, seed), Space(run), new_study(seed, make_pruner())
    columns = meter.rng.permutation(len(run.tasks))[:tasks]
    prunes = not isinstance(study.pruner, optuna.pruners.NopPruner)
    paired = isinstance(study.pruner, optuna.pruners.WilcoxonPruner)
    step = TASKS_PER_CHECK if prunes else len(columns)
    paid: dict[int, list[float]] = {}

    def objective(trial: optuna.Trial) -> float:
        row = meter.row(space.build(trial))
        trial.set_user_attr("row", row)
        scores = paid.setdefault(row, [])
        for start in range(0, len(columns), step) if len(scores) < len(columns) else ():
            end = min(start + step, len(columns))
            if len(scores) < end:
                if meter.spent + end - start > budget:
                    study.stop()
                    raise optuna.TrialPruned
                scores += meter.draw(row, columns[start:end]).tolist()
            if paired:
                for task in range(start, end):
                    trial.report(float(np.nan_to_num(scores[task])), task)
            elif prunes:
                trial.report(float(np.nanmean(scores[:end])), end)
            if prunes and end < len(columns) and trial.should_prune():
                raise optuna.TrialPruned
        return float(np.nanmean(scores))

    study.optimize(objective, n_trials=MOST_TRIALS)
    return study.best_trial.user_attrs["row"]


def raced(run: RecordedRun, budget: int, seed: int, **options: Any) -> int:
    meter = Meter(run, seed)
    result = optimize(
        new_study(seed), Space(run).build, run.tasks, meter.evaluate, budget=budget, n_trials=MOST_TRIALS,
        repeats=1, seed=seed, **options,
    )  # fmt: skip
    assert meter.spent <= budget
    return meter.row(result.workflow)


def main() -> None:
    options = parser(__doc__, seeds=30, corpus=False)
    options.add_argument("grids", type=Path)
    options.add_argument("--budgets", type=int, nargs="+", default=[800])
    options.add_argument("--keep", type=Path, help="a file that keeps the picks of Optuna alone between runs")
    arguments = options.parse_args()
    kept = json.loads(arguments.keep.read_text()) if arguments.keep and arguments.keep.exists() else {}
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    print(HEADER)
    for name in GRIDS:
        run, scorer = grid(arguments.grids, name)
        for budget in arguments.budgets:
            key = f"{name} {budget} {seeds}"
            if key not in kept:
                kept[key] = {
                    label: [alone(run, budget, s, *how) for s in seeds] for label, how in ALONE.items()
                }
                if arguments.keep:
                    arguments.keep.write_text(json.dumps(kept))
            picks = dict(kept[key])
            reference = min(picks, key=lambda label: run.regret(np.array(picks[label])).mean())
            picks["flowodds, no scorer"] = [raced(run, budget, seed) for seed in seeds]
            picks["flowodds"] = [raced(run, budget, seed, scorer=scorer) for seed in seeds]
            regrets = {label: run.regret(np.array(rows)).tolist() for label, rows in picks.items()}
            print_rows(name, str(budget), regrets, reference)


if __name__ == "__main__":
    main()
