"""A GEPA proposer that drafts several candidates and passes on the most promising."""

from __future__ import annotations

import math
import warnings
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from flowodds import Race, Task, Workflow, check
from flowodds.errors import InputError, LimitError
from flowodds_search.integrations.gepa.candidates import (
    Candidate,
    Draft,
    Event,
    Feedback,
    chain_of,
    require_range,
    text_of,
)
from flowodds_search.integrations.hosts import Entrants, import_host, require_count, require_workflow


class ScreeningProposer:
    """Give the same object to `gepa.optimize` as `custom_candidate_proposer` and in `callbacks`.

    As a callback it sees every score that GEPA pays for. They go into a race that spends nothing itself,
    and that learns how far to trust the scorer and which drafts resemble the candidates that did well.

    In replay this screen gained nothing over GEPA alone; `RacingPolicy` is what saves calls. Drafts must
    differ, so sample the reflection LLM at a temperature above 0 and without a cache. If the adapter has
    `propose_new_texts`, pass that as `draft` and set the attribute to the proposer.

    Args:
        draft: any GEPA proposer, such as `reflect_with(lm)`. It is called `drafts` times a step.
        trainset, valset: the lists that GEPA is given.
        to_workflow: the workflow that a candidate stands for.
        task_text: the text of an example, as the workflow sees it.
        score_range: the worst and the best score that the metric gives.
        is_outage: given an example's output, whether its score reflects a failed service. Adapters report
            those as 0, and nothing should be learned from them.

    Attributes:
        drafted: calls of `draft` so far. GEPA's `max_metric_calls` does not count them.
        race: the candidates seen, and their estimates.
    """

    def __init__(
        self,
        draft: Draft,
        trainset: Sequence[Any],
        valset: Sequence[Any] | None = None,
        *,
        scorer: Any,
        drafts: int = 2,
        to_workflow: Callable[[Candidate], Workflow] = chain_of,
        task_text: Callable[[Any], Task | str] = text_of,
        model: str | None = None,
        score_range: tuple[float, float] = (0.0, 1.0),
        is_outage: Callable[[Any], bool] | None = None,
    ) -> None:
        import_host("gepa", "gepa")
        if scorer is None:
            raise InputError("drafts are screened before any is measured, so pass scorer=Scorer.load()")
        if not all(isinstance(examples, list | tuple) for examples in (trainset, valset or [])):
            raise InputError("trainset and valset must be lists; data loaders are not supported")
        self._draft, self._drafts = draft, require_count(drafts, "drafts")
        self._to_workflow, self._score_range, self._is_outage = (
            to_workflow,
            require_range(score_range),
            is_outage,
        )
        self._valset = list(valset or trainset)
        # Events hold the caller's own example objects, which need not be hashable.
        self._examples = list({id(example): example for example in (*trainset, *self._valset)}.values())
        self._task_indexes = {id(example): index for index, example in enumerate(self._examples)}
        tasks = [task_text(example) for example in self._examples]
        self.race = Race([], tasks, budget=0, scorer=scorer, model=model)
        self.drafted = 0
        self._entrants = Entrants(self.race)
        self._recorded: set[tuple[int, int]] = set()
        self._validated: set[int] = set()
        self._pool: Sequence[Candidate] = ()
        self._proposed: deque[Candidate] = deque()
        self._running: deque[tuple[Candidate | None, Sequence[Any]]] = deque()
        self._warned: set[str] = set()

    def __call__(
        self, candidate: Candidate, reflective_dataset: Feedback, components_to_update: list[str]
    ) -> Candidate:
        """The new texts of the best draft. None at all, so that GEPA pays nothing, if no draft is usable."""
        if not self._pool:
            self._warn("the proposer sees no scores and cannot learn: also pass it to GEPA in callbacks")
        drafts, workflows = [], []
        for texts in self._write_drafts(candidate, reflective_dataset, components_to_update):
            if (child := {**candidate, **texts}) == candidate:
                continue
            try:
                workflow = self._workflow(child)
            except LimitError:
                continue
            if not any(finding.severity == "error" for finding in check(workflow)):
                drafts.append(texts)
                workflows.append(workflow)
        if not drafts:
            return {}
        indexes = self._entrants.enter(workflows)
        estimates = self.race.result().estimates
        # A draft that GEPA has already tried is worth a second minibatch only if there is nothing new.
        promise = [(not estimates[index].measurements, estimates[index].mean) for index in indexes]
        return drafts[promise.index(max(promise))]

    def on_iteration_start(self, event: Event) -> None:
        state = event["state"]
        self._pool = state.program_candidates
        self._proposed.clear()
        self._running.clear()
        # A run resumed from its folder brings candidates that raised no event.
        for number, scores in enumerate(state.prog_candidate_val_subscores):
            self._learn_validation(number, self._pool[number], scores, {})

    def on_proposal_end(self, event: Event) -> None:
        self._proposed.append(event["new_instructions"])

    def on_evaluation_start(self, event: Event) -> None:
        """Events do not carry the candidate, but children are evaluated in the order they were proposed."""
        candidate = None
        if event["candidate_idx"] is not None:
            candidate = self._pool[event["candidate_idx"]]
        elif self._proposed:
            candidate = {**self._pool[event["parent_ids"][0]], **self._proposed.popleft()}
        self._running.append((candidate, event["inputs"]))

    def on_evaluation_end(self, event: Event) -> None:
        candidate, examples = self._running.popleft()
        if candidate is not None:
            outputs = dict(enumerate(event["outputs"] or ()))
            self._learn(candidate, examples, dict(enumerate(event["scores"])), outputs)

    def on_valset_evaluated(self, event: Event) -> None:
        outputs = event["outputs_by_val_id"] or {}
        self._learn_validation(event["candidate_idx"], event["candidate"], event["scores_by_val_id"], outputs)

    def _write_drafts(self, candidate: Candidate, feedback: Feedback, names: list[str]) -> list[Candidate]:
        drafts: list[Candidate] = []
        for _ in range(self._drafts):
            self.drafted += 1
            try:
                drafts.append(self._draft(dict(candidate), feedback, list(names)))
            except Exception as error:
                if not drafts:
                    raise
                self._warn(f"drafting failed ({type(error).__name__}); choosing among the drafts so far")
                break
        return drafts

    def _workflow(self, candidate: Candidate) -> Workflow:
        return require_workflow(self._to_workflow(candidate), "to_workflow")

    def _learn_validation(
        self, number: int, candidate: Candidate, scores: Mapping[int, float], outputs: Mapping[int, Any]
    ) -> None:
        if number not in self._validated:
            self._validated.add(number)
            self._learn(candidate, self._valset, scores, outputs)

    def _learn(
        self,
        candidate: Candidate,
        examples: Sequence[Any],
        scores: Mapping[int, float],
        outputs: Mapping[int, Any],
    ) -> None:
        """`scores` and `outputs` are by position in `examples`."""
        [index] = self._entrants.enter([self._workflow(candidate)])
        worst, best = self._score_range
        for place, score in scores.items():
            task = self._task_indexes.get(id(examples[place])) if place < len(examples) else None
            if task is None:
                self._warn("GEPA evaluated an unknown example: give the proposer the very same lists")
            elif math.isnan(score) or (
                self._is_outage and place in outputs and self._is_outage(outputs[place])
            ):
                continue
            elif not worst <= score <= best:
                self._warn(f"scores outside score_range={self._score_range} are not learned from")
            # LLM replies are usually cached, so a second score for a pair is no new evidence.
            elif (index, task) not in self._recorded:
                self._recorded.add((index, task))
                self.race.record(index, task, (score - worst) / (best - worst))

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warnings.warn(message, RuntimeWarning, stacklevel=3)
