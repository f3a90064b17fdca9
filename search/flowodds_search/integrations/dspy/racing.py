"""The racing policy, set up for a DSPy program."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from flowodds.racing import Predictor
from flowodds.racing.outages import FIRST_PAUSE
from flowodds_search.integrations.dspy.program import Outline
from flowodds_search.integrations.dspy.proposer import example_text
from flowodds_search.integrations.gepa import Candidate, RacingPolicy
from flowodds_search.integrations.gepa.guard import Unanswered
from flowodds_search.integrations.hosts import endpoint_failure, import_host
from flowodds_search.llm.failures import judge


def racing_policy(
    program: Any,
    metric: Callable[..., Any],
    trainset: Sequence[Any],
    valset: Sequence[Any] | None = None,
    *,
    scorer: Predictor | None = None,
    model: str | None = None,
    score_range: tuple[float, float] = (0.0, 1.0),
    num_threads: int | None = None,
    backoff: float = FIRST_PAUSE,
    seed: int = 0,
) -> RacingPolicy:
    """Pass it as `dspy.GEPA(metric, gepa_kwargs=policy.options, ...)`.

    Args:
        score_range: the metric's worst and best score. The worst must be the optimizer's `failure_score`.
        num_threads: as for `dspy.GEPA`.

    The other arguments are those of `RacingPolicy`.
    """
    outline = functools.cache(lambda: Outline(program, model))
    policy = RacingPolicy(
        _Evaluator(program, metric, score_range[0], num_threads),
        trainset,
        valset or None,
        scorer=scorer,
        to_workflow=lambda candidate: outline().workflow(candidate),
        task_text=example_text,
        score_range=score_range,
        # DSPy gives no output where the program raised. The policy runs those again, to learn why.
        is_outage=lambda output: output is None,
        backoff=backoff,
        seed=seed,
    )
    del policy.options["adapter"]  # DSPy passes its own.
    return policy


class _Evaluator:
    """DSPy's own evaluation, which scores every exception as a failure, with outages told apart."""

    def __init__(self, program: Any, metric: Callable[..., Any], worst: float, threads: int | None) -> None:
        self._dspy = dspy = import_host("dspy", "dspy")
        adapter = import_host("dspy.teleprompt.gepa.gepa_utils", "dspy").DspyAdapter
        self._failures: dict[int, Unanswered] = {}

        class Watched(dspy.Module):  # type: ignore[name-defined]
            def __init__(self, inner: Any) -> None:
                super().__init__()
                self.inner = inner

            def forward(self, **inputs: Any) -> Any:
                try:
                    return self.inner(**inputs)
                except Exception as error:
                    return unanswered(error)

        class WatchingAdapter(adapter):  # type: ignore[misc,valid-type]
            def build_program(self, candidate: Candidate) -> Any:
                return Watched(super().build_program(candidate))

        def unanswered(error: Exception) -> Unanswered:
            """Raises the error again unless it is the endpoint's."""
            failure = endpoint_failure(error)
            if failure is None and isinstance(error, dspy.LMError):
                failure = judge(error.status, str(error))
            if failure is None:
                raise error
            return Unanswered.of(failure)

        @functools.wraps(metric)
        def watched_metric(example: Any, prediction: Any, *arguments: Any, **keywords: Any) -> Any:
            if not isinstance(prediction, Unanswered):
                try:
                    return metric(example, prediction, *arguments, **keywords)
                except Exception as error:  # A metric may call an LLM too.
                    prediction = unanswered(error)
            self._failures[id(example)] = prediction
            return worst

        self._adapter = WatchingAdapter(program, watched_metric, {}, failure_score=worst, num_threads=threads)

    def evaluate(self, batch: Sequence[Any], candidate: Candidate, capture_traces: bool = False) -> Any:
        self._failures.clear()
        evaluated = self._adapter.evaluate(batch, candidate)
        evaluated.outputs = [
            self._failures.get(id(example), self._dspy.Prediction() if output is None else output)
            for example, output in zip(batch, evaluated.outputs, strict=True)
        ]
        return evaluated
