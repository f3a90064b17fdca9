"""Seed, improve per cluster, merge, reflect, and finally adapt."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from typing import Any

from flowodds import Scorer, Task
from flowodds_search.adaptflow import prompts
from flowodds_search.adaptflow.archive import Archive, Runs
from flowodds_search.adaptflow.author import Author, Draft
from flowodds_search.adaptflow.clustering import cluster_tasks
from flowodds_search.adaptflow.design import Design
from flowodds_search.adaptflow.seeds import seed_designs
from flowodds_search.adaptflow.settings import Settings
from flowodds_search.graders import Grader, as_grader, reference
from flowodds_search.llm.endpoint import Message
from flowodds_search.loop import Loop, Measured, SearchResult
from flowodds_search.session import Session

_FAILURES_SHOWN = 5
_BROKEN_BELOW = 0.01


def search(
    session: Session,
    tasks: Sequence[Task],
    *,
    held_out: Sequence[Task] = (),
    grader: Grader | Callable[[str, Task], float] | str | None = None,
    scorer: Any = None,
    embedder: Any = None,
    settings: Settings | None = None,
) -> SearchResult:
    """Search for one workflow that serves all the tasks.

    Args:
        grader: a name, a function of (answer, task), or None to detect one.
        scorer: a `Scorer`, to screen and race proposals. None runs the loop as published.
        embedder: has `embed_tasks`, for clustering. By default the scorer, or else the shipped model.
    """
    graded = as_grader(grader, [*tasks, *held_out])
    session.sandbox.require()
    loop = AdaptFlow(session, tasks, graded, scorer, settings or Settings())
    embedder = embedder or scorer or Scorer.load()
    loop.prepare(embedder, held_out)
    return loop.conduct(held_out, embedder)


class AdaptFlow(Loop):
    method = "adaptflow"
    settings: Settings

    def prepare(self, embedder: Any, held_out: Sequence[Task]) -> None:
        settings = self.settings
        clusters, self._held_out_clusters = (
            cluster_tasks(tasks, settings.clusters, settings.cluster_field, embedder, settings.seed)
            if tasks
            else []
            for tasks in (self.tasks, held_out)
        )
        self._random = random.Random(settings.seed)
        self._runs = Runs(self.session, self.grader, self.scorer)
        self._shared = Archive(self.tasks, self._runs, settings.seed)
        self._archives = [Archive(cluster, self._runs, settings.seed) for cluster in clusters]
        self._drafts = 1 if self.scorer is None else settings.drafts
        description = (
            settings.description or f"The tasks look like this one.\n{prompts.show_tasks(self.tasks[:1])}\n"
        )
        self._author = Author(
            self.session, description, self.grader.answer_format, screen=self.scorer is not None
        )

    def best(self) -> tuple[Design, float] | None:
        design = self._shared.best()
        return None if design is None else (design, self._shared.score(design))

    def run(self) -> None:
        try:
            self._seed()
            for outer in range(1, self.settings.outer + 1):
                for number, archive in enumerate(self._archives, 1):
                    self._improve(archive, f"round {outer}, cluster {number}")
                self._merge_and_reflect(f"round {outer}")
        finally:
            if self._author.unusable:
                self.notes.append(
                    f"{self._author.unusable} of {self._author.replies} optimizer replies were unusable"
                )

    def finish(self, tasks: Sequence[Task], result: SearchResult) -> None:
        if not (self.settings.adapt and tasks and isinstance(result.winner, Design)):
            return
        result.adapted_held_out = Measured(len(tasks))
        for number, cluster in enumerate(self._held_out_clusters, 1):
            result.others[f"adapted-{number}"] = design = self._author.specialise(result.winner, cluster)
            self.measure_into(result.adapted_held_out, design, cluster)

    def _seed(self) -> None:
        seeds = seed_designs(self.grader.answer_format)
        self._shared.add(seeds)
        self._shared.contest.run(self.settings.race_budget(len(self.tasks), len(seeds)))
        self._share(seeds, "seeds")

    def _share(self, designs: Sequence[Design], step: str) -> None:
        for archive in self._archives:
            archive.add(designs)
        self.checkpoint(step)

    def _improve(self, archive: Archive, label: str) -> None:
        for step in range(self.settings.inner):
            incumbent = archive.best()
            listing = archive.listing(keep=[incumbent, self._shared.best(), self._shared.designs[-1]])
            requests = [
                [self._author.brief, prompts.improve(listing, draft)] for draft in range(self._drafts)
            ]
            newcomers = [draft.design for draft in self._try(archive, requests, f"{label}, step {step}")]
            leader = archive.best()
            improved = leader is not None and leader in newcomers
            if improved and leader and incumbent:
                improved = archive.score(leader) > archive.score(incumbent) + self.settings.margin
            if improved != self.settings.while_improving:
                break
        self.checkpoint(label)

    def _merge_and_reflect(self, label: str) -> None:
        winners = [
            prompts.show(best) for best in dict.fromkeys(archive.best() for archive in self._archives) if best
        ]
        requests = [[self._author.brief, prompts.merge(winners, draft)] for draft in range(self._drafts)]
        merged = self._try_shared(requests, f"{label}, merge")
        if merged and self.settings.reflect and (failures := self._failures(merged.design)):
            request = [*merged.conversation, prompts.reflect(failures)]
            self._try_shared([request] * self._drafts, f"{label}, reflection")

    def _try_shared(self, requests: list[list[Message]], label: str) -> Draft | None:
        """Evaluate on all the tasks, and pass the best of the drafts on to every cluster."""
        drafts = self._try(self._shared, requests, label)
        best = max(drafts, key=lambda draft: self._shared.score(draft.design), default=None)
        self._share([best.design] if best else [], label)
        return best

    def _try(self, archive: Archive, requests: list[list[Message]], label: str) -> list[Draft]:
        """Draft and evaluate. A workflow that proves broken when run gets one repair."""
        drafts = self._evaluate(archive, self._author.draft(requests, label))
        complaints = [
            (draft, self._complaint(archive, draft.design)) for draft in drafts if not draft.repaired
        ]
        repairs = [
            self._author.repair(draft, complaint, label) for draft, complaint in complaints if complaint
        ]
        return drafts + self._evaluate(archive, list(filter(None, repairs)))

    def _evaluate(self, archive: Archive, drafts: list[Draft]) -> list[Draft]:
        fresh = [draft for draft in drafts if archive.index(draft.design) is None]
        if fresh:
            archive.add([draft.design for draft in fresh])
            archive.contest.run(self.settings.race_budget(len(archive.tasks)))
        return fresh

    def _complaint(self, archive: Archive, design: Design) -> str | None:
        results = [result for task in archive.tasks if (result := self._runs.of(design).get(task))]
        if not results or sum(result.score for result in results) >= _BROKEN_BELOW * len(results):
            return None
        if error := next((result.error for result in results if result.error), None):
            return f"Running it failed: {error}"
        # A few wrong answers in a race are no sign of a defect.
        is_complete = len(results) == len(archive.tasks)
        return f"It scored 0 on every task. One answer was: {results[0].answer}" if is_complete else None

    def _failures(self, design: Design) -> list[tuple[str, str, str]]:
        """Real failures only. A race may have passed this workflow over, so it is given a few runs first."""
        if (missing := _FAILURES_SHOWN - len(self._runs.of(design))) > 0:
            self._shared.contest.run(missing, only=self._shared.index(design))
        failures = [
            (task.text, str(reference(task) or "(not shown)"), result.error or result.answer)
            for task, result in self._runs.of(design).items()
            if result.score < 0.5
        ]
        return self._random.sample(failures, min(_FAILURES_SHOWN, len(failures)))
