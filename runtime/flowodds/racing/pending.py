"""The trials that a race has handed out, and has not heard back from."""

from __future__ import annotations

from flowodds.errors import InputError
from flowodds.racing.budget import Budget
from flowodds.racing.records import Trial


class Pending:
    """Each holds its reservation in the budget.

    Attributes:
        tasks: by candidate, the tasks that it is running, once for each trial.
    """

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._trials: set[Trial] = set()
        self.tasks: dict[int, list[int]] = {}

    def __len__(self) -> int:
        return len(self._trials)

    def __contains__(self, trial: object) -> bool:
        return trial in self._trials

    def add(self, trial: Trial) -> None:
        self._trials.add(trial)
        self.tasks.setdefault(trial.candidate_index, []).append(trial.task_index)
        self._budget.reserve(trial.reserved)

    def remove(self, trial: Trial) -> None:
        if trial not in self._trials:
            raise InputError("this trial was already told or cancelled, or belongs to another race")
        self._trials.remove(trial)
        waiting = self.tasks[trial.candidate_index]
        waiting.remove(trial.task_index)
        if not waiting:
            del self.tasks[trial.candidate_index]
        self._budget.release(trial.reserved)

    def count(self, candidate: int, task: int) -> int:
        return self.tasks.get(candidate, []).count(task)
