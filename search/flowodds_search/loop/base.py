"""The course of every search: begin, run within the caps, then measure the winner beside a baseline."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

from flowodds import Task
from flowodds.errors import InputError
from flowodds_search.errors import CapReached, SearchStopped
from flowodds_search.graders import Grader, whole_task
from flowodds_search.llm.guidance import guide_identity
from flowodds_search.loop.forecast import HELD_OUT_CAP_SHARE, LAST_RACE_CAP_SHARE, Tariff, kept_share
from flowodds_search.loop.released import recall
from flowodds_search.loop.result import Entrant, Measured, Point, SearchResult, Winner
from flowodds_search.loop.start import PlainCall, Start, StartLike
from flowodds_search.loop.tasks import identity_of, jobs_for
from flowodds_search.session import Job, Session

DUEL_TASKS = 24


class Loop:
    """A subclass searches in `run`, and can name its best at any moment.

    Args:
        start: the user's workflow, which the search has to beat.
        models: further LLMs at the executor's endpoint, to choose among.
    """

    method: ClassVar[str]
    # Otherwise the start meets the search's best in a last duel.
    races_the_start: ClassVar[bool] = False

    def __init__(
        self,
        session: Session,
        tasks: Sequence[Task],
        grader: Grader,
        scorer: Any,
        settings: Any,
        start: StartLike = None,
        models: Sequence[str] = (),
    ) -> None:
        if not tasks:
            raise InputError("a search needs at least one task")
        if isinstance(models, str):
            raise InputError("models must be a list of names, not a single one")
        self.session, self.tasks, self.grader = session, list(tasks), grader
        self.scorer, self.settings, self.start = scorer, settings, Start.of(start)
        self.models = [name for name in dict.fromkeys(models) if name != session.executor.name]
        self.curve: list[Point] = []
        self.notes: list[str] = []
        self._duelled: list[tuple[Winner, Measured]] = []

    def run(self) -> None:
        raise NotImplementedError

    def best(self) -> tuple[Winner, float] | None:
        raise NotImplementedError

    def read_winner(self, file: Path, manifest: dict[str, Any]) -> Winner:
        raise NotImplementedError

    def standings(self) -> list[Entrant]:
        """The candidates that were measured on the search's own tasks."""
        return []

    def longest_run(self) -> int:
        """The most calls of a winner, if that may be more than any one job of the search takes."""
        return 1

    def finish(self, tasks: Sequence[Task], result: SearchResult) -> None:
        """Add to the result, while the winner is measured on the held-out tasks."""

    def checkpoint(self, step: str, calls: int | None = None) -> None:
        """A loop with runs under way gives its own count of `calls`, which no timing changes."""
        if best := self._leader():
            winner, score = best
            calls = self.session.progress.calls if calls is None else calls
            self.curve.append(Point(calls, score, winner))
            self.session.report(f"{calls:>7,} calls  {step}: {winner.name} (estimate {score:.1%})")

    def train_then_race(self, train: Callable[[], None], race: Callable[[], None]) -> None:
        """Keep a little of the caps for a last race, so that measurements pick the winner even at a cap."""
        try:
            with self.session.keeping(LAST_RACE_CAP_SHARE):
                train()
        except CapReached:
            race()
            raise
        race()

    def conduct(self, held_out: Sequence[Task], embedder: Any = None) -> SearchResult:
        session = self.session
        self._refuse_what_cannot_run(held_out)
        settings, measured = dataclasses.asdict(self.settings), Measured(len(held_out))
        result = SearchResult(
            self.method, self.scorer is not None, self.grader.name, session.executor.name, settings, measured
        )
        result.caps, result.reply_tokens = session.budget.caps, session.executor.max_tokens
        result.guide = guide_identity(self.scorer, embedder)
        identity = identity_of(self.method, session, self.grader, [*self.tasks, *held_out])
        with session.searching(identity):
            is_plain = not (self.start or self.models)
            if is_plain and recall(result, session, self.grader, self.settings, held_out, self.read_winner):
                return result
            session.receipts.guidance.begin(result.guide)
            self._warn_of_small_caps(bool(held_out))
            self._search(held_out, result)
            if result.reason != "finished":
                session.receipts.leave_unfinished(identity, session.scope)
        result.spent, result.notes = session.spent, [*self.notes, *self._troubles(result.message)]
        return result

    def measure_into(self, measured: Measured, winner: Winner, tasks: Sequence[Task]) -> None:
        results = self.session.measure(jobs_for(winner, tasks, self.session), self.grader, final=True)
        for task, result in zip(tasks, results, strict=True):
            measured.add(len(measured.runs), task, result)

    def _search(self, held_out: Sequence[Task], result: SearchResult) -> None:
        session = self.session
        beside = (self.start.workflow.llm_calls[1] if self.start else 1) + 2 * self.grader.calls
        reserve = {"calls": self.longest_run(), "extra_calls": beside} if held_out else {}
        with _noting_stop(result), session.keeping(HELD_OUT_CAP_SHARE if held_out else 0, **reserve):
            if self.start is None or self.races_the_start:
                self.run()
            else:
                self.train_then_race(self.run, self._duel)
        self.checkpoint("best")
        result.curve, result.search_calls = self.curve, session.progress.calls
        duelled = [self._entrant(*duellist) for duellist in self._duelled]
        others = [entrant for entrant in self.standings() if entrant.name not in {e.name for e in duelled}]
        result.standings = sorted([*duelled, *others], key=lambda entrant: -entrant.score)
        if not self.curve:
            if result.reason == "finished":
                cause = session.caller.last_failure or "no run had an outcome"
                result.reason, result.message = "failure", f"nothing could be measured: {cause}"
            return
        result.winner = winner = self.curve[-1].winner
        if self._duelled and winner is self.start:
            result.others["runner-up"] = self._duelled[1][0]
        if result.reason in ("finished", "cap"):
            with _noting_stop(result):
                collect = self._start_held_out(winner, held_out, result)
                session.together([collect, lambda: self.finish(held_out, result)])

    def _start_held_out(
        self, winner: Winner, tasks: Sequence[Task], result: SearchResult
    ) -> Callable[[], None]:
        if not tasks:
            return lambda: None
        jobs = jobs_for(winner, tasks, self.session)
        result.baseline_name = self.start.name if self.start else "one plain call"
        if winner is self.start:
            result.baseline = result.held_out
            return self._start_pairs([(jobs, result.held_out)], final=True)
        plain = PlainCall.asking_for(self.grader.answer_format, self.session.executor.name)
        baseline = jobs_for(self.start, tasks, self.session) if self.start else [Job(plain, t) for t in tasks]
        result.baseline = Measured(len(tasks))
        return self._start_pairs([(jobs, result.held_out), (baseline, result.baseline)], final=True)

    def _start_pairs(self, sides: list[tuple[list[Job], Measured]], final: bool) -> Callable[[], None]:
        """The sides take turns, so that a cap leaves pairs. Gives a function that gathers their results."""
        places = range(len(sides[0][0]))
        turns = [(place, jobs[place], measured) for place in places for jobs, measured in sides]
        results = self.session.measure([job for _, job, _ in turns], self.grader, final=final)

        def collect() -> None:
            for (place, job, measured), result in zip(turns, results, strict=True):
                measured.add(place, job.task, result)

        return collect

    def _duel(self) -> None:
        if self.start is None or (best := self.best()) is None:
            return
        tasks = random.Random(self.settings.seed).sample(self.tasks, min(len(self.tasks), DUEL_TASKS))
        duellists: list[tuple[Winner, Measured]] = [(w, Measured(len(tasks))) for w in (self.start, best[0])]
        sides = [(jobs_for(w, tasks, self.session, "duel"), measured) for w, measured in duellists]
        try:
            self._start_pairs(sides, final=False)()
        finally:
            if sides[0][1].runs.keys() & sides[1][1].runs.keys():
                self._duelled = duellists

    def _entrant(self, winner: Winner, measured: Measured) -> Entrant:
        tasks = [task for task, _ in measured.runs.values()]
        keys = {job.program.workflow.key for job in jobs_for(winner, tasks, self.session)}
        key = keys.pop() if len(keys) == 1 else None
        return Entrant(winner.name, measured.mean or 0.0, len(measured.scores), measured.per_task, key)

    def _leader(self) -> tuple[Winner, float] | None:
        """The start keeps its place unless the search's best has beaten it on the same tasks."""
        if self._duelled:
            (start, own), (_, rival) = self._duelled
            shared = own.runs.keys() & rival.runs.keys()
            if sum(rival.runs[place][1].score - own.runs[place][1].score for place in shared) <= 1e-12:
                return start, own.mean or 0.0
        return self.best()

    def _refuse_what_cannot_run(self, held_out: Sequence[Task]) -> None:
        searched = {whole_task(task).text for task in self.tasks}
        for task in held_out:
            if whole_task(task).text in searched:
                raise InputError(f"held-out task {task.id!r} is also among the tasks to search on")
        if self.grader.runs_code or (self.start and self.start.runs_code):
            self.session.sandbox.require()
        if self.start:
            self.start.program([*self.tasks, *held_out], self.session.executor.name)
        judges = [self.grader.llm.name] if self.grader.llm else []
        for model in (*self.models, *judges, *(self.start.models if self.start else ())):
            self.session.budget.caps.require_price(model)

    def _warn_of_small_caps(self, has_held_out: bool) -> None:
        session = self.session
        executor, optimizer = ((llm.name, llm.max_tokens) for llm in (session.executor, session.optimizer))
        tariff = Tariff(session.budget.caps, executor, optimizer, self.grader, self.tasks)
        entrants = len(self.models) + bool(self.start)
        work = self.settings.first_proposal(len(self.tasks), self.scorer is not None, entrants)
        if warning := tariff.warning(work, kept_share(has_held_out, bool(self.start))):
            session.report(f"Warning: {warning}")

    def _troubles(self, message: str) -> Iterator[str]:
        session = self.session
        if session.receipts.guidance.warning:
            yield session.receipts.guidance.warning
        if cut_off := len(session.receipts.cut_off):
            yield f"{cut_off} replies were cut off at their token limit; see --reply-tokens"
        if session.unmeasured and self.curve:
            yield f"{session.unmeasured} runs had no outcome, and count neither way"
        if session.caller.last_failure and session.caller.last_failure not in message:
            yield f"the last failed request: {session.caller.last_failure}"


def require_at_least(settings: Any, **lowest: float) -> None:
    for name, bound in lowest.items():
        value = getattr(settings, name)
        if not (math.isfinite(value) and value >= bound):
            raise InputError(f"{name} must be {bound:g} or more, not {value}")


@contextlib.contextmanager
def _noting_stop(result: SearchResult) -> Iterator[None]:
    try:
        yield
    except SearchStopped as stop:
        if result.reason == "finished" or not isinstance(stop, CapReached):
            result.reason, result.message = stop.reason, str(stop)
