"""Real GEPA alone, and with the racing policy on half its metric calls, replayed on the prompt pools.

Half a pool's tasks validate and half train. Plain GEPA's budget is some passes over the validation set, and
each other method gets half of what it then used. Regret is the pool's best mean over all its tasks, less
that of `result.best_candidate`. No recording holds a reflection LLM's replies, so drafting is simulated: a
draft is a random recorded prompt that GEPA has not tried, whatever its parent and feedback.
"""

from __future__ import annotations

import warnings
from collections import defaultdict
from types import SimpleNamespace
from typing import Any, NamedTuple

import gepa
import numpy as np
from replaying import HEADER, Meter, Predictions, held_out_runs, parser, print_rows

from flowodds.racing.replay.recorded import RecordedRun
from flowodds_search.integrations.gepa import Candidate, RacingPolicy

PROMPT_POOLS = ("capo-racing", "gepa-mutations")
PLAIN = "GEPA"
# On folds 0 to 2, a third or a fifth of the validation set did worse.
SUBSET = 0.5


class Outcome(NamedTuple):
    regret: float
    calls: int
    drafts: int


class Replay:
    """A GEPA adapter over recorded outcomes. Examples are columns, and a candidate's text is its row."""

    def __init__(self, run: RecordedRun, seed: int) -> None:
        self.run, self.meter, self._seed, self.drafts = run, Meter(run, seed), seed, 0
        rng = np.random.default_rng([seed, *run.counts.shape])
        columns = rng.permutation(len(run.tasks)).tolist()
        self.valset, self.trainset = columns[::2], columns[1::2]
        self._untried = rng.permutation(len(run.workflows)).tolist()

    def evaluate(self, batch: list[int], candidate: Candidate, capture_traces: bool = False) -> Any:
        """A cell that was not recorded is an outage, which the adapter scores as 0."""
        scores = self.meter.draw(int(candidate["row"]), np.array(batch))
        outputs = [None if np.isnan(score) else "answer" for score in scores]
        return gepa.EvaluationBatch(outputs, np.nan_to_num(scores).tolist(), outputs)

    def make_reflective_dataset(self, candidate: Candidate, batch: Any, names: list[str]) -> dict[str, Any]:
        return {name: [] for name in names}

    def propose_new_texts(self, parent: Candidate, feedback: Any, names: list[str]) -> Candidate:
        self.drafts += bool(self._untried)
        return {"row": str(self._untried.pop())} if self._untried else {}

    def search(self, budget: int, **options: Any) -> Outcome:
        result = gepa.optimize(
            {"row": str(self._untried.pop())},
            self.trainset,
            self.valset,
            max_metric_calls=budget,
            logger=SimpleNamespace(log=lambda message: None),
            track_best_outputs=False,
            seed=self._seed,
            **{"adapter": self, **options},
        )
        assert result.total_metric_calls == self.meter.spent
        return Outcome(
            float(self.run.regret(int(result.best_candidate["row"]))), self.meter.spent, self.drafts
        )


def on_subset(run: RecordedRun, budget: int, seed: int) -> Outcome:
    replay = Replay(run, seed)
    del replay.valset[round(SUBSET * len(replay.valset)) :]
    return replay.search(budget)


def raced(run: RecordedRun, scorer: Predictions | None, budget: int, seed: int) -> Outcome:
    replay = Replay(run, seed)
    policy = RacingPolicy(
        replay,
        replay.trainset,
        replay.valset,
        scorer=scorer,
        to_workflow=lambda candidate: run.workflows[int(candidate["row"])],
        task_text=run.tasks.__getitem__,
        model=run.run.model,
        is_outage=lambda output: output is None,
        seed=seed,
    )
    return replay.search(budget, **policy.options)


def compare(run: RecordedRun, scorer: Predictions, passes: int, seed: int) -> dict[str, Outcome]:
    replay, ties = Replay(run, seed), {"acceptance_criterion": "improvement_or_equal"}
    plain = replay.search(passes * len(replay.valset))
    half = plain.calls // 2
    return {
        PLAIN: plain,
        "GEPA, half the calls": Replay(run, seed).search(half),
        "GEPA, half the calls, accepting ties": Replay(run, seed).search(half, **ties),
        "GEPA, half the calls, fixed subset": on_subset(run, half, seed),
        "Racing policy, no scorer": raced(run, None, half, seed),
        "Racing policy": raced(run, scorer, half, seed),
    }


def report(name: str, means: dict[str, list[np.ndarray]]) -> None:
    """`means` holds each method's mean outcome on each pool."""
    calls, drafts = np.array(means[PLAIN])[:, 1:].T
    regrets = {}
    for method, rows in means.items():
        regret, used, drafted = np.array(rows).T
        shares = f"{np.mean(used / calls):.1%} of the calls, {drafted.sum() / drafts.sum():.0%} of the drafts"
        regrets[PLAIN if method == PLAIN else f"{method} ({shares})"] = regret.tolist()
    print_rows(name, f"{calls.mean():.0f} calls", regrets, PLAIN)


def main() -> None:
    options = parser(__doc__, seeds=10)
    options.add_argument("--passes", type=int, default=20)
    arguments = options.parse_args()
    warnings.filterwarnings("ignore", "GEPA stopped early")  # A small pool runs out of drafts.
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    groups: dict[str, dict[str, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))
    for run, scorer in held_out_runs(arguments.corpus, arguments.models, PROMPT_POOLS, arguments.folds):
        outcomes = [compare(run, scorer, arguments.passes, seed) for seed in seeds]
        for group in ("prompt pools", f"of {run.run.source}"):
            for method in outcomes[0]:
                groups[group][method].append(np.mean([one[method] for one in outcomes], axis=0))
    print(HEADER)
    for group, means in groups.items():
        report(f"{len(means[PLAIN])} {group}", means)


if __name__ == "__main__":
    main()
