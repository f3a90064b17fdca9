"""`flowodds evaluate`."""

from __future__ import annotations

import json
import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from flowodds.errors import InputError
from flowodds.storage.versions import EVALUATION_FIGURES
from flowodds_training.card import write_card
from flowodds_training.commands.job import Job
from flowodds_training.evaluation import plots, summary
from flowodds_training.evaluation.holdout import HeldOut, hold_out
from flowodds_training.evaluation.splits import Fold, default_split, make_folds, with_fewer_labels
from flowodds_training.examples import Examples, build_examples
from flowodds_training.fitting import choose_device, fit
from flowodds_training.model import Model
from flowodds_training.pretraining import load_encoder_weights
from flowodds_training.storing import load_model, save_model


class Plan(NamedTuple):
    split: str | None
    folds: list[str] | None
    apart: list[str] | None
    by: str
    scorer: Path | None
    encoder: Path | None
    label_shares: list[float]
    out: Path | None
    save_models: Path | None


def evaluate(job: Job, plan: Plan) -> None:
    if plan.out:
        plan.out.mkdir(parents=True, exist_ok=True)
    results = {1.0: _judge_folder(job, plan, plan.scorer)} if plan.scorer else _judge_recipe(job, plan)
    group = summary.by_source if plan.by == "source" else summary.by_benchmark
    tables = {share: summary.summarise(held_out, group) for share, held_out in results.items()}
    figures: dict[str, Any] = {"version": EVALUATION_FIGURES.version, "by_label_share": {}}
    for share, held_out in results.items():
        shown = tables[share] + (summary.summarise(held_out, group, plan.apart) if plan.apart else [])
        if plan.label_shares:
            click.echo(f"\nWith {share:.0%} of the training labels:")
        for table in shown:
            click.echo("\n" + summary.render(table))
        figures["by_label_share"][share] = [_plain(asdict(table)) for table in shown]
    if plan.out:
        (plan.out / "figures.json").write_text(json.dumps(figures, indent=1), "utf-8")
        plots.plot_calibration(results[max(results)], plan.out / "calibration.png")
        if plan.label_shares:
            ranked = any(table.ranked_runs > 1 for table in tables[max(tables)])
            name = "Spearman" if ranked else "accuracy"
            plots.plot_label_efficiency(tables, name, plan.out / "label-efficiency.png")


def _judge_folder(job: Job, plan: Plan, folder: Path) -> HeldOut:
    training_options = (
        job.preset,
        job.changes,
        plan.split,
        plan.folds,
        plan.apart,
        plan.encoder,
        plan.save_models,
    )
    if any(training_options) or plan.label_shares:
        raise click.UsageError(
            "--scorer judges a finished model on all the data, so it takes no training options"
        )
    model, featurizer = load_model(folder)
    examples = build_examples(job.dataset(), featurizer, job.model)
    click.echo(
        "Recorded outcomes, with 95% intervals. They only count as held out if the model never saw them."
    )
    everything = np.ones(len(examples), bool)
    return hold_out(examples, [Fold("all", ~everything, everything)], lambda *_: {"model": model})


def _judge_recipe(job: Job, plan: Plan) -> dict[float, HeldOut]:
    recipe, device = job.recipe(), choose_device(job.device)
    encoder = load_encoder_weights(plan.encoder, recipe) if plan.encoder else None
    dataset, featurizer = job.dataset(), job.featurizer()
    examples = build_examples(dataset, featurizer, job.model)
    split = plan.split or default_split(examples)
    folds = make_folds(examples, split)
    names = [fold.name for fold in folds]
    if unknown := {*(plan.folds or ()), *(plan.apart or ())} - set(names):
        raise InputError(f"there is no fold {min(unknown)!r}; the folds are {', '.join(names)}")
    folds = [fold for fold in folds if fold.name in (plan.folds or names)]
    click.echo(f"Recorded outcomes, held out by {split}, with 95% intervals.")

    def train_on_all(training: Examples, fold: Fold) -> dict[str, Model]:
        model = fit(training, recipe, encoder=encoder, device=device)
        if plan.save_models:
            card = write_card(training, f"Trained without fold {fold.name}.", None)
            save_model(model, featurizer, plan.save_models / f"fold-{fold.name.replace('/', '-')}", card)
        return {"model": model}

    def train_both_ways(labelled: Examples, fold: Fold) -> dict[str, Model]:
        unlabelled = examples.subset(next(full.train for full in folds if full.name == fold.name))
        return {
            "pretrained": fit(
                labelled, recipe.pretraining(), encoder=encoder, unlabelled=unlabelled, device=device
            ),
            "not pretrained": fit(labelled, replace(recipe, pretrain_epochs=0), device=device),
        }

    if plan.label_shares:
        return {
            share: hold_out(examples, with_fewer_labels(examples, folds, share), train_both_ways)
            for share in plan.label_shares
        }
    return {1.0: hold_out(examples, folds, train_on_all)}


def _plain(value: Any) -> Any:
    """JSON has no NaN and no named tuples."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return None if isinstance(value, float) and math.isnan(value) else value
