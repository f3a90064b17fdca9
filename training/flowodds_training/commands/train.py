"""`flowodds train`, `pretrain` and `export`."""

from __future__ import annotations

import shutil
from pathlib import Path

import click

from flowodds.cli.recorded import unreadable_among
from flowodds.digest import digest
from flowodds.errors import InputError
from flowodds.escaping import terminal_text
from flowodds.features import Featurizer
from flowodds.inference.folder import MODEL_CARD, locate
from flowodds.readers import load
from flowodds_training.card import write_card
from flowodds_training.checkpoints import Checkpoints
from flowodds_training.commands.job import Job
from flowodds_training.examples import build_examples
from flowodds_training.fine_tuning import fine_tuning_recipe, report_on_held_out
from flowodds_training.fitting import choose_device, fit
from flowodds_training.liveness import dead_views
from flowodds_training.model import Model
from flowodds_training.pretraining import load_encoder_weights, pretrain, save_encoder
from flowodds_training.storing import load_model, require_replaceable, save_model


def train(job: Job, out: Path, start_folder: Path | None, encoder_file: Path | None) -> None:
    require_replaceable(out)
    device, checkpoints = choose_device(job.device), _checkpoint_folder(out)
    if job.preset:
        recipe, start = job.recipe(), None
        dataset, featurizer = job.dataset(), job.featurizer()
    else:
        start, featurizer = load_model(locate(start_folder))
        recipe, dataset = fine_tuning_recipe(start.network.recipe, job.changes), job.dataset()
    encoder = load_encoder_weights(encoder_file, recipe) if encoder_file else None
    examples = build_examples(dataset, featurizer, job.model)
    resuming = ", resuming from its checkpoints" if checkpoints.is_dir() else ""
    click.echo(
        f"Training on {len(examples.rows):,} measured workflows, on {device.type}{resuming}.", err=True
    )
    report = None
    if start is not None:
        report = report_on_held_out(
            examples,
            start,
            lambda part: fit(part, recipe, start=start, device=device, checkpoint_folder=checkpoints),
        )
        click.echo(report)
    model = fit(examples, recipe, start=start, encoder=encoder, device=device, checkpoint_folder=checkpoints)
    origin = f"Trained with the {job.preset} preset." if job.preset else "Fine-tuned from an earlier model."
    excused = _dead_already(start, featurizer) if start else []
    gap = save_model(model, featurizer, out, write_card(examples, origin, report), excused=excused)
    shutil.rmtree(checkpoints, ignore_errors=True)
    _announce(out, gap)


def pretrain_encoder(job: Job, out: Path) -> None:
    if out.exists():
        raise InputError(f"{out} exists; choose a new file")
    recipe = job.recipe().pretraining()
    workflows = [workflow for path in job.paths for workflow in load(path)]
    unknown = unreadable_among(workflows)
    if not (workflows := [workflow for workflow in workflows if workflow not in unknown]):
        raise InputError("none of the workflows can be read, so there is nothing to learn from")
    features = job.featurizer().workflows(workflows, [workflow.trace for workflow in workflows], job.model)
    folder = _checkpoint_folder(out)
    checkpoints = Checkpoints(folder, digest(repr(recipe), *(workflow.key for workflow in workflows)))
    save_encoder(pretrain(features, recipe, choose_device(job.device), checkpoints), out)
    shutil.rmtree(folder, ignore_errors=True)
    left_out = f", leaving out {len(unknown):,} whose source cannot be read" if unknown else ""
    click.echo(f"Wrote {terminal_text(out)}, pretrained on {len(workflows):,} workflows{left_out}.")


def export(folder: Path, out: Path) -> None:
    model, featurizer = load_model(folder)
    card = (folder / MODEL_CARD).read_text("utf-8") if (folder / MODEL_CARD).is_file() else ""
    click.echo("Exporting to ONNX and checking the result, which takes about a minute.", err=True)
    _announce(out, save_model(model, featurizer, out, card, excused=_dead_already(model, featurizer)))


def _dead_already(model: Model, featurizer: Featurizer) -> list[str]:
    """Models of version 0.1 have dead views, and must still open."""
    if dead := dead_views(model.network, featurizer):
        click.echo(
            f"Warning: this model ignores its {', '.join(dead)}; the shipped one reads them.", err=True
        )
    return dead


def _checkpoint_folder(out: Path) -> Path:
    out = out.resolve()
    return out.with_name(f"{out.name}.flowodds-checkpoints")


def _announce(out: Path, gap: float) -> None:
    click.echo(f"Wrote {terminal_text(out)}. ONNX matches torch within {gap:.0e}.")
