"""Everything that reads or amends GEPA's state, which has no interface for validating a candidate twice."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any


class Books:
    """One run's `GEPAState`. What is written here is saved in `run_dir` with the rest of it.

    Attributes:
        minibatch_scores: by (candidate, training id), the parents' scores that count as evidence.
    """

    def __init__(self, state: Any) -> None:
        self.state = state
        self.minibatch_scores: dict[tuple[int, Hashable], float] = vars(state).setdefault(
            "flowodds_minibatch_scores", {}
        )
        self._standings: list[float] = []
        standings = self._standings

        # GEPA's and DSPy's results, parent selection and merging all go by this method, and none asks the
        # policy. Only the state's attributes are saved, so its class leaves no trace in `run_dir`.
        class RacedState(type(state)):  # type: ignore[misc]
            def get_program_average_val_subset(self, program_idx: int) -> tuple[float, int]:
                mean, count = super().get_program_average_val_subset(program_idx)
                return (standings[program_idx] if program_idx < len(standings) else mean), count

        state.__class__ = RacedState

    def publish(self, standings: Sequence[float]) -> None:
        """Make these the candidates' aggregate scores."""
        self._standings[:] = standings

    def add(
        self,
        candidate: int,
        example: Hashable,
        score: float,
        output: Any,
        objectives: Mapping[str, float] | None,
    ) -> None:
        state = self.state
        scores = state.prog_candidate_val_subscores[candidate]
        scores[example] = score
        self._enter_front(candidate, example, score, output)
        means = state.prog_candidate_objective_scores[candidate]
        for name, value in (objectives or {}).items():
            mean = means.get(name, value)
            means[name] = mean + (value - mean) / len(scores)
            if state.frontier_type == "cartesian":
                state._update_pareto_front_for_cartesian(example, name, value, candidate)
        if objectives:
            # A mean can fall, so the front is drawn anew.
            state.objective_pareto_front, state.program_at_pareto_front_objectives = {}, {}
            for other, theirs in enumerate(state.prog_candidate_objective_scores):
                state._update_objective_pareto_front(theirs, other)

    def retract(self, candidate: int, example: Hashable) -> None:
        """Take back a score that GEPA noted for an outage."""
        state = self.state
        del state.prog_candidate_val_subscores[candidate][example]
        outputs = dict((state.best_outputs_valset or {}).pop(example, ()))
        state.pareto_front_valset.pop(example, None)
        state.program_at_pareto_front_valset.pop(example, None)
        for other, scores in enumerate(state.prog_candidate_val_subscores):
            if example in scores:
                self._enter_front(other, example, scores[example], outputs.get(other))

    def shaped_by(self, candidate: int) -> set[Hashable]:
        """The training examples that reflection saw in writing the candidate or one of its ancestors."""
        lineage, parents = {candidate}, self.state.parent_program_for_candidate
        for index in range(candidate, 0, -1):
            if index in lineage:
                lineage.update(parents[index])
        return {
            example
            for step in self.state.full_program_trace
            if lineage.intersection(step.get("new_program_indices", ()))
            for task in step.get("tasks", ())
            for example in task["subsample_ids"]
        }

    def _enter_front(self, candidate: int, example: Hashable, score: float, output: Any) -> None:
        state = self.state
        if state.best_outputs_valset is not None:
            state.best_outputs_valset.setdefault(example, [])
        state._update_pareto_front_for_val_id(example, score, candidate, output, None, state.i + 1)
