"""Seed, improve per cluster, merge, reflect, and finally adapt."""

from __future__ import annotations

import functools
import math
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from flowodds import Scorer, Task
from flowodds_search.adaptflow import prompts
from flowodds_search.adaptflow.archive import Archive, Runs
from flowodds_search.adaptflow.author import Author, Draft
from flowodds_search.adaptflow.clustering import cluster_tasks
from flowodds_search.adaptflow.design import Design, describe_start
from flowodds_search.adaptflow.seeds import seed_designs
from flowodds_search.adaptflow.settings import Settings
from flowodds_search.errors import CapReached
from flowodds_search.graders import Grader, as_grader, whole_task
from flowodds_search.graders.views import reference_reader
from flowodds_search.llm.endpoint import Message
from flowodds_search.loop import Entrant, Loop, Measured, SearchResult, Winner
from flowodds_search.loop.forecast import LAST_RACE_CAP_SHARE
from flowodds_search.loop.result import mean_usage
from flowodds_search.loop.start import StartLike
from flowodds_search.session import Session

_FAILURES_SHOWN = 5
_BROKEN_BELOW = 0.01
# Steps that are taken together learn nothing from each other, so the default window allows one.
_WINDOW_PER_STEP, _MOST_STEPS_TOGETHER = 16, 4


def search(
    session: Session,
    tasks: Sequence[Task],
    *,
    held_out: Sequence[Task] = (),
    grader: Grader | Callable[[str, Task], float] | str | None = None,
    scorer: Any = None,
    embedder: Any = None,
    settings: Settings | None = None,
    start: StartLike = None,
    models: Sequence[str] = (),
) -> SearchResult:
    """Search for one workflow that serves all the tasks.

    Args:
        grader: a name, a function of (answer, task), or None to detect one.
        scorer: a `Scorer`, to screen and race proposals. None runs the loop as published.
        embedder: has `embed_tasks`, for clustering. By default the scorer, or else the shipped model.
        start: the user's workflow or its file. It joins the seeds, and is the baseline on `held_out`.
        models: further LLMs at the executor's endpoint. The best seed is tried on each, and a proposal runs
            on the LLM of the workflow that it has to beat.
    """
    graded = as_grader(grader, [*tasks, *held_out], session.receipts.path)
    session.sandbox.require()
    loop = AdaptFlow(session, tasks, graded, scorer, settings or Settings(), start, models)
    embedder = embedder or scorer or Scorer.load()
    loop.prepare(embedder, held_out)
    return loop.conduct(held_out, embedder)


class AdaptFlow(Loop):
    method = "adaptflow"
    races_the_start = True
    settings: Settings

    def prepare(self, embedder: Any, held_out: Sequence[Task]) -> None:
        settings = self.settings
        clusters, self._held_out_clusters = (
            cluster_tasks(tasks, settings.clusters, settings.cluster_field, embedder, settings.seed)
            if tasks
            else []
            for tasks in (self.tasks, held_out)
        )
        self._reference = reference_reader([*self.tasks, *held_out])
        self._random = random.Random(settings.seed)
        self._runs = Runs(self.session, self.grader, self.scorer)
        self._shared = Archive(self.tasks, self._runs, settings.seed, "all tasks")
        self._archives = [
            Archive(cluster, self._runs, settings.seed, f"cluster {number}")
            for number, cluster in enumerate(clusters, 1)
        ]
        self._own = describe_start(self.start) if self.start else None
        if self.start and self._own and not self.start.runs_code:
            self._runs.stand_ins[self._own.code] = self.start.program(self.tasks, self.session.executor.name)
        self._drafts = 1 if self.scorer is None else settings.drafts
        description = (
            settings.description or f"The tasks look like this one.\n{prompts.show_tasks(self.tasks[:1])}\n"
        )
        self._author = Author(
            self.session, description, self.grader.answer_format, screen=self.scorer is not None
        )

    def best(self) -> tuple[Winner, float] | None:
        if (design := self._shared.best()) is None:
            return None
        return self.start if self.start and design == self._own else design, self._shared.score(design)

    def read_winner(self, file: Path, manifest: dict[str, Any]) -> Winner:
        return Design.read(file, manifest)

    def standings(self) -> list[Entrant]:
        entrants = []
        for design, (score, runs) in zip(self._shared.designs, self._shared.contest.standings(), strict=True):
            cost = mean_usage([result.usage for result in self._runs.of(design).values()])
            entrants.append(Entrant(design.name, score, runs, cost, self._runs.program(design).workflow.key))
        return [entrant for entrant in entrants if entrant.runs]

    def run(self) -> None:
        self._seed()
        try:
            with self.session.keeping(LAST_RACE_CAP_SHARE):
                self._rounds()
        except CapReached:
            self._author.require_usable()
            self._race_champions()
            raise
        self._author.require_usable(patience=1)

    def finish(self, tasks: Sequence[Task], result: SearchResult) -> None:
        # A winning prompt or graph is no code to adapt.
        if not (self.settings.adapt and tasks and result.winner and result.winner.runs_code):
            return
        winner, clusters = self._shared.best(), self._held_out_clusters
        designs: list[Design | None] = [None] * len(clusters)
        scores = [Measured(len(cluster)) for cluster in clusters]

        def adapt(index: int) -> None:
            assert winner is not None
            design = self._author.specialise(winner, clusters[index], self.settings.describe_clusters)
            designs[index] = design
            self.measure_into(scores[index], design, clusters[index])

        try:
            self.session.together([functools.partial(adapt, index) for index in range(len(clusters))])
        finally:
            result.others |= {f"adapted-{n}": design for n, design in enumerate(designs, 1) if design}
            result.adapted_held_out = Measured(len(tasks))
            for place, run in enumerate(run for measured in scores for run in measured.runs.values()):
                result.adapted_held_out.add(place, *run)

    def _rounds(self) -> None:
        try:
            for outer in range(1, self.settings.outer + 1):
                # Clusters share no task, so nothing in one depends on how far another has got.
                keep = [self._shared.best(), self._shared.designs[-1], self._own]
                stride = self._stride(f"round {outer}")
                self.session.together(
                    [
                        functools.partial(
                            self._improve, archive, keep, stride, f"round {outer}, cluster {number}"
                        )
                        for number, archive in enumerate(self._archives, 1)
                    ]
                )
                self.checkpoint(f"round {outer}, clusters")
                self._merge_and_reflect(f"round {outer}")
        finally:
            if 0 < self._author.unusable < self._author.replies:
                self.notes.append(
                    f"{self._author.unusable} of {self._author.replies} optimizer replies were unusable"
                )

    def _seed(self) -> None:
        # The earliest wins a tie, so nothing replaces the user's workflow without being better.
        self._enter([*filter(None, [self._own]), *seed_designs(self.grader.answer_format)])
        standings = zip(self._shared.designs, self._shared.contest.standings(), strict=True)
        code = [pair for pair in standings if pair[0].code not in self._runs.stand_ins]
        leader = max(code, key=lambda pair: pair[1].score)[0]
        self._enter([leader.on(model) for model in self.models])
        self._share(list(self._shared.designs), "seeds")

    def _enter(self, designs: Sequence[Design]) -> None:
        if fresh := [design for design in designs if self._shared.index(design) is None]:
            self._shared.add(fresh)
            self._shared.contest.run(self.settings.race_budget(len(self.tasks), len(fresh)))

    def _race_champions(self) -> None:
        """A cap may come before the merge, and the clusters' best would then have no chance to win."""
        self._enter(list(filter(None, (archive.best() for archive in self._archives))))

    def _share(self, designs: Sequence[Design], step: str) -> None:
        for archive in self._archives:
            archive.add(designs)
        self.checkpoint(step)

    def _stride(self, label: str) -> int:
        """How many inner steps to take together, to fill the window."""
        window, tasks = self.session.window(label), len(self.tasks)
        runs = tasks if self.scorer is None else self.settings.race_budget(tasks)
        return max(1, min(math.ceil(window / runs), window // _WINDOW_PER_STEP, _MOST_STEPS_TOGETHER))

    def _improve(self, archive: Archive, keep: list[Design | None], stride: int, label: str) -> None:
        for step in range(0, self.settings.inner, stride):
            incumbent, steps = archive.best(), min(stride, self.settings.inner - step)
            listing = archive.listing(keep=[incumbent, *keep])
            requests = [
                [self._author.brief, prompts.improve(listing, draft)] for draft in range(steps * self._drafts)
            ]
            newcomers = [
                draft.design for draft in self._try(archive, requests, f"{label}, step {step}", steps)
            ]
            leader = archive.best()
            improved = leader is not None and leader in newcomers
            if improved and leader and incumbent:
                improved = archive.score(leader) > archive.score(incumbent) + self.settings.margin
            if improved != self.settings.while_improving:
                break

    def _merge_and_reflect(self, label: str) -> None:
        winners = list(filter(None, (archive.show_best() for archive in self._archives)))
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

    def _try(
        self, archive: Archive, requests: list[list[Message]], label: str, steps: int = 1
    ) -> list[Draft]:
        """Draft and evaluate. A workflow that proves broken when run gets one repair."""
        model = leader.model if (leader := archive.best()) else None
        drafts = self._evaluate(archive, self._author.draft(requests, label), model, steps)
        self._author.require_usable()
        complaints = [
            (draft, self._complaint(archive, draft.design)) for draft in drafts if not draft.repaired
        ]
        repairs = [
            self._author.repair(draft, complaint, label) for draft, complaint in complaints if complaint
        ]
        return drafts + self._evaluate(archive, list(filter(None, repairs)), model)

    def _evaluate(
        self, archive: Archive, drafts: list[Draft], model: str | None, steps: int = 1
    ) -> list[Draft]:
        drafts = [draft._replace(design=draft.design.on(model)) for draft in drafts]
        fresh = [draft for draft in drafts if archive.index(draft.design) is None]
        if fresh:
            archive.add([draft.design for draft in fresh])
            archive.contest.run(self.settings.race_budget(len(archive.tasks), steps))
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
            (whole_task(task).text, self._reference(task) or "(not shown)", result.error or result.answer)
            for task in self.tasks
            if (result := self._runs.of(design).get(task)) and result.score < 0.5
        ]
        return self._random.sample(failures, min(_FAILURES_SHOWN, len(failures)))
