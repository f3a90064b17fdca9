"""Within-run Spearman of a model and of trivial baselines, averaged within a set and then over sets."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from corpus import SEARCHES, Pool, can_be_ranked, set_of

from flowodds.checks import check
from flowodds.inference.llms import LlmTable
from flowodds_training.evaluation.metrics import Estimate, spearman
from flowodds_training.examples import Examples
from flowodds_training.model import Model

_RESAMPLES = 2000
_MIN_TASKS = 20
_WORKFLOWS_PER_TASK = 16


class Result(NamedTuple):
    pool: Pool
    value: float


def predict_scores(model: Model, examples: Examples, pools: Sequence[Pool]) -> list[np.ndarray]:
    grids = predict_grids(model, examples, [(pool.workflows, pool.sample_tasks) for pool in pools])
    return [grid.mean(axis=1, dtype=float) for grid in grids]


def predict_ease(model: Model, examples: Examples, pools: Sequence[Pool]) -> list[np.ndarray]:
    grids = predict_grids(
        model, examples, [(pool.workflows[:_WORKFLOWS_PER_TASK], pool.tasks) for pool in pools]
    )
    return [grid.mean(axis=0, dtype=float) for grid in grids]


def predict_grids(
    model: Model, examples: Examples, grids: list[tuple[np.ndarray, np.ndarray]]
) -> list[np.ndarray]:
    if not grids:
        return []
    workflows = np.concatenate([np.repeat(own, len(tasks)) for own, tasks in grids])
    odds = model.odds(examples, workflows, np.concatenate([np.tile(tasks, len(own)) for own, tasks in grids]))
    ends = np.cumsum([len(own) * len(tasks) for own, tasks in grids])
    return [
        part.reshape(len(own), -1) for part, (own, _) in zip(np.split(odds, ends[:-1]), grids, strict=True)
    ]


def ranking(
    pools: Iterable[Pool], predictions: Iterable[np.ndarray], *, valid_only: bool = False
) -> list[Result]:
    results = []
    for pool, predicted in zip(pools, predictions, strict=True):
        keep = pool.valid if valid_only else slice(None)
        if can_be_ranked(pool.scores[keep]):
            results.append(Result(pool, spearman(predicted[keep], pool.scores[keep])))
    return results


def shows_difficulty(examples: Examples, pool: Pool) -> bool:
    """AFlow's folds hold out runs and not benchmarks, and some sets record no task text."""
    if pool.run.source in SEARCHES or examples.row_whole[pool.rows[0]] or len(pool.tasks) < _MIN_TASKS:
        return False
    tasks = [examples.tasks[index] for index in pool.tasks]
    has_text = all(task.text and not task.data.get("description") for task in tasks)
    return has_text and np.ptp(np.nanmean(pool.labels, axis=0)) > 0


def difficulty(pools: Iterable[Pool], predictions: Iterable[np.ndarray]) -> list[Result]:
    pairs = zip(pools, predictions, strict=True)
    return [Result(pool, spearman(predicted, np.nanmean(pool.labels, axis=0))) for pool, predicted in pairs]


def baselines(examples: Examples) -> dict[str, Callable[[Pool], np.ndarray]]:
    table, workflows = LlmTable.load(), examples.workflows

    def price(pool: Pool) -> np.ndarray:
        """An LLM without a price counts as the pool's median one."""
        prices = np.array(
            [
                sum(share * (table.lookup(name).usd_out or np.nan) for name, share in llms) or np.nan
                for llms in (examples.features[index].llms for index in pool.workflows)
            ]
        )
        known = ~np.isnan(prices)
        return np.where(known, prices, np.median(prices[known]) if known.any() else 0)

    def each(measure: Callable[[int], float]) -> Callable[[Pool], np.ndarray]:
        return lambda pool: np.array([measure(index) for index in pool.workflows], float)

    return {
        "Length": each(lambda index: sum(len(node.prompt) for node in workflows[index].nodes)),
        "Price": price,
        "Calls": each(lambda index: workflows[index].llm_calls[1]),
        "`check` alone": each(lambda index: float(not check(workflows[index])) - examples.broken[index]),
    }


def with_shuffled_text(examples: Examples, pools: Iterable[Pool], seed: int = 0) -> Examples:
    """Each workflow keeps its steps and edges, and gets the embedded texts of a random rival."""
    random, features = np.random.default_rng(seed), list(examples.features)
    for pool in pools:
        for own, other in zip(pool.workflows, random.permutation(pool.workflows), strict=True):
            donor, steps = examples.features[other], len(features[own].node_prompts)
            picked = random.integers(len(donor.node_prompts), size=steps)
            texts = {name: getattr(donor, name) for name in ("code", "prompts", "final_prompt", "style")}
            texts |= {
                name: getattr(donor, name)[picked]
                for name in ("node_prompts", "node_operators", "node_calls")
            }
            features[own] = features[own]._replace(**texts)
    return replace(examples, features=features)


def mean_over_sets(
    results: Iterable[Result], sets: Collection[str] | None, folds: Collection[int]
) -> Estimate:
    """The interval resamples whole families within each set, since a family's runs share their candidates."""
    by_set: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for pool, value in results:
        if (sets is None or set_of(pool) in sets) and pool.run.fold in folds:
            by_set[set_of(pool)][pool.run.family].append(value)
    if not by_set:
        return Estimate(np.nan)
    random, means, draws = np.random.default_rng(0), [], []
    for families in by_set.values():
        sums, sizes = np.array([(sum(values), len(values)) for values in families.values()]).T
        picks = random.integers(len(sums), size=(_RESAMPLES, len(sums)))
        means.append(sums.sum() / sizes.sum())
        draws.append(sums[picks].sum(axis=1) / sizes[picks].sum(axis=1))
    low, high = np.quantile(np.mean(draws, axis=0), [0.025, 0.975]).tolist()
    return Estimate(float(np.mean(means)), *((low, high) if high - low > 1e-9 else ()))


def paired(first: Iterable[Result], second: Iterable[Result]) -> list[Result]:
    return [Result(one.pool, one.value - other.value) for one, other in zip(first, second, strict=True)]
