"""The workflows tried on one set of tasks, and the runs that all such archives share."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from flowodds import Task
from flowodds.racing.prior import Prior, predict_prior
from flowodds_search.adaptflow import prompts
from flowodds_search.adaptflow.design import CodeProgram, Design
from flowodds_search.contest import FullEvaluation, RacedEvaluation
from flowodds_search.graders import Grader
from flowodds_search.llm.receipts import Result
from flowodds_search.session import Job, Session

_PROMPT_CHARACTERS = 24_000


class Runs:
    """Every result so far, by code and task, so that no archive pays for what another has measured."""

    def __init__(self, session: Session, grader: Grader, scorer: Any) -> None:
        self.session, self.scorer, self._grader = session, scorer, grader
        self._results: dict[str, dict[Task, Result]] = {}
        self._program = functools.cache(self._build)

    def of(self, design: Design) -> dict[Task, Result]:
        return self._results.setdefault(design.code, {})

    def measure(self, cells: list[tuple[Design, Task, int]]) -> Iterator[float | None]:
        jobs = [Job(self._program(design), task) for design, task, _ in cells]
        for (design, task, _), result in zip(cells, self.session.measure(jobs, self._grader), strict=True):
            if result is not None:
                self.of(design)[task] = result
            yield None if result is None else result.score

    def prior(self, designs: Sequence[Design], tasks: Sequence[Task]) -> Prior:
        return predict_prior(self.scorer, [self._program(design).workflow for design in designs], tasks, None)

    def _build(self, design: Design) -> CodeProgram:
        return design.program(self.session.executor.name)


class Archive:
    def __init__(self, tasks: Sequence[Task], runs: Runs, seed: int) -> None:
        self.tasks, self._runs = tasks, runs
        self.contest = (
            FullEvaluation(tasks, runs.measure)
            if runs.scorer is None
            else RacedEvaluation(tasks, runs.measure, runs.prior, seed=seed, batch=runs.session.concurrency)
        )
        self.designs: list[Design] = self.contest.candidates

    def index(self, design: Design) -> int | None:
        return next((index for index, known in enumerate(self.designs) if known.code == design.code), None)

    def add(self, designs: Sequence[Design]) -> None:
        """Enter those that are new, and take in whatever has been measured elsewhere."""
        self.contest.add(list({d.code: d for d in designs if self.index(d) is None}.values()))
        for index, design in enumerate(self.designs):
            results = self._runs.of(design)
            for position, task in enumerate(self.tasks):
                if task in results:
                    self.contest.record(index, position, results[task].score)

    def best(self) -> Design | None:
        index = self.contest.best()
        return None if index is None else self.designs[index]

    def score(self, design: Design) -> float:
        index = self.index(design)
        return 0.0 if index is None else self.contest.standings()[index].score

    def listing(self, keep: Sequence[Design | None]) -> list[str]:
        """The archive as the optimizer sees it. When it is too long, the oldest go, but never `keep`."""
        entries = []
        for design, (score, runs) in zip(self.designs, self.contest.standings(), strict=True):
            label = (
                f"score {score:.1%}" if runs >= len(self.tasks) else f"about {score:.0%}, from {runs} runs"
            )
            entries.append(prompts.show(design, label if runs else "not run"))
        shown = {index for design in keep if design and (index := self.index(design)) is not None}
        room = _PROMPT_CHARACTERS - sum(len(entries[index]) for index in shown)
        for index in reversed(range(len(entries))):
            if index not in shown and len(entries[index]) <= room:
                shown.add(index)
                room -= len(entries[index])
        return [entries[index] for index in sorted(shown)]
