"""Run one round on one problem, with AFlow's own benchmark classes."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flowodds import CandidateCrash
from flowodds.errors import InputError
from flowodds.readers.task_files import with_context
from flowodds_search.integrations.hosts import endpoint_failure, import_host, is_own_fault

_TEXT_FIELDS = ("question", "problem", "prompt", "input", "text", "context")


def open_benchmark(evaluator: Any, dataset: str, folder: Path) -> Any:
    """The validation split, logging its mistakes in a round's folder."""
    if dataset not in evaluator.dataset_configs:
        raise InputError(f"AFlow's Evaluator has no dataset {dataset!r}")
    path = evaluator._get_data_path(dataset, False)
    return evaluator.dataset_configs[dataset](name=dataset, file_path=path, log_path=str(folder))


def problem_text(problem: Mapping[str, Any]) -> str:
    """The text that `flowodds import` reads from the result files, so that the two agree."""
    for name in _TEXT_FIELDS:
        if isinstance(text := problem.get(name), str) and text.strip():
            return with_context(text.strip(), problem.get("context"))
    raise InputError(f"a problem has none of the fields {', '.join(_TEXT_FIELDS)}; pass task_text=")


class Runner:
    """One round's workflow within one event loop, and the rows that it has produced there."""

    def __init__(self, benchmark: Any, workflow: Any) -> None:
        self._benchmark, self._workflow = benchmark, workflow
        self._columns = benchmark.get_result_columns()
        self.rows: list[tuple[Any, ...]] = []

    async def score(self, problem: Mapping[str, Any]) -> float:
        """AFlow scores every exception as 0. Watch the workflow, and raise those that are outages."""
        if isinstance(self._workflow, Exception):
            raise self._workflow if is_outage(self._workflow) else CandidateCrash(repr(self._workflow))
        failures: list[Exception] = []

        async def watched(*arguments: Any, **keywords: Any) -> Any:
            # AFlow retries, and only the last attempt counts.
            failures.clear()
            try:
                return await self._workflow(*arguments, **keywords)
            except Exception as error:
                failures.append(error)
                raise

        row = await self._benchmark.evaluate_problem(problem, watched)
        if failures and is_outage(failures[0]):
            raise failures[0]
        self.rows.append(row)
        return row[self._columns.index("score")]

    def save(self) -> float:
        """Write the rows as one of AFlow's result files, and return their cost in dollars."""
        return float(self._benchmark.save_results_to_csv(self.rows, self._columns)[2]) if self.rows else 0.0


def is_outage(error: BaseException) -> bool:
    """Whether the LLM service is behind an exception, however retries have wrapped it."""
    if failure := endpoint_failure(error):
        return not is_own_fault(failure)
    return isinstance(error, import_host("openai", "aflow").OpenAIError)
