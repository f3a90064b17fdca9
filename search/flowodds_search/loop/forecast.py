"""What a search is likely to spend, and whether its caps can buy anything."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from flowodds import Task
from flowodds_search.graders import Grader, whole_task
from flowodds_search.llm.caps import Caps, Usage

HELD_OUT_CAP_SHARE = 0.2
LAST_RACE_CAP_SHARE = 0.1
_CHARACTERS_PER_TOKEN = 4
# Tokens beside the task's own: instructions and earlier replies, and then the reply.
_STEP_TOKENS, _OPTIMIZER_TOKENS = (400, 300), (4000, 800)


class Work(NamedTuple):
    """Graded runs, the executor's calls within them, and the optimizer's calls."""

    runs: float
    calls: float
    optimizer_calls: float = 0.0

    @property
    def all_calls(self) -> int:
        return math.ceil(self.calls + self.optimizer_calls)


class Tariff(NamedTuple):
    """Turns work into calls, tokens and dollars. Each LLM is a name and its reply limit."""

    caps: Caps
    executor: tuple[str, int]
    optimizer: tuple[str, int]
    grader: Grader
    tasks: Sequence[Task]

    def usage(self, work: Work) -> Usage:
        """Reasoning models bill more than the usual reply that this assumes."""
        text = statistics.fmean(len(whole_task(task).text) for task in self.tasks) / _CHARACTERS_PER_TOKEN
        judge = (self.grader.llm.name, self.grader.llm.max_tokens) if self.grader.llm else self.executor
        total = Usage()
        for count, (model, limit), (prompt, reply) in (
            (work.calls, self.executor, _STEP_TOKENS),
            (work.runs * self.grader.calls, judge, _STEP_TOKENS),
            (work.optimizer_calls, self.optimizer, _OPTIMIZER_TOKENS),
        ):
            if calls := math.ceil(count):
                one = self.caps.one_call(model, int(text) + prompt, min(reply, limit))
                total += Usage(calls, calls * one.tokens, calls * one.dollars)
        return total

    def warning(self, first_proposal: Work, kept_share: float) -> str | None:
        """What to say if a cap, less the share that is kept for the end, is short of the first proposal."""
        model, limit = self.optimizer if first_proposal.optimizer_calls else self.executor
        reservation = self.caps.one_call(model, self.usage(Work(0, 1)).tokens * _CHARACTERS_PER_TOKEN, limit)
        needed = self.usage(first_proposal) + Usage(0, reservation.tokens, reservation.dollars)
        for unit, amount in needed.to_dict().items():
            cap, step = getattr(self.caps, unit), 100 if unit == "dollars" else 1
            if cap is not None and cap < amount / (1 - kept_share):
                enough = math.ceil(step * amount / (1 - kept_share))
                return (
                    f"the cap of {cap:,} {unit} may run out before one proposal has been tried; "
                    f"--max-{unit} {f'{enough / step:.2f}' if step > 1 else enough} would do"
                )
        return None


def kept_share(has_held_out: bool, has_start: bool) -> float:
    """The most of each cap that is held back for the held-out tasks and for the last races."""
    return 1 - (1 - HELD_OUT_CAP_SHARE * has_held_out) * (1 - LAST_RACE_CAP_SHARE) ** (1 + has_start)
