"""The token table against the transformer that it was distilled from, on the prompt pools.

    python benchmarks/pools/text_encoders.py CORPUS

The pools are sampled down, since the transformer would take hours on a CPU. Each model is the shipped recipe
with one network and no screen, trained on folds 0 to 2 and tested on 3 and 4.
"""

import argparse
import gc
import random
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from ablations import SEEDS, TESTED
from corpus import PROMPT_POOLS, find_pools, without_benchmarks
from figures import mean_over_sets, predict_scores, ranking

from flowodds.dataset import Dataset
from flowodds.readers import load_dataset
from flowodds_training.encoders import build_featurizer, default_cache
from flowodds_training.examples import benchmark_of, build_examples
from flowodds_training.fitting import fit
from flowodds_training.recipe import Recipe

MOST_RUNS, MOST_PROMPTS = 60, 50  # of one set, and of one run
SAMPLE_TASKS = 8  # of a benchmark that was scored as a whole
RECIPES = {
    "Token table": Recipe(members=1, screen=False),
    "Transformer": Recipe(members=1, screen=False, static_dimension=0),
}


def sample(corpus: Dataset) -> Dataset:
    rng, runs, prompts = random.Random(0), {}, defaultdict(set)
    for source in PROMPT_POOLS:
        own = [run for run in corpus.runs.values() if run.source == source]
        runs |= {run.id: run for run in rng.sample(own, min(MOST_RUNS, len(own)))}
    outcomes = [outcome for outcome in corpus.outcomes if outcome.run in runs]
    for outcome in outcomes:
        prompts[outcome.run].add(outcome.workflow_id)
    kept = {run: set(rng.sample(sorted(ids), min(MOST_PROMPTS, len(ids)))) for run, ids in prompts.items()}
    outcomes = [outcome for outcome in outcomes if outcome.workflow_id in kept[outcome.run]]
    workflows = {outcome.workflow_id: corpus.workflows[outcome.workflow_id] for outcome in outcomes}
    used = {outcome.task_id for outcome in outcomes}
    unsampled = Counter({outcome.benchmark: SAMPLE_TASKS for outcome in outcomes if outcome.task_id is None})
    tasks = {}
    for task in corpus.tasks.values():
        if task.id in used or unsampled[benchmark_of(task)] > 0:
            tasks[task.id] = task
            unsampled[benchmark_of(task)] -= 1
    return Dataset(workflows, tasks, outcomes, runs)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    gc.disable()  # it would walk the millions of outcomes again and again
    dataset = sample(load_dataset(parser.parse_args().corpus))
    gc.enable()
    print(f"Replayed: {len(dataset.workflows):,} prompts in {len(dataset.runs)} runs")
    print("| Encoder | Spearman, folds 3 and 4 | CPU seconds to read the texts, unless they are cached |")
    for name, recipe in RECIPES.items():
        featurizer = build_featurizer(recipe, default_cache())
        start = time.process_time()
        examples = build_examples(dataset, featurizer)
        seconds = time.process_time() - start
        pools = [pool for pool in find_pools(examples, ()) if pool.run.fold in TESTED]
        training = examples.subset(without_benchmarks(examples, TESTED))
        models = (fit(training, recipe.changed({"seed": seed})) for seed in SEEDS)
        found = [ranking(pools, predict_scores(model, examples, pools)) for model in models]
        values = [mean_over_sets(results, PROMPT_POOLS, TESTED).value for results in found]
        print(
            f"| {name} | {np.mean(values):.3f} ± {np.std(values, ddof=1):.3f} | {seconds:.0f} |", flush=True
        )


if __name__ == "__main__":
    main()
