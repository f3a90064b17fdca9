"""Chooses the next candidate and task to evaluate."""

from __future__ import annotations

import numpy as np

from flowodds.racing.belief import Belief


class Allocator:
    def __init__(self, belief: Belief, top: int, repeats: int, seed: int) -> None:
        self.belief, self.top, self.repeats = belief, top, repeats

    def choose(
        self,
        rivals: np.ndarray,
        allowed: np.ndarray,
        busy: dict[int, list[int]],
        bad_tasks: set[int],
        costs: np.ndarray,
        remaining: float,
        duel: bool,
    ) -> tuple[int, int] | None:
        mean, spread = self.belief.moments()
        waiting = np.zeros(len(mean))
        for candidate, tasks in busy.items():
            waiting[candidate] = len(tasks)
        index = mean + 2 * spread / np.sqrt(1 + waiting)
        for candidate in np.argsort(-index, kind="stable"):
            if not allowed[candidate]:
                continue
            used = self.belief.counts[candidate].astype(int)
            np.add.at(used, busy.get(int(candidate), []), 1)
            used[list(bad_tasks)] = self.repeats
            task = self.belief.order[used[self.belief.order].argmin()]
            if used[task] < self.repeats:
                return int(candidate), int(task)
        return None
