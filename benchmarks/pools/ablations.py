"""Which views, backbones and additions matter, and whether pretraining does, over three seeds.

    python benchmarks/pools/ablations.py CORPUS [--part views|pretraining]

Each model is one network, trained on ADAS, AFlow and the prompt pools of folds 0 to 2 and tested on folds 3
and 4. Cells give the mean within-run Spearman and its standard deviation over seeds.
"""

import argparse
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from corpus import PROMPT_POOLS, SEARCHES, Pool, load_corpus, without_benchmarks
from figures import mean_over_sets, predict_scores, ranking

from flowodds_training.checkpoints import Checkpoints
from flowodds_training.examples import Examples
from flowodds_training.fitting import fit, workflows_to_pretrain_on
from flowodds_training.liveness import view_effects
from flowodds_training.model import Model
from flowodds_training.pretraining import pretrain
from flowodds_training.recipe import Recipe

TESTED, SEEDS = (3, 4), (0, 1, 2)
COLUMNS = {"ADAS": ["adas"], "AFlow": ["aflow"], "Prompt pools": PROMPT_POOLS}
TEXT_ONLY = Recipe(members=1, epochs=12, pretrain_epochs=0, linear_share=0.0, facts=False, screen=False)
VARIANTS = {
    "All views, GCN": {},
    "The same, trained twice as long": {"epochs": 2 * TEXT_ONLY.epochs},
    "Graph view only": {"views": "graph"},
    "Node prompts only": {"views": "graph", "node_views": "prompts"},
    "Code view only": {"views": "code"},
    "Prompt view only": {"views": "prompt"},
    "Final view only": {"views": "final"},
    "GAT": {"backbone": "gat"},
    "GCN-II": {"backbone": "gcn2"},
    "Graph Transformer": {"backbone": "transformer"},
    "Dir-GNN": {"backbone": "dirgnn"},
    "No edges": {"backbone": "mlp"},
    "With traced facts": {"facts": True},
    "With traced facts, and Adam's coupled decay": {
        "facts": True,
        "decoupled_decay": False,
        "weight_decay": 1e-3,
    },
    "With traced facts and the linear model": {"facts": True, "linear_share": Recipe().linear_share},
}
LABEL_SHARES = (0.1, 0.3, 1.0)
PRETRAIN_EPOCHS = 20  # as in the paper


def cells(models: Iterable[Model], examples: Examples, pools: list[Pool]) -> list[str]:
    found = [ranking(pools, predict_scores(model, examples, pools)) for model in models]
    values = [[mean_over_sets(results, sets, TESTED).value for results in found] for sets in COLUMNS.values()]
    return [f"{np.mean(own):z.3f} ± {np.std(own, ddof=1):.3f}" for own in values]


def compare_views(training: Examples, pools: list[Pool]) -> None:
    print("| Variant |", " | ".join(COLUMNS), "| Weakest view's effect, in logits |\n" + "|---" * 5 + "|")
    for name, settings in VARIANTS.items():
        models = [fit(training, TEXT_ONLY.changed(settings | {"seed": seed})) for seed in SEEDS]
        weakest = min(min(view_effects(model.network, training.featurizer).values()) for model in models)
        print("|", " | ".join([name, *cells(models, training, pools), f"{weakest:.1g}"]), "|", flush=True)


def compare_pretraining(training: Examples, pools: list[Pool]) -> None:
    print("\n| Labels | Encoder |", " | ".join(COLUMNS), "|\n" + "|---" * 5 + "|")
    recipes, encoders = [replace(TEXT_ONLY, seed=seed) for seed in SEEDS], []
    for recipe in recipes:
        features = [training.features[index] for index in workflows_to_pretrain_on(training, recipe.seed)]
        longer = replace(recipe, pretrain_epochs=PRETRAIN_EPOCHS)
        encoders.append(pretrain(features, longer, torch.device("cpu"), Checkpoints(None, "")).state_dict())
    for share in LABEL_SHARES:
        parts = [training.subset(labelled(training, share, seed)) for seed in SEEDS]
        # Fewer labels make shorter epochs.
        epochs = round(TEXT_ONLY.epochs / share**0.5)
        for name, starts in (("pretrained", encoders), ("random", [None] * len(SEEDS))):
            triples = zip(parts, recipes, starts, strict=True)
            models = [
                fit(part, replace(recipe, epochs=epochs), encoder=start) for part, recipe, start in triples
            ]
            print("|", " | ".join([f"{share:.0%}", name, *cells(models, training, pools)]), "|", flush=True)


def labelled(training: Examples, share: float, seed: int) -> np.ndarray:
    """Whole runs lose their labels, because a run's few rows would hardly be comparable with each other."""
    random, sources = np.random.default_rng(seed), np.array([run.source for run in training.runs])
    used, kept = np.unique(training.row_run[training.rows]), []
    for source in np.unique(sources[used]):
        runs = random.permutation(used[sources[used] == source])
        kept += runs[: max(1, round(share * len(runs)))].tolist()
    return np.isin(training.pair_run, kept)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--part", choices=["views", "pretraining"])
    options = parser.parse_args()
    examples, pools = load_corpus(options.corpus)
    sources = (*SEARCHES, *PROMPT_POOLS)
    wanted = np.array([run.source in sources for run in examples.runs])[examples.pair_run]
    training = examples.subset(wanted & without_benchmarks(examples, TESTED))
    tested = [pool for pool in pools if pool.run.fold in TESTED and pool.run.source in sources]
    if options.part != "pretraining":
        compare_views(training, tested)
    if options.part != "views":
        compare_pretraining(training, tested)


if __name__ == "__main__":
    main()
