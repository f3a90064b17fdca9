"""Race each new round against the best so far. This part knows nothing of AFlow's classes."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence

from flowodds import Race, Task, Workflow, check
from flowodds.racing import Predictor, Prior
from flowodds.racing.driver import Driver, Goal

# Given a candidate's index and a task's. It raises in an outage.
Measure = Callable[[int, int], Awaitable[float]]

# AFlow picks parents by score and shows the optimizer their mistakes, so even a poor round gets a few runs.
FEWEST_RUNS = 4
# A few zeros lose a duel, but it takes more before the estimate shows that a round always crashes.
RUNS_WITHOUT_A_POINT = 16


class Duels:
    """One race for a whole search. `saved` is the budget that duels left over by ending early."""

    def __init__(
        self,
        tasks: Sequence[Task | str],
        *,
        scorer: Predictor | None,
        model: str | None,
        round_budget: int,
        confidence: float,
        concurrency: int,
        repeats: int,
        seed: int,
    ) -> None:
        self.race = Race([], tasks, budget=0, scorer=scorer, model=model, repeats=repeats, seed=seed)
        self._round_budget, self._confidence, self._concurrency = round_budget, confidence, concurrency
        self._has_scorer = scorer is not None
        self.broken: set[int] = set()
        self.saved = 0

    def add(self, workflow: Workflow) -> int:
        broken = any(finding.severity == "error" for finding in check(workflow))
        [index] = self.race.add([workflow], prior=None if self._has_scorer else Prior(broken=[broken]))
        if broken:
            self.broken.add(index)
        return index

    async def challenge(self, index: int, measure: Measure) -> None:
        """Spend at most one round's budget on a new round and the incumbent. A broken one gets nothing."""
        self.race.extend(left := self._round_budget)
        if index not in self.broken:
            result = self.race.result()
            leader = None if result.best is None else result.estimates[result.best]
            incumbent = (
                leader.index if leader and leader.measurements and leader.status == "racing" else index
            )
            self.race.retry()
            if incumbent == index:
                left -= await self._spend(left, [index], measure)
            else:
                left -= await self._spend(min(left, FEWEST_RUNS), [index], measure)
                left -= await self._spend(
                    left, [index, incumbent], measure, lambda: self._is_clear(index, incumbent)
                )
                left -= await self._spend(left, [index], measure, lambda: not self._may_be_dead(index))
        self.saved += left

    async def settle(self, budget: int, measure: Measure) -> None:
        """Let every round compete for the budget."""
        self.race.retry()
        sound = [index for index in range(len(self.race.candidates)) if index not in self.broken]
        # The race paces itself by what is left of its cap.
        self.race.extend(max(0, budget - self.saved))
        self.saved = max(self.saved, budget)
        if sound:
            self.saved -= await self._spend(budget, sound, measure)

    def _is_clear(self, challenger: int, incumbent: int) -> bool:
        probability = self.race.beats(challenger, incumbent)
        return max(probability, 1 - probability) >= self._confidence

    def _may_be_dead(self, index: int) -> bool:
        estimate = self.race.result().estimates[index]
        return estimate.measured_mean == 0 and estimate.measurements < RUNS_WITHOUT_A_POINT

    async def _spend(
        self, budget: int, among: list[int], measure: Measure, settled: Callable[[], bool] = lambda: False
    ) -> int:
        if self.race.result().reason == "outage":
            return 0  # The round is over; the next one tries the service again.
        before, goal = self.race.spent, Goal(among, settled, trials=budget)
        driver = Driver(self.race, goal, workers=self._concurrency, lockstep=True, may_block=False)
        await driver.arun(lambda trial: measure(trial.candidate_index, trial.task_index))
        return int(self.race.spent - before)
