"""Which views, backbones and additions matter, on held-out runs.

    python benchmarks/ablations.py DATASET [--folds 3,4]

Each row equals `flowodds evaluate DATASET --folds 3,4` with that row's settings and SMALL given as --set.
"""

import argparse
from pathlib import Path

from flowodds.readers import load_dataset
from flowodds_training.encoders import build_featurizer, default_cache
from flowodds_training.evaluation.holdout import hold_out
from flowodds_training.evaluation.splits import make_folds
from flowodds_training.evaluation.summary import show, summarise
from flowodds_training.examples import build_examples
from flowodds_training.fitting import fit
from flowodds_training.recipe import Recipe

SMALL = {"members": 1, "epochs": 4, "pretrain_epochs": 0, "linear_share": 0, "facts": False}
VARIANTS = {
    "All views, GCN": {},
    "Graph view only": {"views": "graph"},
    "Node prompts only": {"views": "graph", "node_views": "prompts"},
    "Code view only": {"views": "code"},
    "Prompt view only": {"views": "prompt"},
    "GAT": {"backbone": "gat"},
    "GCN-II": {"backbone": "gcn2"},
    "Graph Transformer": {"backbone": "transformer"},
    "Dir-GNN": {"backbone": "dirgnn"},
    "No edges": {"backbone": "mlp"},
    "With traced facts": {"facts": True},
    "With traced facts and the linear model": {"facts": True, "linear_share": 0.6},
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--folds", default="3,4")
    options = parser.parse_args()
    examples = build_examples(load_dataset(options.dataset), build_featurizer(Recipe(), default_cache()))
    folds = [fold for fold in make_folds(examples, "run") if fold.name in options.folds.split(",")]
    print("| Variant | Settings | ADAS Spearman | AFlow Spearman |\n|---|---|---|---|")
    for name, settings in VARIANTS.items():
        recipe = Recipe().changed(SMALL | settings)
        held_out = hold_out(examples, folds, lambda part, _, recipe=recipe: {"model": fit(part, recipe)})
        figures = {table.title: show(table.figures["model"].get("Spearman")) for table in summarise(held_out)}
        changes = " ".join(f"`{key}={str(value).lower()}`" for key, value in settings.items())
        print(f"| {name} | {changes} | {figures.get('adas')} | {figures.get('aflow')} |", flush=True)


if __name__ == "__main__":
    main()
