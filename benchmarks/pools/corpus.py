"""The corpus as pools of rival candidates, and what a model that judges one may be trained on."""

import gc
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flowodds.dataset import Dataset, Run
from flowodds.readers import load_dataset
from flowodds_training.encoders import build_featurizer, default_cache
from flowodds_training.evaluation.holdout import common_tasks
from flowodds_training.evaluation.summary import MIN_WORKFLOWS
from flowodds_training.examples import Examples, Indices, Mask, build_examples
from flowodds_training.recipe import Recipe

LLM_POOLS = ("zeroeval", "mmlu-pro", "reasoning-gym")
AGENT_POOLS = ("medagents", "mapcoder", "agent-evals", "secretagent", "agent-psychometrics")
PROMPT_POOLS = ("capo-test", "promptbench", "multi-prompt", "gepa-mutations")
SEARCHES = ("adas", "aflow")
_TASKS_TO_RANK_ON = 64
# Names for one benchmark, or for benchmarks that were made from each other.
_SAME_BENCHMARK = {
    **dict.fromkeys(("mgsm", "unknown"), "gsm8k"),
    "hover": "hotpotqa",
    "sst-5": "sst2",
    "med_qa": "medqa",
    "medmc_qa": "medmcqa",
    "livebench-math": "math",
}


class Pool(NamedTuple):
    """One primary run. `labels` is [rows, tasks], with NaN for gaps, on the tasks that most rows have."""

    run: Run
    rows: Indices
    workflows: Indices
    tasks: Indices
    labels: np.ndarray
    valid: Mask  # not corrupted on purpose, and not judged an invalid paraphrase

    @property
    def scores(self) -> np.ndarray:
        return np.nanmean(self.labels, axis=1)

    @property
    def sample_tasks(self) -> Indices:
        return np.random.default_rng(0).permutation(self.tasks)[:_TASKS_TO_RANK_ON]


def load_corpus(folder: Path) -> tuple[Examples, list[Pool]]:
    gc.disable()  # it would walk the millions of outcomes again and again
    dataset = load_dataset(folder)
    examples = build_examples(dataset, build_featurizer(Recipe(), default_cache()))
    pools = find_pools(examples, invalid_prompts(dataset))
    gc.freeze()
    gc.enable()
    return examples, pools


def invalid_prompts(dataset: Dataset) -> set[str]:
    return {
        outcome.workflow_id
        for outcome in dataset.outcomes
        if (extra := outcome.extra)
        and (
            extra.get("valid_paraphrase") == "0"
            or extra.get("kind", "clean") not in ("clean", "back-translation")
        )
    }


def find_pools(examples: Examples, invalid: Collection[str]) -> list[Pool]:
    pools = []
    for number, rows in examples.rows_by_run():
        run = examples.runs[number]
        if not run.primary or run.fold is None:
            continue
        tasks, labels = common_tasks(examples, rows)
        workflows = [examples.workflows[index] for index in examples.row_workflow[rows]]
        keep = np.array([workflow.extra.get("generation") != "initial" for workflow in workflows])
        keep &= ~np.isnan(labels).all(axis=1)
        if keep.any():
            valid = np.array([workflow.id not in invalid for workflow in workflows])
            pools.append(
                Pool(run, rows[keep], examples.row_workflow[rows[keep]], tasks, labels[keep], valid[keep])
            )
    return pools


def set_of(pool: Pool) -> str:
    return "adas, unknown benchmark" if pool.run.benchmark == "unknown" else pool.run.source


def can_be_ranked(scores: np.ndarray) -> bool:
    return len(scores) >= MIN_WORKFLOWS and np.ptp(scores.round(6)) > 0


def without_runs(examples: Examples, folds: Collection[int]) -> Mask:
    """The pairs to train on for judging the AFlow and ADAS runs of these folds."""
    return np.array([run.fold not in folds for run in examples.runs])[examples.pair_run]


def without_benchmarks(examples: Examples, folds: Collection[int]) -> Mask:
    """The pairs to train on for judging the other pools: nothing on their benchmarks or tasks, in any set."""
    judged = np.array([run.fold in folds and run.source not in SEARCHES for run in examples.runs])
    names = np.array([_benchmark(run) for run in examples.runs])
    allowed = without_runs(examples, folds) & ~np.isin(names, names[judged])[examples.pair_run]
    numbers: dict[str, int] = defaultdict(lambda: len(numbers))
    texts = np.array([numbers["".join(task.text.lower().split()) or task.id] for task in examples.tasks])
    met = np.zeros(len(numbers), bool)
    met[texts[examples.pair_task[judged[examples.pair_run]]]] = True
    return allowed & ~met[texts[examples.pair_task]]


def _benchmark(run: Run) -> str:
    name = (run.benchmark or run.id).lower().removesuffix("-et")
    return "mmlu" if name.startswith("mmlu") else _SAME_BENCHMARK.get(name, name)
