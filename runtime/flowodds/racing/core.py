"""The ask and tell half of a race: budget, pending trials, outages and the journal."""

from __future__ import annotations

import math
import operator
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from flowodds.errors import InputError
from flowodds.racing.allocation import Allocator, Situation
from flowodds.racing.ledger import Budget, Memory, require_amount
from flowodds.racing.prior import Prior, check_prior, predict_prior
from flowodds.racing.records import CandidateCrash, RaceResult, StopReason, Trial
from flowodds.racing.standings import Standings
from flowodds.storage.journal import Journal

# Sums of prices such as 0.1 pick up rounding errors, which must not cost the last evaluation.
ROUNDING = 1e-12


class AskTell:
    """See `Race`, which adds the loops that call `evaluate`."""

    def __init__(
        self,
        candidates: Iterable[Any],
        tasks: Iterable[Any],
        *,
        budget: float,
        scorer: Any = None,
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
    ) -> None:
        self.tasks = _listed(tasks, "tasks")
        if not self.tasks:
            raise InputError("a race needs at least one task")
        self.candidates: list[Any] = []
        self._budget = Budget(budget)
        self._top, self._repeats = _positive(top, "top"), _positive(repeats, "repeats")
        self._confidence = None if confidence is None else require_confidence(confidence)
        self._tolerance = require_amount(tolerance, "the tolerance")
        self._scorer, self._model, self._cost = scorer, model, cost
        self._standings = Standings(len(self.tasks))
        self._allocator = Allocator(self._standings.belief, len(self.tasks), self._repeats, seed)
        self._typical_costs = np.zeros(0)
        self._pending: dict[Trial, None] = {}
        self._failed: dict[int, list[int]] = {}
        self._reason: StopReason = "running"
        self._lock = threading.RLock()
        self._memory: Memory | None = None
        self.add(candidates, prior=prior)
        if journal is not None:
            self._memory = Memory(journal, name, model)
            self._memory.tasks.extend(self.tasks)
            self._memory.add(self.candidates)

    @property
    def spent(self) -> float:
        spent = self._budget.spent
        # Only rounding can put the sum this close above the limit.
        spent = self._budget.limit if 0 < spent - self._budget.limit <= spent * ROUNDING else spent
        return int(spent) if spent.is_integer() else spent

    def add(self, candidates: Iterable[Any], *, prior: Prior | None = None) -> range:
        """Enter more candidates, at any time, and return their indexes. `prior` replaces the scorer's."""
        entrants = _listed(candidates, "candidates")
        if prior is None and self._scorer is not None and entrants:
            prior = predict_prior(self._scorer, entrants, self.tasks, self._model)
        checked = check_prior(prior or Prior(), len(entrants), len(self.tasks))
        costs = [self._price(entrant, self.tasks[0]) for entrant in entrants]
        with self._lock:
            first = len(self.candidates)
            if entrants:
                self._standings.add(checked)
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

    def record(self, candidate: int, task: int, score: float) -> None:
        """Use an outcome that was paid for elsewhere. It costs no budget and is not journaled."""
        if (value := _as_score(score)) is None:
            raise InputError(f"a recorded score must be a number between 0 and 1, not {score!r}")
        with self._lock:
            self._standings.observe(self._index(candidate), _position(task, self.tasks, "task"), value)

    def ask(self, *, among: Sequence[int] | None = None) -> Trial | None:
        """Reserve the most useful evaluation, or return None if there is none to run now.

        `among` confines the contest to those candidates, to find the best of them. While trials are
        pending, None may be temporary: telling them can free budget.
        """
        with self._lock:
            if among is not None:
                return self._next([self._index(index) for index in among], math.inf, lambda: False)
            return self._next(None, math.inf, self._is_confident)

    def ask_batch(self, size: int, *, among: Sequence[int] | None = None) -> list[Trial]:
        """Up to `size` trials to run at once. Tell them in any order."""
        trials: list[Trial] = []
        while len(trials) < size and (trial := self.ask(among=among)) is not None:
            trials.append(trial)
        return trials

    def tell(self, trial: Trial, outcome: float | BaseException, *, cost: float | None = None) -> None:
        """Report a score in [0, 1], or the exception that the evaluation raised.

        `CandidateCrash` scores 0. Any other exception or value is an outage: it is paid for, but is no
        score. `cost` is what the evaluation really took; by default, what was reserved.
        """
        paid = trial.reserved if cost is None else require_amount(cost, "the cost")
        score = 0.0 if isinstance(outcome, CandidateCrash) else _as_score(outcome)
        cause = None
        if score is None:
            complaint = f"an evaluation gave {outcome!r:.60}, not a score between 0 and 1"
            cause = outcome if isinstance(outcome, BaseException) else InputError(complaint)
        pair = trial.candidate_index, trial.task_index
        with self._lock:
            self._require_pending(trial)
            if self._memory:
                stated = None if self._cost is None and cost is None else paid
                self._memory.write(pair, trial.candidate, trial.task, score, stated)
            self.cancel(trial)
            self._settle(*pair, score, paid, cause)

    def cancel(self, trial: Trial) -> None:
        """Hand back a trial that was never run, with its reservation."""
        with self._lock:
            self._require_pending(trial)
            del self._pending[trial]
            self._budget.release(trial.reserved)

    def retry(self) -> None:
        """Let a race that outages stopped go on. The failures that stopped it count against nobody."""
        with self._lock:
            outages = self._standings.outages
            for candidate, task in outages.streak:
                self._failed[candidate].remove(task)
            outages.forgive()
            self._reason = "running"

    def beats(self, challenger: int, incumbent: int, *, margin: float = 0.0) -> float:
        """The probability that the challenger's mean score is above the incumbent's by over `margin`."""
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
            leaders = standings.leaders(self._top)
            return RaceResult(
                best=leaders[0] if leaders else None,
                top=tuple(leaders),
                estimates=standings.estimates(range(len(self.candidates))),
                spent=self.spent,
                evaluations=self._budget.evaluations,
                reason=self._reason,
                confidence=standings.confidence(leaders, self._tolerance),
                trust=standings.trust(),
                cause=standings.outages.cause if self._reason == "outage" else None,
            )

    def close(self) -> None:
        """Close the journal, if the race opened it."""
        if self._memory:
            self._memory.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _next(self, among: list[int] | None, limit: float, settled: Callable[[], bool]) -> Trial | None:
        """The next trial that keeps total spending within `limit`, after using up what the journal holds."""
        memory = self._memory
        while True:
            journaled = memory.peek() if memory else None
            room = min(limit, self._budget.limit) * (1 + ROUNDING) - self._budget.committed
            if self._standings.outages.service_down:
                trial = self._stop("outage")
            else:
                trial = self._stop("confident") if settled() else self._reserve(among, room)
            if self._reason == "outage" and self._standings.outages.cause is None:
                self.retry()  # These outages come from the journal, and stopped an earlier sitting.
            elif trial is None or memory is None or not (journaled or memory.has_unpaid_strangers):
                return trial
            else:
                # Having chosen as the earlier sitting did, this one stops and goes on as that would have.
                self.cancel(trial)
                if not self._recall():
                    limit += self._charge_strangers(memory)

    def _recall(self) -> bool:
        """Use the journal's next evaluation of a known candidate and task, if there is one."""
        if self._memory is None or (journaled := self._memory.peek()) is None:
            return False
        candidate, task, entry = journaled
        self._settle(candidate, task, entry.score, self._memory.pop(), None)
        return True

    def _charge_strangers(self, memory: Memory) -> float:
        prices = memory.charge_strangers()
        for paid in prices:
            self._budget.pay(paid)
        if prices:
            message = (
                f"the journal holds {len(prices)} evaluations of other candidates or tasks, or under another "
                "model; they count toward the budget, so start a new journal for a new question"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=4)
        return sum(prices)

    def _reserve(self, among: list[int] | None, room: float) -> Trial | None:
        outages = self._standings.outages
        rivals = self._standings.eligible()
        if among is not None:
            rivals &= np.isin(np.arange(len(rivals)), among)
            walkover = rivals.sum() == 1 and len(set(among)) > 1
            if walkover and self._standings.belief.measurements[rivals].all():
                return self._stop("confident")
        if self._cost is None and room < 1:
            return self._stop("budget")
        pending: dict[int, list[int]] = {}
        for trial in self._pending:
            pending.setdefault(trial.candidate_index, []).append(trial.task_index)
        costs = None if self._cost is None else self._typical_costs
        typical = 1.0 if costs is None or not rivals.any() else float(costs[rivals].mean())
        open_ended = not typical or (self._confidence is not None and among is None)
        remaining = math.inf if open_ended else room / typical + len(self._pending)
        winners = self._top if among is None else 1
        situation = Situation(rivals, winners, pending, self._failed, costs, remaining)
        affordable = rivals.copy()
        for allowed, bad_tasks in self._options(affordable):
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
        return self._stop("outage" if outages.streak and not self._has_outcomes() else "exhausted")

    def _options(self, allowed: np.ndarray) -> Iterable[tuple[np.ndarray, set[int]]]:
        """Whom to choose from. After an outage, first try others, to learn where the fault lies."""
        outages = self._standings.outages
        if outages.streak:
            candidates, tasks = zip(*outages.streak, strict=True)
            others = allowed.copy()
            others[list(candidates)] = False
            if len(outages.streak) > 1:
                proven = allowed & (self._standings.belief.measurements > 0)
                yield proven & others, outages.bad_tasks.union(tasks)
            yield others, outages.bad_tasks.union(tasks)
        yield allowed, outages.bad_tasks

    def _issue(self, candidate: int, task: int, amount: float) -> Trial:
        repeat = self._standings.belief.cells.read(candidate, task)[0]
        repeat += sum((t.candidate_index, t.task_index) == (candidate, task) for t in self._pending)
        trial = Trial(self.candidates[candidate], self.tasks[task], candidate, task, repeat, amount)
        self._pending[trial] = None
        self._budget.reserve(amount)
        self._reason = "running"
        return trial

    def _stop(self, reason: StopReason) -> Trial | None:
        self._reason = reason
        return None

    def _settle(
        self, candidate: int, task: int, score: float | None, paid: float | None, cause: BaseException | None
    ) -> None:
        if paid is not None:
            self._budget.pay(paid)
        if score is None:
            self._failed.setdefault(candidate, []).append(task)
            self._standings.outages.failed(candidate, task, cause)
        else:
            self._standings.observe(candidate, task, score)

    def _has_outcomes(self) -> bool:
        return bool(self._standings.belief.measurements.any())

    def _is_confident(self) -> bool:
        # Checking takes a full fit, so it is done as often as the belief is refitted anyway.
        if self._confidence is None or not self._standings.belief.refit_due:
            return False
        leaders = self._standings.leaders(self._top)
        measured = self._standings.belief.measurements[leaders].all()
        return bool(measured) and self._standings.confidence(leaders, self._tolerance) >= self._confidence

    def _price(self, candidate: Any, task: Any) -> float:
        return 1.0 if self._cost is None else require_amount(self._cost(candidate, task), "a cost")

    def _index(self, candidate: int) -> int:
        return _position(candidate, self.candidates, "candidate")

    def _require_pending(self, trial: Trial) -> None:
        if trial not in self._pending:
            raise InputError("this trial was already told or cancelled, or belongs to another race")


def require_confidence(confidence: float) -> float:
    if not 0.5 < require_amount(confidence, "the confidence") < 1:
        raise InputError(f"the confidence must be above 0.5 and below 1, not {confidence!r}")
    return confidence


def _as_score(value: Any) -> float | None:
    if isinstance(value, str | bytes):
        return None
    try:
        score = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return score if 0 <= score <= 1 else None


def _listed(items: Iterable[Any], what: str) -> list[Any]:
    if isinstance(items, str | bytes) or not isinstance(items, Iterable):
        raise InputError(f"{what} must be a list, not one {type(items).__name__}")
    return list(items)


def _positive(value: int, what: str) -> int:
    if not isinstance(value, int | np.integer) or value < 1:
        raise InputError(f"{what} must be a whole number of 1 or more, not {value!r}")
    return int(value)


def _position(index: int, items: Sequence[Any], what: str) -> int:
    if not isinstance(index, int | np.integer) or not 0 <= index < len(items):
        raise InputError(f"a {what} is named by its index, from 0 to {len(items) - 1}, not by {index!r:.60}")
    return operator.index(index)
