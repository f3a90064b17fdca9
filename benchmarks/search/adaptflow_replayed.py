"""AdaptFlow's propose, screen and race step, REPLAYED on the candidates and outcomes of recorded AFlow runs.

A proposal is the run's next candidate in a shuffled order, and costs one optimizer call. A run of a
workflow returns one recorded repeat, and costs the calls that its trace shows. Quality is the mean of all
the incumbent's records. Each run is scored by the model that was trained without its fold.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from curves import PUBLISHED, SCORER, UNINFORMED, kept, report
from pools import REPORTED, held_out_scorer, load_runs, replay_parser
from uninformed import UninformedScorer

from flowodds.racing import Prior
from flowodds.racing.prior import describe_parts
from flowodds.racing.replay.recorded import RecordedRun
from flowodds_search.adaptflow import Settings
from flowodds_search.loop.contest import FullEvaluation, RacedEvaluation

# Quality is read at these shares of the calls that the published loop takes for the whole run.
SHARES = np.array([0.02, 0.04, 0.06, 0.08, 0.1, 0.125, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.7, 1.0])
RACED_UP_TO = 0.2
BATCH = 8


class Replay:
    def __init__(self, recorded: RecordedRun, seed: int) -> None:
        self.recorded, self.seed, self.calls = recorded, seed, 0.0
        rng = np.random.default_rng(seed)
        self._order = rng.permutation(len(recorded.workflows)).tolist()
        # No pair runs twice, so every arm can meet the same luck.
        self._scores = recorded.draw(*np.indices(recorded.counts.shape), rng)
        self._calls_per_run = np.array([np.mean(workflow.llm_calls) for workflow in recorded.workflows])
        self._tasks = list(range(len(recorded.tasks)))
        self.full_calls = len(self._tasks) * self._calls_per_run.sum() + len(self._order)

    def measure(self, cells: list[tuple[int, Any, int]]) -> list[float | None]:
        candidates, tasks, _ = np.array(cells).T
        self.calls += self._calls_per_run[candidates].sum()
        return [None if np.isnan(score) else score for score in self._scores[candidates, tasks]]

    def published(self) -> Iterator[int | None]:
        contest = FullEvaluation(self._tasks, self.measure)
        for candidate in self._order:
            self.calls += 1
            contest.add([candidate])
            contest.run()
            yield _winner(contest)

    def raced(self, prediction: Any, settings: Settings) -> Iterator[int | None]:
        """Once the run has no candidates left, steps still pay for their drafts, and race those there are."""

        def prior(rows: Sequence[int], tasks: object) -> Prior:
            predicted = (prediction.odds, prediction.uncertainty, prediction.embeddings)
            return Prior(*(field[rows] for field in predicted), parts=_parts(self.recorded)[rows])

        contest = RacedEvaluation(self._tasks, self.measure, prior, seed=self.seed, batch=BATCH)
        queue, exhausted = list(self._order), False
        while self.calls < RACED_UP_TO * self.full_calls and (queue or not exhausted):
            drafts, queue = queue[: settings.drafts], queue[settings.drafts :]
            # A repair cannot be replayed: it is paid for, and changes nothing.
            self.calls += settings.drafts + sum(bool(prediction.findings[draft]) for draft in drafts)
            contest.add([d for d in drafts if all(f.severity != "error" for f in prediction.findings[d])])
            before = self.calls
            contest.run(settings.race_budget(len(self._tasks)))
            exhausted = self.calls == before
            yield _winner(contest)

    def curve(self, winners: Iterator[int | None]) -> np.ndarray:
        """Before its first step ends, a loop has only its first proposal."""
        steps = [(0.0, self._order[0]), *((self.calls, winner) for winner in winners if winner is not None)]
        calls, picks = zip(*steps, strict=True)
        positions = np.searchsorted(calls, SHARES * self.full_calls * (1 + 1e-9), side="right") - 1
        return self.recorded.truth[np.array(picks)[positions]]


@functools.cache
def _parts(recorded: RecordedRun) -> Any:
    """These are the learner's and not the model's, so both raced arms have them, as in a real search."""
    return describe_parts(recorded.workflows, recorded.run.model)


def _winner(contest: FullEvaluation | RacedEvaluation) -> int | None:
    return None if (best := contest.best()) is None else contest.candidates[best]


def qualities(recorded: RecordedRun, seeds: range, predict: Callable[[int], Any] | None) -> np.ndarray:
    """The mean quality over seeds at each share. `predict` takes a seed; None is as published."""
    rows = []
    for seed in seeds:
        replay = Replay(recorded, seed)
        rows.append(replay.curve(replay.raced(predict(seed), Settings()) if predict else replay.published()))
    return np.mean(rows, axis=0)


def main() -> None:
    options = replay_parser(__doc__).parse_args()
    runs = load_runs(options.corpus, ["aflow"])

    def scored(recorded: RecordedRun) -> Callable[[int], Any]:
        scorer = held_out_scorer(options.models, recorded)
        prediction = scorer.predict(recorded.workflows, recorded.tasks, model=recorded.run.model)
        return lambda seed: prediction

    def uninformed(recorded: RecordedRun) -> Callable[[int], Any]:
        return lambda seed: UninformedScorer(None, seed).predict(recorded.workflows, recorded.tasks)

    def arm(name: str, predictor: Any) -> np.ndarray:
        quality = kept(
            options, f"adaptflow-{name}", lambda seeds: [qualities(r, seeds, predictor(r)) for r in runs]
        )
        return quality if name == "published" else quality[:, SHARES <= RACED_UP_TO]

    published, control = arm("published", lambda recorded: None), arm("uninformed", uninformed)
    results = {PUBLISHED: published, SCORER: arm("scorer", scored), UNINFORMED: control}
    for label, folds in REPORTED.items():
        rows = [row for row, recorded in enumerate(runs) if recorded.run.fold in folds]
        calls = SHARES * np.mean([Replay(runs[row], 0).full_calls for row in rows])
        curves = {
            name: np.stack(np.broadcast_arrays(calls[: quality.shape[1]], quality[rows]), axis=-1)
            for name, quality in results.items()
        }
        ends = {name: curve.shape[1] - 1 for name, curve in curves.items()}
        report(curves, ends, f"AdaptFlow's step, replayed on {len(rows)} AFlow runs ({label})", options.plot)


if __name__ == "__main__":
    main()
