"""One GEPA run's validation: takes in what GEPA measured, measures more, and keeps outages out of both."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from flowodds import Workflow
from flowodds.errors import InputError, LimitError
from flowodds.racing.outages import STRIKES_TO_STOP, Streak, backoff_seconds
from flowodds_search.integrations.gepa.books import Books
from flowodds_search.integrations.gepa.candidates import Candidate
from flowodds_search.integrations.gepa.field import Field
from flowodds_search.integrations.gepa.guard import Unanswered
from flowodds_search.integrations.hosts import endpoint_failure, require_workflow

# Stands for an output that GEPA did not pass on, as it does not the seed's.
UNSEEN = object()


class Examples:
    """The race's tasks: the validation examples, and after them the training examples if those are others."""

    def __init__(self, trainset: Any, valset: Any) -> None:
        self.ids: list[Hashable] = list(valset.all_ids())
        self.items: list[Any] = list(valset.fetch(self.ids))
        self.validation = self.training = {example: task for task, example in enumerate(self.ids)}
        if trainset is not valset:
            others = list(trainset.all_ids())
            self.training = {example: task for task, example in enumerate(others, len(self.ids))}
            self.ids += others
            self.items += trainset.fetch(others)


@dataclass(frozen=True)
class Metric:
    """How to run candidates, and how to read what comes back."""

    adapter: Any
    worst: float
    best: float
    is_outage: Callable[[Any], bool] | None
    backoff: float

    def outage(self, score: float, output: Any) -> Unanswered | None:
        """Why the score may be no outcome, or None if it is one."""
        if isinstance(output, BaseException) and (failure := endpoint_failure(output)):
            output = Unanswered.of(failure)
        if isinstance(output, Unanswered):
            return output if output.is_outage else None
        if math.isnan(score):
            return Unanswered("the score is NaN")
        if output is UNSEEN:
            return Unanswered("the output is unknown") if score <= self.worst else None
        return Unanswered("is_outage said so") if self.is_outage and self.is_outage(output) else None

    def scaled(self, score: float) -> float:
        if not self.worst <= score <= self.best:
            raise InputError(
                f"the metric gave {score}, outside score_range={(self.worst, self.best)}; "
                "pass the worst and the best score that it can give"
            )
        return (score - self.worst) / (self.best - self.worst)


class Validation:
    """Without `to_workflow`, nothing is predicted. `failure` is the latest outage's message."""

    def __init__(
        self,
        books: Books,
        field: Field,
        examples: Examples,
        metric: Metric,
        to_workflow: Callable[[Candidate], Workflow] | None,
    ) -> None:
        self.books, self.field, self._state = books, field, books.state
        self._examples, self._metric, self._to_workflow = examples, metric, to_workflow
        self._doubts: dict[int, list[int]] = {}
        self._streak: Streak[int] = Streak()
        self._bad_tasks: set[int] = set()
        self.is_down, self.failure = False, ""

    def enter(self, outputs: dict[Hashable, Any] | None) -> None:
        """GEPA's next candidate, with the scores that it has. `outputs` is None for one from `run_dir`."""
        index = len(self.field)
        entrant = self._entrant(self._state.program_candidates[index])
        self.field.enter(entrant, predict=isinstance(entrant, Workflow))
        for example, score in list(self._state.prog_candidate_val_subscores[index].items()):
            if (task := self._examples.validation.get(example)) is None:
                raise InputError(f"GEPA's state has a score for example {example!r}, which is not in valset")
            if outputs is not None and self._doubt(index, task, score, outputs.get(example, UNSEEN)):
                self.books.retract(index, example)
            else:
                self.field.record(index, task, self._metric.scaled(score))
        for (candidate, example), score in self.books.minibatch_scores.items():
            if candidate == index and example in self._examples.training:
                self.field.record(index, self._examples.training[example], self._metric.scaled(score))

    def note_minibatch(self, parent: int, ids: Sequence[Hashable], batch: Any) -> None:
        """A parent's scores are evidence too, except on examples that it was written to solve."""
        shaped_by = self.books.shaped_by(parent)
        for place, example in enumerate(ids):
            task = self._examples.training.get(example)
            score, output = batch["scores"][place], batch["outputs"][place]
            if task is not None and not self._doubt(parent, task, score, output) and example not in shaped_by:
                self._keep(
                    parent, task, score, output, (batch["objective_scores"] or [None] * len(ids))[place]
                )

    def settle_doubts(self) -> None:
        """Run again what may have been an outage. Only so can a crash be told from one, and cost its 0."""
        while self._doubts and not self.is_down:
            self.measure(*self._doubts.popitem())

    def race(self, calls: float, step: int) -> int:
        """Measure the most hopeful, `step` examples at a time, and return how many of the calls it took."""
        before = self._state.total_num_evals
        while (left := calls - (self._state.total_num_evals - before)) >= 1 and not self.is_down:
            if (candidate := self.field.most_hopeful()) is None:
                break
            size = 1 if self._streak.strikes else int(min(step, left))
            self.measure(candidate, self.field.unmet(candidate)[:size])
        return int(self._state.total_num_evals - before)

    def wait_for_endpoint(self) -> None:
        """After an outage, try single examples until one is answered, so that GEPA wastes no iterations."""
        leader = self.field.leader()
        for _ in range(STRIKES_TO_STOP):
            if leader is None or self.is_down or not self._streak.strikes:
                return
            self.measure(leader, [self.field.probe(leader, self._bad_tasks)])

    def measure(self, candidate: int, tasks: list[int]) -> None:
        if (strikes := self._streak.strikes) > 1:
            time.sleep(backoff_seconds(self._metric.backoff, strikes - 1))
        items = [self._examples.items[task] for task in tasks]
        batch = self._metric.adapter.evaluate(items, self._state.program_candidates[candidate], False)
        self._state.increment_evals(batch.num_metric_calls or len(tasks))
        objectives = batch.objective_scores or [None] * len(tasks)
        for task, score, output, others in zip(tasks, batch.scores, batch.outputs, objectives, strict=True):
            if outage := self._metric.outage(score, output):
                # One exception can fail a whole batch, so a batch is one strike.
                self._failed(candidate, task, outage, is_news=self._streak.strikes <= strikes)
                continue
            self._answered(task)
            if task < len(self._examples.validation) or self._examples.ids[task] not in self.books.shaped_by(
                candidate
            ):
                self._keep(candidate, task, score, output, others)

    def publish(self) -> int:
        """Give GEPA aggregate scores by which the race's leader is first, and return the leader.

        The leader's is its measured mean on the validation examples that it met. Another's is the race's
        estimate, or its measured mean if it met them all, and is held below the leader's.
        """
        metric, leader = self._metric, self.field.leader()
        if leader is None:
            return 0
        standings = []
        for estimate, scores in zip(
            self.field.result().estimates, self._state.prog_candidate_val_subscores, strict=False
        ):
            if scores and (estimate.index == leader or len(scores) == len(self._examples.validation)):
                standings.append(sum(scores.values()) / len(scores))
            else:
                standings.append(metric.worst + estimate.mean * (metric.best - metric.worst))
        ceiling = math.nextafter(standings[leader], -math.inf)
        self.books.publish(
            [one if index == leader else min(one, ceiling) for index, one in enumerate(standings)]
        )
        return leader

    def _entrant(self, candidate: Candidate) -> Workflow | Candidate:
        try:
            return (
                require_workflow(self._to_workflow(candidate), "to_workflow")
                if self._to_workflow
                else candidate
            )
        except LimitError:
            return candidate

    def _doubt(self, candidate: int, task: int, score: float, output: Any) -> bool:
        outage = self._metric.outage(score, output)
        if outage is None:
            self._answered(task)
        elif outage.remedy == "retry":
            self._doubts.setdefault(candidate, []).append(task)
        else:
            self._failed(candidate, task, outage, is_news=False)
        return outage is not None

    def _answered(self, task: int) -> None:
        """The endpoint is up, so the examples that just failed may be at fault themselves."""
        self._bad_tasks.update(failed for _, failed in self._streak.pairs)
        self._bad_tasks.discard(task)
        self._streak, self.is_down = Streak(), False

    def _failed(self, candidate: int, task: int, outage: Unanswered, *, is_news: bool) -> None:
        is_refusal = outage.remedy == "skip"
        self.field.failed(candidate, task, for_good=is_refusal)
        is_strike = is_news and task not in self._bad_tasks
        self._streak.add(candidate, task, "refused" if is_refusal else "plain" if is_strike else "echo")
        self.is_down |= outage.remedy == "stop" or self._streak.service_down
        self.failure = outage.message

    def _keep(self, candidate: int, task: int, score: float, output: Any, objectives: Any) -> None:
        if not self.field.record(candidate, task, self._metric.scaled(score)):
            return
        if task < len(self._examples.validation):
            self.books.add(candidate, self._examples.ids[task], score, output, objectives)
        else:
            self.books.minibatch_scores[candidate, self._examples.ids[task]] = score
