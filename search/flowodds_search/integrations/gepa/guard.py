"""An adapter on which a failure of the endpoint marks the examples that it hit, and ends nothing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from flowodds_search.integrations.gepa.candidates import Candidate
from flowodds_search.integrations.hosts import endpoint_failure, import_host, is_own_fault
from flowodds_search.llm.failures import AttemptFailed


@dataclass(frozen=True)
class Unanswered:
    """The output of an example on which the endpoint failed. `remedy` is that of `AttemptFailed`."""

    message: str
    remedy: str = "retry"
    is_outage: bool = True

    @classmethod
    def of(cls, failure: AttemptFailed) -> Unanswered:
        remedy = "skip" if failure.maybe_only_this else failure.remedy
        return cls(failure.message, remedy, not is_own_fault(failure))


class GuardedAdapter:
    """GEPA needs a number for each example, so an unanswered one has `filler`, which the policy ignores."""

    def __init__(self, adapter: Any, filler: float) -> None:
        self._adapter, self._filler = adapter, filler
        self._batch = import_host("gepa", "gepa").EvaluationBatch
        self.propose_new_texts = getattr(adapter, "propose_new_texts", None)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._adapter, name)

    def evaluate(self, batch: Sequence[Any], candidate: Candidate, capture_traces: bool = False) -> Any:
        try:
            return self._adapter.evaluate(batch, candidate, capture_traces=capture_traces)
        except Exception as error:
            if (failure := endpoint_failure(error)) is None:
                raise
        output, count = Unanswered.of(failure), len(batch)
        if output.remedy != "skip" or count == 1:
            return self._batch([output] * count, [self._filler] * count, [], [{}] * count)
        # The exception does not say which example was refused.
        parts = [self.evaluate([example], candidate, capture_traces) for example in batch]
        traces = [(part.trajectories or [None])[0] for part in parts]
        return self._batch(
            [part.outputs[0] for part in parts],
            [part.scores[0] for part in parts],
            traces if any(trace is not None for trace in traces) else [],
            [(part.objective_scores or [{}])[0] for part in parts],
            num_metric_calls=2 * count,
        )

    def batch_evaluate(self, items: list[tuple[Candidate, list[Any]]]) -> list[Any]:
        if hasattr(self._adapter, "batch_evaluate"):
            try:
                return list(self._adapter.batch_evaluate(items))
            except Exception as error:
                if endpoint_failure(error) is None:
                    raise
        return [self.evaluate(batch, candidate, capture_traces=True) for candidate, batch in items]

    def make_reflective_dataset(self, candidate: Candidate, eval_batch: Any, names: list[str]) -> Any:
        """Reflection is shown the answered examples only."""
        kept = [
            place for place, output in enumerate(eval_batch.outputs) if not isinstance(output, Unanswered)
        ]
        if len(kept) < len(eval_batch.outputs):
            columns = (
                eval_batch.outputs,
                eval_batch.scores,
                eval_batch.trajectories,
                eval_batch.objective_scores,
            )
            eval_batch = self._batch(*([column[place] for place in kept] for column in columns))
        return self._adapter.make_reflective_dataset(candidate, eval_batch, names)
