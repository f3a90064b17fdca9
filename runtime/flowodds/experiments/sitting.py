"""One sitting in an output folder: its journal, the answers kept there, and how it ended."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import math
import threading
import warnings
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from flowodds.errors import InputError
from flowodds.experiments.evaluator import Evaluator, Measured, Stop
from flowodds.experiments.inputs import Candidate
from flowodds.experiments.journals import open_journal, pair_keys
from flowodds.experiments.redaction import without_keys
from flowodds.outcome import Outcome
from flowodds.racing import Predictor, Race
from flowodds.racing.reading import read
from flowodds.storage.journal import Entry
from flowodds.storage.log import Record
from flowodds.storage.results import Evaluated
from flowodds.task import Task
from flowodds.workflow import Workflow

Known = tuple[int, int, Outcome]
_LONGEST_ANSWER = 4000


@dataclass(frozen=True)
class Experiment:
    """What a race and a comparison have in common.

    Attributes:
        known: earlier outcomes, each with the index of its candidate and of its task. In a comparison,
            a score of NaN is an outage.
        budget: the most evaluations, over all sittings.
    """

    candidates: Sequence[Candidate]
    tasks: Sequence[Task]
    evaluator: Evaluator
    known: Sequence[Known] = ()
    budget: float = math.inf
    scorer: Predictor | None = None
    seed: int = 0
    workers: int = 1

    @property
    def workflows(self) -> list[Workflow]:
        return [candidate.workflow for candidate in self.candidates]

    @property
    def known_scores(self) -> int:
        return sum(not math.isnan(outcome.score) for _, _, outcome in self.known)


class Sitting:
    """Use it in a `with` block. `progress` is told how many evaluations are done, and of about how many.

    Attributes:
        stop: what ended it before the race's own end, if anything did.
    """

    def __init__(
        self,
        experiment: Experiment,
        folder: Path,
        say: Callable[[str], None],
        progress: Callable[[int, float], None],
    ) -> None:
        self.experiment, self.folder = experiment, folder
        self.stop: Stop | None = None
        self._evaluator, self._progress = experiment.evaluator, progress
        self.journal = open_journal(folder, self._evaluator, say)
        self._candidate_keys, self._task_keys = pair_keys(experiment.workflows, experiment.tasks)
        items, keys = [*experiment.workflows, *experiment.tasks], self._candidate_keys + self._task_keys
        self._key_of = dict(zip(map(id, items), keys, strict=True))
        self._answers = [record for record in self.journal.log.records if record.get("type") == "answer"]
        self._samples: defaultdict[tuple[str, str], set[int]] = defaultdict(set)
        for entry, answer in self._with_answers():
            if entry.score is not None and answer:
                self._samples[entry.candidate, entry.task].add(answer["sample"])
        self._lock = threading.Lock()
        self._done, self._planned = 0, 0.0

    def __enter__(self) -> Self:
        try:
            self._evaluator.open(self.folder)
        except BaseException:
            self.journal.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self._evaluator.close()
        finally:
            self.journal.close()

    def drive(self, race: Race, run: str) -> None:
        """Run a race that was given no budget, and whose name in the journal is `run`.

        A race paces itself to a number of evaluations. How many the caps buy shows only as it goes on.
        """
        self._done = paid = len(self.journal.entries(run))
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "outages stopped")  # The result says so.
                self._run_in_stages(race, paid)
        except Stop as stop:
            self.stop = stop
        except KeyboardInterrupt:
            self.stop = Stop("interrupted", "interrupted")
        race.catch_up()

    def evaluations(self, run: str, *, others: bool) -> list[Evaluated]:
        """The known outcomes, and then a run's. With `others`, those of other runs count as known."""
        tasks = self.experiment.tasks
        found = [
            Evaluated(candidate, tasks[task].id, tasks[task].text, *read(outcome)[:3], known=True)
            for candidate, task, outcome in self.experiment.known
        ]
        candidates = {key: index for index, key in enumerate(self._candidate_keys)}
        by_key = dict(zip(self._task_keys, tasks, strict=True))
        for entry, answer in self._with_answers():
            task, is_own = by_key.get(entry.task), entry.run == run
            if task and entry.candidate in candidates and (is_own or others):
                error = answer.get("error") or self._lateness(entry)
                outcome = entry.score, entry.expense, entry.seconds, answer.get("answer"), error
                found.append(Evaluated(candidates[entry.candidate], task.id, task.text, *outcome, not is_own))
        return found

    def _lateness(self, entry: Entry) -> str | None:
        """A function that overran was left behind, and so gave neither an error nor its seconds."""
        limit = self._evaluator.timeout
        is_late = entry.score == 0 and limit is not None and entry.seconds is None
        return f"no result within the --timeout of {limit:g} s" if is_late else None

    def _run_in_stages(self, race: Race, paid: int) -> None:
        budget, granted = self.experiment.budget, 0.0
        while True:
            self._planned = max(min(max(race.spent, paid) + self._evaluator.affordable(), budget), paid)
            if self._planned <= granted:
                break
            race.extend(self._planned - granted)
            granted = self._planned
            if race.run(self._evaluate, workers=self.experiment.workers).reason != "budget":
                return
        self.stop = Stop("cap", "the caps allow no more") if granted < budget else Stop("budget", "")

    def _with_answers(self) -> Iterator[tuple[Entry, Record]]:
        """An answer is written first, so a kill or a time-out can leave one that has no entry."""
        answers = defaultdict(list)
        for record in self._answers:
            answers[record["candidate"], record["task"], record["score"]].append(record)
        for entry in self.journal.entries():
            waiting = answers[entry.candidate, entry.task, entry.score]
            yield entry, waiting.pop(0) if waiting else {}

    def _evaluate(self, workflow: Workflow, task: Task) -> Outcome | Awaitable[Outcome]:
        pair = self._key_of[id(workflow)], self._key_of[id(task)]
        with self._lock:
            # A reply that was paid for and never counted is found again under the lowest free number.
            sample = next(number for number in itertools.count() if number not in self._samples[pair])
            self._samples[pair].add(sample)
        try:
            # Equal candidates, or equal tasks, differ in the ends of their keys and share no reply.
            copies = "".join(key.partition("-")[2] + "/" for key in pair)
            value = self._evaluator.evaluate(workflow, task, f"{copies}{sample}")
        except Exception as error:
            self._keep(pair, sample, error)
            raise
        if inspect.isawaitable(value):
            return self._awaited(pair, sample, value)
        return self._keep(pair, sample, value)

    async def _awaited(self, pair: tuple[str, str], sample: int, value: Awaitable[Measured]) -> Outcome:
        try:
            measured = await value
        except Exception as error:
            self._keep(pair, sample, error)
            raise
        return self._keep(pair, sample, measured)

    def _keep(self, pair: tuple[str, str], sample: int, value: Any) -> Outcome:
        if isinstance(value, Exception):
            value = Measured(read(value).score, error=f"{type(value).__name__}: {value}")
        outcome = Outcome(value.score, value.cost, value.seconds)
        score = read(outcome).score
        texts = {"answer": value.answer, "error": value.error}
        kept = {
            name: without_keys(text)[:_LONGEST_ANSWER] for name, text in texts.items() if text is not None
        }
        if kept:
            record = {
                "type": "answer",
                "candidate": pair[0],
                "task": pair[1],
                "sample": sample,
                "score": score,
            }
            self._answers.append(record | kept)
            # The score is paid for. The race reports a full disk when it stores that.
            with contextlib.suppress(OSError, InputError):
                self.journal.log.append(record | kept)
        with self._lock:
            if score is None:
                self._samples[pair].discard(sample)
            self._done += 1
            self._progress(self._done, self._planned)
        return outcome
