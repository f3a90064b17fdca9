"""The `val_evaluation_policy`: GEPA's hooks, and how the budget is shared between searching and racing."""

from __future__ import annotations

import math
import warnings
from collections import deque
from collections.abc import Callable, Hashable
from typing import Any

from flowodds import Task, Workflow
from flowodds.errors import InputError
from flowodds.racing import OutageError, Predictor, RaceResult
from flowodds.racing.arguments import require_amount
from flowodds.racing.outages import FIRST_PAUSE
from flowodds_search.integrations.gepa.books import Books
from flowodds_search.integrations.gepa.candidates import Candidate, Event, chain_of, require_range, text_of
from flowodds_search.integrations.gepa.field import Field
from flowodds_search.integrations.gepa.guard import GuardedAdapter
from flowodds_search.integrations.gepa.validation import Examples, Metric, Validation
from flowodds_search.integrations.hosts import import_host

# The examples that a candidate meets at a time: this share of the validation set, or at least this many.
STEP_SHARE, SMALLEST_STEP = 0.05, 2
# What each new candidate adds to the race's allowance, as a share of the validation set.
ALLOWANCE = 0.1
# The last of the budget goes to the race first: this share of it, or at most this many validation passes.
FINAL_SHARE, FINAL_PASSES = 0.3, 4
# GEPA hides a failing reflection LM, and would spend the whole budget on parents.
MOST_FRUITLESS_REFLECTIONS = 8
# So many scores, all the worst, point to the set-up. The tasks may only be hard, so the run goes on.
WORST_SCORES_TO_WARN = 20
_INCOMPLETE = "the policy needs all its hooks: pass **policy.options, or gepa_kwargs=policy.options in DSPy"


class RacingPolicy:
    """Validates each of GEPA's candidates only for as long as it might be the best.

    GEPA asks a policy for one batch a candidate, without saying which, and picks its result by plain means.
    So this one is also a callback, to see outputs, and a stopper, which is where it measures more between
    iterations. Pass `**policy.options`. The calls that it makes count toward `max_metric_calls`.

    Args:
        adapter: the one that you would give GEPA. For a `task_lm`, it is `DefaultAdapter(task_lm)`.
        trainset, valset: what GEPA is given. Examples that a loader gains later are not used.
        scorer: guides the race, and lets similar candidates share evidence.
        to_workflow: the workflow that a candidate stands for, for the scorer.
        task_text: the text of an example, for the scorer.
        model: the LLM that runs the candidates, for the scorer.
        score_range: the worst and the best score that the metric gives.
        is_outage: given an output, whether the adapter scored a failed service. An endpoint's error that
            the adapter raises or gives as the output, and a score of NaN, are known without it.
        backoff: the seconds to wait after two outages in a row. Each further one doubles it.

    Attributes:
        options: the arguments of `gepa.optimize`. Its acceptance criterion also lets in a child that ties
            on the minibatch, since a first look at it is cheap.
        cause: why the last run stopped early, or None.
    """

    def __init__(
        self,
        adapter: Any,
        trainset: Any,
        valset: Any = None,
        *,
        scorer: Predictor | None = None,
        to_workflow: Callable[[Candidate], Workflow] = chain_of,
        task_text: Callable[[Any], Task | str] = text_of,
        model: str | None = None,
        score_range: tuple[float, float] = (0.0, 1.0),
        is_outage: Callable[[Any], bool] | None = None,
        backoff: float = FIRST_PAUSE,
        seed: int = 0,
    ) -> None:
        loader = import_host("gepa.core.data_loader", "gepa").ensure_loader
        if not callable(getattr(adapter, "evaluate", None)):
            raise InputError("the policy needs a GEPA adapter; for a task LM, pass DefaultAdapter(task_lm)")
        training = loader(trainset)
        self._examples = Examples(
            training, training if valset is None or valset is trainset else loader(valset)
        )
        self._size = len(self._examples.validation)
        if not self._size:
            raise InputError("the validation set is empty")
        worst, best = require_range(score_range)
        self._metric = Metric(
            GuardedAdapter(adapter, worst), worst, best, is_outage, require_amount(backoff, "the backoff")
        )
        tasks = [task_text(item) if scorer else "unread" for item in self._examples.items]
        self._new_field = lambda: Field(tasks, self._size, scorer, model, seed)
        self._to_workflow = to_workflow if scorer else None
        self._step = max(SMALLEST_STEP, round(STEP_SHARE * self._size))
        self.options: dict[str, Any] = {
            "adapter": self._metric.adapter,
            "val_evaluation_policy": self,
            "acceptance_criterion": self,
            "callbacks": [self],
            "stop_callbacks": [self],
        }
        self._reset(None)

    def _reset(self, sizes: tuple[int, int] | None) -> None:
        self._sizes, self._field = sizes, self._new_field()
        self._validation: Validation | None = None
        self._outputs: dict[int, dict[Hashable, Any]] = {}
        self._sampled: deque[list[Hashable]] = deque()
        self._minibatches: deque[tuple[int, list[Hashable], Event]] = deque()
        self._left_off: int | None = None
        self._limit, self._allowance = math.inf, 0.0
        self._dearest_iteration, self._fruitless = 0, 0
        self._has_warned = False
        self.cause: str | None = None

    def result(self) -> RaceResult:
        """The race's estimates and intervals, from 0 to 1, in the order of GEPA's candidates."""
        return self._field.result()

    def get_seed_eval_batch(self, loader: Any) -> list[Hashable]:
        """One example only: GEPA runs it again on every resume. The race adds more."""
        if self._sizes is None:
            raise InputError(_INCOMPLETE)
        if self._sizes != (len(self._examples.training), self._size):
            raise InputError("give the policy the same trainset and valset as GEPA")
        return self._first(1)

    def get_eval_batch(
        self, loader: Any, state: Any, target_program_idx: int | None = None
    ) -> list[Hashable]:
        if self._validation is None:
            raise InputError(_INCOMPLETE)
        return self._first(self._step)

    def get_best_program(self, state: Any) -> int:
        return self._catch_up(state).publish()

    def get_valset_score(self, program_idx: int, state: Any) -> float:
        return float(state.get_program_average_val_subset(program_idx)[0])

    def should_accept(self, proposal: Any, state: Any) -> bool:
        """A new child that is no worse than its parent on the examples that both were answered on."""
        child, parent = proposal.candidate, state.program_candidates[proposal.parent_program_ids[0]]
        if child in state.program_candidates or any(
            parent[name] and not child[name].strip() for name in child
        ):
            return False
        before, after = (
            zip(one.scores, one.outputs, strict=True) for one in (proposal.eval_before, proposal.eval_after)
        )
        gains = [
            new[0] - old[0]
            for old, new in zip(before, after, strict=True)
            if not (self._metric.outage(*old) or self._metric.outage(*new))
        ]
        return bool(gains) and sum(gains) >= 0

    def __call__(self, state: Any) -> bool:
        """Race before each iteration, and say whether GEPA should stop."""
        state.increment_evals(0)  # GEPA answers with what is left of its budget.
        if self._left_off is not None:
            self._dearest_iteration = max(self._dearest_iteration, state.total_num_evals - self._left_off)
        validation = self._catch_up(state)
        validation.settle_doubts()
        is_over = self._race(validation, state)
        validation.wait_for_endpoint()
        validation.publish()
        self._left_off = state.total_num_evals
        if self._field.leader() is None:
            raise OutageError(f"no evaluation of the seed gave a score: {validation.failure}", self.result())
        self._warn_if_nothing_scores(state)
        if validation.is_down:
            self.cause = f"outages stopped GEPA early: {validation.failure}"
        if self.cause:
            warnings.warn(self.cause, RuntimeWarning, stacklevel=2)
        return is_over or self.cause is not None

    def on_optimization_start(self, event: Event) -> None:
        self._reset((event["trainset_size"], event["valset_size"]))

    def on_budget_updated(self, event: Event) -> None:
        if event["metric_calls_remaining"] is not None:
            self._limit = min(self._limit, event["metric_calls_used"] + event["metric_calls_remaining"])

    def on_iteration_start(self, event: Event) -> None:
        self._sampled.clear()

    def on_minibatch_sampled(self, event: Event) -> None:
        self._sampled.append(event["minibatch_ids"])

    def on_evaluation_end(self, event: Event) -> None:
        if event["candidate_idx"] is not None:
            self._minibatches.append((event["candidate_idx"], self._sampled.popleft(), event))

    def on_proposal_start(self, event: Event) -> None:
        self._fruitless += 1

    def on_proposal_end(self, event: Event) -> None:
        if any(text.strip() for text in event["new_instructions"].values()):
            self._fruitless = 0

    def on_valset_evaluated(self, event: Event) -> None:
        """GEPA swallows a callback's exceptions, so events are only noted here."""
        self._outputs[event["candidate_idx"]] = event["outputs_by_val_id"] or {}

    def _warn_if_nothing_scores(self, state: Any) -> None:
        scores = [score for each in state.prog_candidate_val_subscores for score in each.values()]
        if not self._has_warned and len(scores) >= WORST_SCORES_TO_WARN and max(scores) <= self._metric.worst:
            self._has_warned = True
            warnings.warn(
                f"all {len(scores)} validation scores so far are {self._metric.worst:g}; "
                "check the metric, and whether replies are empty or requests rejected",
                RuntimeWarning,
                stacklevel=3,
            )

    def _first(self, count: int) -> list[Hashable]:
        return [self._examples.ids[task] for task in self._field.first(count)]

    def _catch_up(self, state: Any) -> Validation:
        """Take in what GEPA has measured since the last look. It spends nothing."""
        if self._validation is None:
            self._validation = Validation(
                Books(state), self._field, self._examples, self._metric, self._to_workflow
            )
            if state.i >= 0:
                self._outputs.clear()
                for _ in state.program_candidates:
                    self._validation.enter(None)
        while len(self._field) in self._outputs:
            self._validation.enter(self._outputs.pop(len(self._field)))
            self._allowance += ALLOWANCE * self._size
        while self._minibatches:
            self._validation.note_minibatch(*self._minibatches.popleft())
        return self._validation

    def _race(self, validation: Validation, state: Any) -> bool:
        """Spend what is due. True if the budget has no room for another iteration."""
        while self._field.leader() is None and validation.race(1, 1):
            pass
        left = self._limit - state.total_num_evals
        if self._fruitless >= MOST_FRUITLESS_REFLECTIONS:
            self.cause = (
                f"GEPA stopped early: {self._fruitless} reflections in a row gave no text; see its log"
            )
        reserve = min(FINAL_SHARE * self._limit, FINAL_PASSES * self._size)
        if self.cause or left <= max(reserve, self._dearest_iteration):
            validation.race(min(left, max(reserve, self._dearest_iteration)), self._step)
        elif self._allowance >= self._step and len(self._field) > 1:
            self._allowance -= validation.race(
                min(left, self._allowance // self._step * self._step), self._step
            )
        return bool(self._limit - state.total_num_evals < self._dearest_iteration)
