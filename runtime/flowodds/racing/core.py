"""The ask and tell half of a race: budget, pending trials, outages and the journal."""

from __future__ import annotations

import math
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from flowodds.errors import InputError, StorageError
from flowodds.outcome import Outcome
from flowodds.racing.allocation import Allocator, Claim, Situation
from flowodds.racing.arguments import (
    require_amount,
    require_confidence,
    require_index,
    require_list,
    require_positive,
    require_preference,
    require_pricing,
    require_timeout,
)
from flowodds.racing.budget import Budget
from flowodds.racing.expenses import Expenses, frontier, list_prices
from flowodds.racing.memory import Memory
from flowodds.racing.outages import FIRST_PAUSE, STRIKES_TO_SUSPECT_SERVICE
from flowodds.racing.pending import Pending
from flowodds.racing.predictor import Predictor, require_predictor
from flowodds.racing.prior import Prior, check_prior, predict_prior
from flowodds.racing.prospects import Question
from flowodds.racing.reading import Reading, read
from flowodds.racing.records import Estimate, Preference, RaceResult, StopReason, Trial
from flowodds.racing.standings import Standings
from flowodds.storage.journal import Journal


class AskTell:
    """See `Race`, which adds the loops that call `evaluate`."""

    def __init__(
        self,
        candidates: Iterable[Any],
        tasks: Iterable[Any],
        *,
        budget: float,
        scorer: Predictor | None = None,
        seed: int = 0,
        top: int = 1,
        confidence: float | None = None,
        tolerance: float = 0.01,
        cost: Callable[[Any, Any], float] | None = None,
        repeats: int = 5,
        model: str | None = None,
        prior: Prior | None = None,
        journal: Journal | str | os.PathLike[str] | None = None,
        name: str = "race",
        timeout: float | None = None,
        backoff: float = FIRST_PAUSE,
        prefer: Preference = "best",
    ) -> None:
        self.tasks = require_list(tasks, "tasks")
        if not self.tasks:
            raise InputError("a race needs at least one task")
        self.candidates: list[Any] = []
        self._budget = Budget(budget)
        self._top, self._repeats = require_positive(top, "top"), require_positive(repeats, "repeats")
        self._confidence = None if confidence is None else require_confidence(confidence)
        self._tolerance = require_amount(tolerance, "the tolerance")
        self._scorer, self._model, self._cost = require_predictor(scorer), model, require_pricing(cost)
        self._timeout, self._backoff = require_timeout(timeout), require_amount(backoff, "the backoff")
        self._prefers_cheapest = require_preference(prefer, self._top) == "cheapest"
        self._expenses = Expenses()
        rng = np.random.default_rng(seed)
        self._standings = Standings(len(self.tasks), rng)
        self._allocator = Allocator(self._standings.belief, self._standings.proof.places, self._repeats, rng)
        self._typical_costs = np.zeros(0)
        self._pending = Pending(self._budget)
        self._has_warned = False
        self._reason: StopReason = "running"
        self._lock = threading.RLock()
        self._memory: Memory | None = None
        self.add(candidates, prior=prior)
        if journal is not None:
            self._memory = Memory(journal, name, model)
            self._memory.add(self.candidates, self.tasks)

    @property
    def spent(self) -> float:
        return self._budget.spent

    def add(self, candidates: Iterable[Any], *, prior: Prior | None = None) -> range:
        """Enter more candidates, at any time, and return their indexes. `prior` replaces the scorer's."""
        entrants = require_list(candidates, "candidates")
        if prior is None and self._scorer is not None and entrants:
            prior = predict_prior(self._scorer, entrants, self.tasks, self._model)
        checked = check_prior(Prior() if prior is None else prior, len(entrants), len(self.tasks))
        costs = [self._price(entrant, self.tasks[0]) for entrant in entrants]
        guesses = checked.costs
        if guesses is None and self._prefers_cheapest:
            guesses = (
                np.array(costs)
                if self._cost
                else list_prices(entrants, self._model, getattr(self._scorer, "llms", None))
            )
        with self._lock:
            first = len(self.candidates)
            if entrants:
                self._standings.add(checked)
                self._expenses.add(len(entrants), guesses)
                self.candidates.extend(entrants)
                self._typical_costs = np.append(self._typical_costs, costs)
                self._reason = "running"
                if self._memory:
                    self._memory.add(entrants)
            return range(first, len(self.candidates))

    def extend(self, budget: float) -> None:
        """Raise the cap by `budget`."""
        with self._lock:
            self._budget.limit += require_amount(budget, "the extra budget")
            self._reason = "running"

    def record(self, candidate: int, task: int, score: float | Outcome) -> None:
        """Use an outcome that was paid for elsewhere. It costs no budget and is not journaled."""
        if isinstance(score, BaseException) or (reading := read(score)).score is None:
            raise InputError(f"a recorded score must be a number between 0 and 1, not {score!r}")
        with self._lock:
            self._settle(self._index(candidate), require_index(task, self.tasks, "task"), reading, None)

    def ask(self, *, among: Sequence[int] | None = None) -> Trial | None:
        """Reserve the most useful evaluation, or return None if there is none to run now.

        `among` confines the contest to those candidates, to find the best of them. While trials are
        pending, None may be temporary: telling them can free budget.
        """
        if among is not None:
            return self._ask([self._index(index) for index in among], math.inf, lambda: False)
        return self._ask(None, math.inf, self._is_confident)

    def ask_batch(self, size: int, *, among: Sequence[int] | None = None) -> list[Trial]:
        """Up to `size` trials to run at once. Tell them in any order."""
        trials: list[Trial] = []
        while len(trials) < size and (trial := self.ask(among=among)) is not None:
            trials.append(trial)
        return trials

    def tell(
        self, trial: Trial, outcome: float | Outcome | BaseException, *, cost: float | None = None
    ) -> None:
        """Report a score in [0, 1], an `Outcome`, or the exception that the evaluation raised.

        `CandidateCrash` scores 0. Any other exception or value is an outage: it is paid for, but is no
        score. `cost` is what to charge the budget. By default that is what was reserved, or the outcome's
        own cost in a race that has `cost=`.

        Raises:
            StorageError: the journal could not be written. The outcome counts, and is stored later.
        """
        try:
            self._tell(trial, outcome, None if cost is None else require_amount(cost, "the cost"), None)
        finally:
            self._flush()

    def cancel(self, trial: Trial) -> None:
        """Hand back a trial that was never run, with its reservation."""
        with self._lock:
            self._pending.remove(trial)

    def catch_up(self) -> None:
        """Take in all that the journal holds. With a smaller budget than before, asking stops short."""
        with self._lock:
            while self._recall():
                pass

    def retry(self) -> None:
        """Let a race that outages stopped go on. The failures that stopped it count against nobody."""
        with self._lock:
            self._standings.outages.forgive()
            self._reason = "running"

    def beats(self, challenger: int, incumbent: int, *, margin: float = 0.0) -> float:
        """The probability that the challenger's mean score is above the incumbent's by over `margin`.

        Predictions about the two have no say. It is for one look: `challenge` can stop once it is clear.
        """
        with self._lock:
            return self._standings.beats(self._index(challenger), self._index(incumbent), margin)

    def expected_scores(self, candidate: int) -> np.ndarray:
        """The score now expected of a candidate on each task, whether or not it has run there."""
        with self._lock:
            return self._standings.belief.expected_scores(self._index(candidate))

    def result(self) -> RaceResult:
        """The standings now. Call it at any time."""
        with self._lock:
            standings = self._standings
            leaders = standings.leaders(self._question())
            estimates = self._estimates(range(len(self.candidates)))
            return RaceResult(
                best=leaders[0] if leaders else None,
                top=tuple(leaders),
                estimates=estimates,
                spent=self.spent,
                evaluations=self._budget.payments,
                reason=self._reason,
                confidence=standings.confidence(leaders, self._tolerance),
                trust=standings.trust(),
                cause=standings.outages.cause if self._reason == "outage" else None,
                frontier=frontier(estimates),
            )

    def close(self) -> None:
        """Close the journal, if the race opened it."""
        if self._memory:
            try:
                self._flush()
            finally:
                self._memory.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self.close()
        except StorageError:
            if not isinstance(exception[1], StorageError):
                raise

    def _ask(
        self, among: list[int] | None, limit: float, settled: Callable[[], bool], claim: Claim | None = None
    ) -> Trial | None:
        with self._lock:
            self._flush()  # Nothing more is bought until what was bought is stored.
            return self._next(among, limit, settled, claim)

    def _tell(self, trial: Trial, outcome: object, charged: float | None, started: int | None) -> Reading:
        """It is stored by the next `_flush`. `started` is the outage watch's clock when the trial began."""
        reading = read(outcome)
        if charged is None and self._cost is not None:
            charged = trial.reserved if reading.cost is None else reading.cost
        with self._lock:
            self.cancel(trial)
            if self._memory:
                self._memory.note(trial, reading, charged)
            if reading.cost is None:
                reading = reading._replace(cost=charged)
            paid = trial.reserved if charged is None else charged
            self._settle(trial.candidate_index, trial.task_index, reading, paid, started)
            if reading.mistake and not self._has_warned:
                self._has_warned = True
                warnings.warn(reading.mistake, RuntimeWarning, stacklevel=3)
        return reading

    def _flush(self) -> None:
        if self._memory:
            with self._lock:
                try:
                    self._memory.flush()
                except StorageError as error:
                    error.result = self.result()
                    raise

    def _estimates(self, indexes: range | list[int]) -> tuple[Estimate, ...]:
        return tuple(map(self._expenses.added_to, self._standings.estimates(indexes)))

    def _can_afford_more(self, limit: float) -> bool:
        with self._lock:
            return self._budget.room(limit) >= self._typical_costs.min(initial=math.inf)

    def _next(
        self, among: list[int] | None, limit: float, settled: Callable[[], bool], claim: Claim | None
    ) -> Trial | None:
        """The next trial that keeps total spending within `limit`, after using up what the journal holds."""
        memory = self._memory
        while True:
            journaled = memory.peek() if memory else None
            room = self._budget.room(limit)
            if self._standings.outages.service_down:
                trial = self._stop("outage")
            else:
                trial = self._stop_settled(among) if settled() else self._reserve(among, room, claim)
            if self._reason == "outage" and self._standings.outages.cause is None:
                self.retry()  # These outages come from the journal, and stopped an earlier sitting.
            elif trial is None or memory is None or not (journaled or memory.has_unpaid_strangers):
                return trial
            else:
                # Having chosen as the earlier sitting did, this one stops and goes on as that would have.
                self.cancel(trial)
                if not self._recall():
                    limit += memory.charge_strangers(self._budget)

    def _recall(self) -> bool:
        """Use the journal's next evaluation of a known candidate and task, if there is one."""
        if self._memory is None or (journaled := self._memory.peek()) is None:
            return False
        candidate, task, entry = journaled
        self._settle(candidate, task, Reading(entry.score, entry.expense, entry.seconds), self._memory.pop())
        return True

    def _reserve(self, among: list[int] | None, room: float, claim: Claim | None) -> Trial | None:
        outages = self._standings.outages
        rivals, measured = self._standings.eligible(), self._standings.belief.measurements > 0
        if among is not None:
            rivals &= np.isin(np.arange(len(rivals)), among)
            walkover = rivals.sum() == 1 and len(set(among)) > 1
            if walkover and measured[rivals].all():
                return self._stop_settled(among)
        if self._cost is None and room < 1:
            return self._stop("budget")
        costs = None if self._cost is None else self._typical_costs
        typical = 1.0 if costs is None or not rivals.any() else float(costs[rivals].mean())
        question = self._question() if among is None else Question(1)
        if self._confidence is not None and among is None:
            claim = self._standings.claim(question, self._confidence)
        remaining = math.inf if claim or not typical else room / typical + len(self._pending)
        situation = Situation(
            rivals, question, claim, self._pending.tasks, outages.failed_tasks, costs, remaining
        )
        affordable = rivals.copy()
        for allowed, bad_tasks in outages.options(affordable, measured, len(self.tasks)):
            while allowed.any():
                pair = self._allocator.choose(situation, allowed, bad_tasks)
                if pair is None:
                    break
                candidate, task = pair
                amount = self._price(self.candidates[candidate], self.tasks[task])
                if amount <= room:
                    return self._issue(candidate, task, amount)
                for mask in (affordable, allowed):
                    mask[candidate] = False
                    mask &= self._typical_costs <= room
        if (affordable != rivals).any():
            return self._stop("budget")
        failures = len(outages.streak.pairs)
        suspect = failures >= (STRIKES_TO_SUSPECT_SERVICE if measured.any() else 1)
        if suspect and not self._pending and outages.reopen():
            # A small race runs out of fresh pairs before the service has had time to recover.
            return self._reserve(among, room, claim)
        return self._stop("outage" if failures and not measured.any() else "exhausted")

    def _issue(self, candidate: int, task: int, amount: float) -> Trial:
        repeat = self._standings.belief.cells.read(candidate, task)[0] + self._pending.count(candidate, task)
        trial = Trial(self.candidates[candidate], self.tasks[task], candidate, task, repeat, amount)
        self._pending.add(trial)
        self._reason = "running"
        return trial

    def _stop(self, reason: StopReason) -> Trial | None:
        self._reason = reason
        return None

    def _stop_settled(self, among: list[int] | None) -> Trial | None:
        """One that outages set aside has not been beaten, though there is no more to measure."""
        absent = self._standings.outages.set_aside
        return self._stop(
            "exhausted" if any(among is None or one in among for one in absent) else "confident"
        )

    def _settle(
        self, candidate: int, task: int, reading: Reading, paid: float | None, started: int | None = None
    ) -> None:
        if paid is not None:
            self._budget.pay(paid)
        if reading.score is None:
            self._standings.outages.failed(candidate, task, reading.cause, started)
        else:
            self._standings.observe(candidate, task, reading.score)
            self._standings.outages.succeeded(candidate, task, started)
            self._expenses.observe(candidate, task, reading.cost, reading.seconds)

    def _question(self) -> Question:
        return Question(
            self._top, self._tolerance, self._expenses.expected() if self._prefers_cheapest else None
        )

    def _is_confident(self) -> bool:
        return self._confidence is not None and self._standings.is_proven(self._question(), self._confidence)

    def _price(self, candidate: Any, task: Any) -> float:
        return 1.0 if self._cost is None else require_amount(self._cost(candidate, task), "a cost")

    def _index(self, candidate: int) -> int:
        return require_index(candidate, self.candidates, "candidate")
