"""How well the shipped recipe ranks pools and tasks that it never saw, beside trivial baselines.

    python benchmarks/pools/ranking.py CORPUS --models DIR

CORPUS is the output of scripts/build_corpus.py. Each fold has three models, which are trained into DIR unless
they are there: benchmarks-K for the prompt, LLM and agent pools, runs-K for AFlow and ADAS, and alone-K for
the network by itself. Several processes can share the training, each with --train NAME,NAME.
"""

import argparse
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import figures
import numpy as np
from adapting_to_prompts import after_adapting
from corpus import (
    AGENT_POOLS,
    LLM_POOLS,
    PROMPT_POOLS,
    SEARCHES,
    Pool,
    load_corpus,
    set_of,
    without_benchmarks,
    without_runs,
)
from figures import Result, mean_over_sets, paired, predict_scores, ranking

from flowodds import Scorer
from flowodds_training.card import write_card
from flowodds_training.evaluation.summary import show
from flowodds_training.examples import Examples
from flowodds_training.fitting import fit
from flowodds_training.model import Model
from flowodds_training.recipe import Recipe
from flowodds_training.storing import load_model, save_model

FOLDS, UNTOUCHED = range(5), (3, 4)
NETWORK_ALONE = Recipe(members=1, linear_share=0.0, facts=False, screen=False)
MODEL = "flowodds"
# By the kind of figure, and then by predictor.
Results = dict[str, dict[str, list[Result]]]


def fold_model(examples: Examples, folder: Path) -> Model:
    if not folder.exists():
        kind, fold = folder.name.split("-")
        training = examples.subset(
            (without_runs if kind == "runs" else without_benchmarks)(examples, [int(fold)])
        )
        model = fit(training, NETWORK_ALONE if kind == "alone" else Recipe())
        save_model(
            model, examples.featurizer, folder, write_card(training, f"Trained without fold {fold}.", None)
        )
    return load_model(folder)[0]


def judge(examples: Examples, pools: list[Pool], models: Path) -> Results:
    results: Results = defaultdict(lambda: defaultdict(list))

    def record(kind: str, predictor: str, judged: list[Pool], predicted: list[np.ndarray]) -> None:
        results[kind][predictor] += ranking(judged, predicted)
        results[f"valid {kind}"][predictor] += ranking(judged, predicted, valid_only=True)

    for fold in FOLDS:
        searches = [pool for pool in pools if pool.run.fold == fold and pool.run.source in SEARCHES]
        newer = [pool for pool in pools if pool.run.fold == fold and pool.run.source not in SEARCHES]
        by_run, model, alone = (
            fold_model(examples, models / f"{kind}-{fold}") for kind in ("runs", "benchmarks", "alone")
        )
        record(
            "ranking",
            MODEL,
            searches + newer,
            predict_scores(by_run, examples, searches) + predict_scores(model, examples, newer),
        )
        for name, baseline in figures.baselines(examples).items():
            record("ranking", name, searches + newer, [baseline(pool) for pool in searches + newer])

        with_llms = [pool for pool in newer if pool.run.source in LLM_POOLS + AGENT_POOLS]
        table_only = Model(
            model.network, replace(model.memory, llm_corrections=0 * model.memory.llm_corrections)
        )
        record("unmet", MODEL, with_llms, predict_scores(table_only, examples, with_llms))

        record("alone", MODEL, newer, predict_scores(alone, examples, newer))
        record(
            "shuffled",
            MODEL,
            newer,
            predict_scores(alone, figures.with_shuffled_text(examples, newer), newer),
        )

        with_tasks = [pool for pool in newer if figures.shows_difficulty(examples, pool)]
        lengths = [-np.array([len(examples.tasks[task].text) for task in pool.tasks]) for pool in with_tasks]
        results["tasks"][MODEL] += figures.difficulty(
            with_tasks, figures.predict_ease(model, examples, with_tasks)
        )
        results["tasks"]["Length"] += figures.difficulty(with_tasks, lengths)

        scorer = Scorer.load(models / f"benchmarks-{fold}")
        for pool in (pool for pool in newer if pool.run.source in PROMPT_POOLS):
            for kind, keep in (("adapted", np.ones_like(pool.valid)), ("valid adapted", pool.valid)):
                for name, value in after_adapting(scorer, examples, pool, keep).items():
                    results[kind][name or MODEL].append(Result(pool, value))
    results["gain"][MODEL] = paired(results["alone"][MODEL], results["shuffled"][MODEL])
    results["over length"][MODEL] = paired(
        results["valid ranking"][MODEL], results["valid ranking"]["Length"]
    )
    return results


def print_tables(results: Results) -> None:
    baselines = [name for name in results["ranking"] if name != MODEL]

    def row(title: str, kind: str, sets: Collection[str] | None) -> None:
        own = results[kind][MODEL]
        runs = sum(sets is None or set_of(pool) in sets for pool, _ in own)
        cells = [show(mean_over_sets(own, sets, folds)) for folds in (FOLDS, UNTOUCHED)]
        others = [mean_over_sets(results[kind].get(name, []), sets, FOLDS).value for name in baselines]
        print(
            "|",
            " | ".join([title, str(runs), *cells, *("" if np.isnan(v) else f"{v:z.2f}" for v in others)]),
            "|",
        )

    def header() -> None:
        print(f"\n| Mean within-run Spearman | Runs | {MODEL} | Folds 3 and 4 |", " | ".join(baselines), "|")
        print("|---" * (4 + len(baselines)) + "|")

    print("Replayed from recorded outcomes, with 95% intervals.")
    header()
    row("LLM pools", "ranking", LLM_POOLS)
    row("The same, as if training had met none of the LLMs", "unmet", LLM_POOLS)
    row("Agent pools", "ranking", AGENT_POOLS)
    row("The same, as if training had met none of the LLMs", "unmet", AGENT_POOLS)
    row("Prompt pools", "ranking", PROMPT_POOLS)
    row("The same, without corrupted and invalid prompts", "valid ranking", PROMPT_POOLS)
    row("The same, less length's figure (paired)", "over length", PROMPT_POOLS)
    row("Prompt pools, after `adapt` on 20 other prompts", "adapted", PROMPT_POOLS)
    row("The same, without corrupted and invalid prompts", "valid adapted", PROMPT_POOLS)
    row("Task difficulty", "tasks", None)
    row("ADAS", "ranking", ["adas"])
    row("AFlow", "ranking", ["aflow"])
    row("The network alone, over all prompt, LLM and agent pools", "alone", None)
    row("The same, with shuffled text", "shuffled", None)
    row("The difference (paired)", "gain", None)
    header()
    for kind, title in (("ranking", "`{}`"), ("adapted", "`{}`, after `adapt`"), ("tasks", "Tasks of `{}`")):
        for name in sorted({set_of(pool) for pool, _ in results[kind][MODEL]} - set(SEARCHES)):
            row(title.format(name), kind, [name])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--models", type=Path, required=True)
    parser.add_argument("--train", help="only train these models")
    options = parser.parse_args()
    examples, pools = load_corpus(options.corpus)
    if options.train:
        for name in options.train.split(","):
            fold_model(examples, options.models / name)
    else:
        print_tables(judge(examples, pools, options.models))


if __name__ == "__main__":
    main()
