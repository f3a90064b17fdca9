"""Stands in for AFlow's `EvaluationUtils`, and keeps the files that its optimizer reads."""

from __future__ import annotations

import asyncio
import json
import math
import sys
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any

from flowodds import Task, check
from flowodds.errors import InputError
from flowodds.racing import Estimate, OutageError, Predictor, RaceResult
from flowodds.racing.arguments import require_confidence
from flowodds.readers.formats.aflow.results import read_evaluation, result_files
from flowodds.readers.formats.aflow.rounds import read_source_file
from flowodds_search.integrations.aflow.bench import Runner, open_benchmark, problem_text
from flowodds_search.integrations.aflow.duels import Duels, Measure
from flowodds_search.integrations.hosts import import_host, require_count

Results = list[dict[str, Any]]


class RacingEvaluation:
    """Install with `optimizer.evaluation_utils = RacingEvaluation(optimizer, scorer=Scorer.load())`.

    A round with a certain error scores 0 and is never run. Any other races the best round so far. The
    scores in results.json are then estimates, which are revised as later rounds bring more outcomes. As
    always with AFlow, workflows run in its own process, with no sandbox.

    Args:
        round_budget: the most evaluations (one workflow on one problem) that a round may cost. By default
            half the validation set, which is a tenth of AFlow's five passes.
        confidence: a duel ends once either side is this likely to be the better.
        concurrency: evaluations at a time. Larger batches are quicker, and end duels less promptly.
        task_text: the text of a problem, for datasets of your own.
    """

    def __init__(
        self,
        optimizer: Any,
        *,
        scorer: Predictor | None = None,
        round_budget: int | None = None,
        confidence: float = 0.8,
        concurrency: int = 8,
        seed: int = 0,
        task_text: Callable[[Mapping[str, Any]], str] = problem_text,
    ) -> None:
        import_host("openai", "aflow")
        utils = getattr(optimizer, "evaluation_utils", None)
        self._original: Any = utils._original if isinstance(utils, RacingEvaluation) else utils
        # AFlow is no package, so its Evaluator is found where its own evaluation step finds it.
        evaluator = getattr(sys.modules.get(type(self._original).__module__), "Evaluator", None)
        if evaluator is None:
            raise InputError(f"expected AFlow's Optimizer, not {type(optimizer).__name__}")
        self._optimizer, self._scorer, self._seed, self._task_text = optimizer, scorer, seed, task_text
        self._round_budget = None if round_budget is None else require_count(round_budget, "round_budget")
        self._confidence = require_confidence(confidence)
        self._concurrency = require_count(concurrency, "concurrency")
        self._folder = f"{optimizer.root_path}/workflows"
        self._evaluator = evaluator(eval_path=self._folder)
        self._problems: list[Mapping[str, Any]] = []
        self._duels: Duels | None = None
        self._failure: Exception | None = None
        # By index in the race: the round's number, and dollars and runs paid for.
        self._rounds: list[int] = []
        self._dollars: defaultdict[int, float] = defaultdict(float)
        self._runs: Counter[int] = Counter()

    async def evaluate_graph(
        self, optimizer: Any, directory: str, validation_n: int, data: Results, initial: bool = False
    ) -> float:
        """Called by AFlow for each new round. In an outage it raises, and the round gets no score."""
        number = optimizer.round if initial else optimizer.round + 1
        duels = self._duels or await self._start(data, before=number)
        index = self._add(duels, number)
        if index in duels.broken:
            self._log_errors(duels, index)
        await self._spend(duels, data, lambda measure: duels.challenge(index, measure))
        result = duels.race.result()
        if index in duels.broken:
            return 0.0
        if not result.estimates[index].measurements:
            message = f"round {number} has no score, as its evaluations failed"
            raise OutageError(f"{message}: {self._failure!r}", result) from self._failure
        return result.estimates[index].mean

    async def evaluate_initial_round(
        self, optimizer: Any, graph_path: str, directory: str, validation_n: int, data: Results
    ) -> Results:
        optimizer.graph = optimizer.graph_utils.load_graph(optimizer.round, graph_path)
        await self.evaluate_graph(optimizer, directory, validation_n, data, initial=True)
        return data

    async def evaluate_graph_test(self, optimizer: Any, directory: str, is_test: bool = True) -> Any:
        """Test scores are never estimated: this is AFlow's own full evaluation."""
        return await self._original.evaluate_graph_test(optimizer, directory, is_test=is_test)

    def finish(self, budget: int | None = None) -> int | None:
        """After `optimize`, race all the rounds, and return the number of the best, if any was measured.

        Args:
            budget: evaluations to spend. By default, what the duels saved of their budgets.
        """
        return asyncio.run(self._finish(None if budget is None else require_count(budget, "budget", 0)))

    def result(self) -> RaceResult | None:
        """The standings and what this process has spent. Estimates are in the order of `rounds`."""
        return self._duels.race.result() if self._duels else None

    @property
    def rounds(self) -> tuple[int, ...]:
        return tuple(self._rounds)

    async def _finish(self, budget: int | None) -> int | None:
        data = self._optimizer.data_utils.load_results(self._folder)
        duels = self._duels or await self._start(data, before=math.inf)
        amount = duels.saved if budget is None else budget
        await self._spend(duels, data, lambda measure: duels.settle(amount, measure))
        result = duels.race.result()
        if result.best is None or not result.estimates[result.best].measurements:
            return None
        return self._rounds[result.best]

    async def _start(self, data: Results, before: float) -> Duels:
        """Open the race, with the outcomes that earlier rounds left in their folders."""
        optimizer = self._optimizer
        self._problems = await open_benchmark(
            self._evaluator, optimizer.dataset, Path(self._folder)
        ).load_data()
        tasks = [Task(self._task_text(problem)) for problem in self._problems]
        duels = Duels(
            tasks,
            scorer=self._scorer,
            model=_model_name(optimizer.execute_llm_config),
            round_budget=self._round_budget or math.ceil(len(tasks) / 2),
            confidence=self._confidence,
            concurrency=self._concurrency,
            repeats=optimizer.validation_rounds,
            seed=self._seed,
        )
        places = {task.text: place for place, task in enumerate(tasks)}
        for number in sorted({entry["round"] for entry in data if entry["round"] < before}):
            folder = self._round_folder(number)
            if not (folder / "graph.py").is_file():
                continue
            index = self._add(duels, number)
            for evaluation in map(read_evaluation, result_files(folder)):
                self._dollars[index] += evaluation.cost or 0
                self._runs[index] += len(evaluation.scores)
                for text, score in evaluation.scores:
                    if text in places:
                        duels.race.record(index, places[text], score)
        self._duels = duels
        return duels

    def _add(self, duels: Duels, number: int) -> int:
        index = duels.add(read_source_file(self._round_folder(number) / "graph.py"))
        self._rounds.append(number)
        return index

    def _round_folder(self, number: int) -> Path:
        return Path(self._folder, f"round_{number}")

    async def _spend(
        self, duels: Duels, data: Results, contest: Callable[[Measure], Awaitable[None]]
    ) -> None:
        # AFlow opens a new event loop for each round, and a workflow's client belongs to one loop.
        runners: dict[int, asyncio.Task[Runner]] = {}
        self._failure = None

        async def measure(index: int, task: int) -> float:
            if index not in runners:
                runners[index] = asyncio.create_task(self._runner(self._rounds[index]))
            try:
                return await (await runners[index]).score(self._problems[task])
            except Exception as error:
                self._failure = error
                raise

        try:
            await contest(measure)
        finally:
            for index, opening in runners.items():
                if opening.done() and not opening.cancelled() and not opening.exception():
                    self._dollars[index] += opening.result().save()
                    self._runs[index] += len(opening.result().rows)
            self._save_results(duels, data)

    async def _runner(self, number: int) -> Runner:
        optimizer = self._optimizer
        benchmark = open_benchmark(self._evaluator, optimizer.dataset, self._round_folder(number))
        graph = optimizer.graph_utils.load_graph(number, self._folder)
        params = {"dataset": optimizer.dataset, "llm_config": optimizer.execute_llm_config}
        try:
            return Runner(benchmark, await self._evaluator._configure_graph(optimizer.dataset, graph, params))
        except Exception as error:
            return Runner(benchmark, error)

    def _save_results(self, duels: Duels, data: Results) -> None:
        """One entry for each scored round. Those of rounds that AFlow evaluated in full are left alone."""
        utils = self._optimizer.data_utils
        kept = [entry for entry in data if "flowodds" not in entry]
        in_full = {entry["round"] for entry in kept}
        entries = {entry["round"]: entry for entry in data if "flowodds" in entry}
        for index, estimate in enumerate(duels.race.result().estimates):
            number, dollars = self._rounds[index], self._dollars[index]
            if number in in_full or not (index in duels.broken or estimate.measurements):
                continue
            score, notes = _verdict(estimate, index in duels.broken)
            entry = utils.create_result_data(number, score, dollars / max(self._runs[index], 1), dollars)
            entries[number] = {**entry, "time": entries.get(number, entry)["time"], "flowodds": notes}
        data[:] = [*kept, *entries.values()]
        utils.save_results(utils.get_results_file_path(self._folder), data)

    def _log_errors(self, duels: Duels, index: int) -> None:
        """AFlow shows a round's log to the optimizer when it builds on that round."""
        errors = [
            {"error": finding.message, "file": finding.part, "line": finding.line}
            for finding in check(duels.race.candidates[index])
            if finding.severity == "error"
        ]
        log = self._round_folder(self._rounds[index]) / "log.json"
        log.write_text(json.dumps(errors, indent=4), encoding="utf-8")


def _verdict(estimate: Estimate, broken: bool) -> tuple[float, dict[str, Any]]:
    if broken:
        return 0.0, {"status": "broken", "measurements": estimate.measurements}
    interval = [estimate.low, estimate.high]
    return estimate.mean, {"status": "estimated", "interval": interval, "measurements": estimate.measurements}


def _model_name(config: Any) -> str | None:
    """AFlow takes a name, a dict or an LLMConfig."""
    if isinstance(config, str):
        return config
    return config.get("model") if isinstance(config, Mapping) else getattr(config, "model", None)
