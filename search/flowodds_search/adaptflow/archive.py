"""The workflows tried on one set of tasks, and the runs that all such archives share."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from flowodds import Task
from flowodds.racing.prior import Prior, predict_prior
from flowodds_search.adaptflow import prompts
from flowodds_search.adaptflow.design import Design
from flowodds_search.graders import Grader, whole_task
from flowodds_search.llm.receipts import Result
from flowodds_search.loop.contest import FullEvaluation, RacedEvaluation, Standing
from flowodds_search.session import Job, Program, Session

_PROMPT_CHARACTERS = 24_000


class Runs:
    """Every result so far, by design and task, so that no archive pays for what another has measured.

    Attributes:
        stand_ins: by a design's code, the program that runs in its place, as for the user's own prompt.
    """

    def __init__(self, session: Session, grader: Grader, scorer: Any) -> None:
        self.session, self.scorer, self._grader = session, scorer, grader
        self.stand_ins: dict[str, Program] = {}
        self._results: dict[tuple[str, str | None], dict[Task, Result]] = {}
        self.program, self._whole = functools.cache(self._build), functools.cache(whole_task)

    def of(self, design: Design) -> dict[Task, Result]:
        return self._results.setdefault(design.identity, {})

    def measure(self, cells: list[tuple[Design, Task, int]]) -> Iterator[float | None]:
        jobs = [Job(self.program(design), task) for design, task, _ in cells]
        return map(self._keep, cells, self.session.measure(jobs, self._grader))

    def prior(self, designs: Sequence[Design], tasks: Sequence[Task]) -> Prior:
        workflows = [self.program(design).workflow for design in designs]
        return predict_prior(self.scorer, workflows, list(map(self._whole, tasks)), None)

    def _keep(self, cell: tuple[Design, Task, int], result: Result | None) -> float | None:
        if result is None:
            return None
        self.of(cell[0])[cell[1]] = result
        return result.score

    def _build(self, design: Design) -> Program:
        return self.stand_ins.get(design.code) or design.program(self.session.executor.name)


class Archive:
    def __init__(self, tasks: Sequence[Task], runs: Runs, seed: int, name: str = "") -> None:
        self.tasks, self._runs = tasks, runs

        def window(race: int) -> int:
            return runs.session.window(f"{name}, race {race}")

        self.contest = (
            FullEvaluation(tasks, runs.measure)
            if runs.scorer is None
            else RacedEvaluation(tasks, runs.measure, runs.prior, seed=seed, batch=window)
        )
        self.designs: list[Design] = self.contest.candidates

    def index(self, design: Design) -> int | None:
        return next((n for n, known in enumerate(self.designs) if known.identity == design.identity), None)

    def add(self, designs: Sequence[Design]) -> None:
        """Enter those that are new, and take in whatever has been measured elsewhere."""
        self.contest.add(list({d.identity: d for d in designs if self.index(d) is None}.values()))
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

    def show_best(self) -> str | None:
        index = self.contest.best()
        return None if index is None else self._show(self.designs[index], self.contest.standings()[index])

    def listing(self, keep: Sequence[Design | None]) -> list[str]:
        """The archive as the optimizer sees it. When it is too long, the oldest go, but never `keep`."""
        entries = list(map(self._show, self.designs, self.contest.standings()))
        shown = {index for design in keep if design and (index := self.index(design)) is not None}
        room = _PROMPT_CHARACTERS - sum(len(entries[index]) for index in shown)
        for index in reversed(range(len(entries))):
            if index not in shown and len(entries[index]) <= room:
                shown.add(index)
                room -= len(entries[index])
        return [entries[index] for index in sorted(shown)]

    def _show(self, design: Design, standing: Standing) -> str:
        score, runs = standing
        label = f"score {score:.1%}" if runs >= len(self.tasks) else f"about {score:.0%}, from {runs} runs"
        return prompts.show(design, label if runs else "not run")
