"""The training commands. They import torch only when they run, so that `flowodds --help` stays quick."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import click

from flowodds.cli.recorded import column_options
from flowodds.errors import MissingExtraError
from flowodds.inference.device import DEVICES
from flowodds_training.recipe import PRESETS

_NEEDED = (
    "torch",
    "torch_geometric",
    "onnx",
    "onnxscript",
    "safetensors",
    "sklearn",
    "sentence_transformers",
)
_PATH = click.Path(path_type=Path)


def _commands(name: str) -> ModuleType:
    if not all(map(find_spec, _NEEDED)):
        raise MissingExtraError(f"flowodds {click.get_current_context().info_name}", "train")
    return importlib.import_module(f"flowodds_training.commands.{name}")


def _settings(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    for setting in given:
        if "=" not in setting:
            raise click.BadParameter(f"expected NAME=VALUE, not {setting!r}")
    return dict(setting.split("=", 1) for setting in given)


def _names(context: click.Context, parameter: click.Parameter, given: str | None) -> list[str] | None:
    return [name.strip() for name in given.split(",")] if given else None


def _shares(context: click.Context, parameter: click.Parameter, given: str | None) -> list[float]:
    share: click.ParamType = click.FloatRange(0, 1, min_open=True)
    return [share.convert(text, parameter, context) for text in _names(context, parameter, given) or ()]


def _training_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.argument("paths", nargs=-1, required=True, type=_PATH, metavar="PATH..."),
        click.option("--preset", type=click.Choice(list(PRESETS)), help="The recipe to start from."),
        click.option(
            "--set", "settings", multiple=True, callback=_settings, metavar="NAME=VALUE",
            help="Change one setting of the recipe; see help(flowodds_training.recipe.Recipe).",
        ),
        click.option("--text-model", metavar="NAME", help="The sentence-transformers model for prose."),
        click.option("--code-model", metavar="NAME", help="The sentence-transformers model for code."),
        click.option("--model", metavar="LLM", help="The LLM that executed workflows which name none."),
        click.option("--device", type=click.Choice(DEVICES), default="auto", show_default=True),
        click.option("--cache", type=_PATH, help="For text encoders.  [default: ~/.cache/flowodds]"),
    ]  # fmt: skip
    command = column_options(command)
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@_training_options
@click.option("--out", required=True, type=_PATH, help="The model folder to write.")
@click.option(
    "--from", "start", type=_PATH, help="The model folder to fine-tune.  [default: the shipped model]"
)
@click.option("--encoder", type=_PATH, help="With --preset: start from this output of `flowodds pretrain`.")
def train(out: Path, start: Path | None, encoder: Path | None, **options: Any) -> None:
    """Fine-tune the shipped model on your runs, or train a new one with --preset.

    PATH is a dataset, or anything that `flowodds import` reads. After a kill, the same command resumes.
    """
    if start and options["preset"]:
        raise click.UsageError("--from fine-tunes a model and --preset trains a new one: give one of them")
    if encoder and not options["preset"]:
        raise click.UsageError("--encoder needs --preset")
    _commands("train").train(_commands("job").Job(**options), out, start, encoder)


@click.command()
@_training_options
@click.option("--out", required=True, type=_PATH, help="The encoder file to write (safetensors).")
def pretrain(out: Path, **options: Any) -> None:
    """Pretrain the workflow encoder on workflows alone, without outcomes.

    PATH is anything that `flowodds score` reads. Pool several domains by giving several.
    """
    _commands("train").pretrain_encoder(_commands("job").Job(**options), out)


@click.command()
@click.argument("folder", type=_PATH)
@click.option("--out", required=True, type=_PATH, help="The model folder to write. It may be FOLDER.")
def export(folder: Path, out: Path) -> None:
    """Export a model folder's weights to ONNX again, checking the result against torch."""
    _commands("train").export(folder, out)


@click.command()
@_training_options
@click.option(
    "--split",
    type=click.Choice(["run", "workflow", "task", "row", "domain", "given"]),
    help="What to hold out.  [default: the data's own splits, else run, else workflow]",
)
@click.option("--folds", callback=_names, metavar="A,B", help="Test only these folds.")
@click.option("--apart", callback=_names, metavar="A,B", help="Also report these folds by themselves.")
@click.option("--by", type=click.Choice(["source", "benchmark"]), default="source", show_default=True)
@click.option("--scorer", type=_PATH, help="Judge this model folder on all the data, without training.")
@click.option("--encoder", type=_PATH, help="Start from this output of `flowodds pretrain`.")
@click.option(
    "--label-shares", callback=_shares, metavar="0.1,0.5",
    help="Train on these shares of the labels, with and without pretraining.",
)  # fmt: skip
@click.option("--out", type=_PATH, help="A folder for figures.json and the plots.")
@click.option("--save-models", type=_PATH, help="A folder for each fold's model, as fold-<name>.")
def evaluate(**options: Any) -> None:
    """Train a recipe and judge it on held-out outcomes, beside baselines that need no model.

    \b
    What each --split holds out:
      run       whole families of runs, in the dataset's folds or five random ones. Runs without a fold
                always train, and a benchmark may recur in other runs.
      workflow  workflows, in five folds
      task      a fifth of the tasks
      row       a tenth of the pairs, as in the paper. A lookup table does well here.
      domain    each benchmark in turn
      given     the data's own test split, as for a FLORA-Bench folder with --preset paper

    \b
    The figures, with 95% bootstrap intervals over runs (over workflows, below five runs):
      Spearman           of predicted and measured means within a run, on the tasks that over 80% of its
                         workflows have; without ADAS seeds, copies, ties and runs under nine workflows
      top-quarter gain   the measured mean of the predicted best quarter, less the run's
      utility            FLORA-Bench's overlap of the true and predicted top k, which flatters equal
                         predictions; fair utility uses odds and random ties
      accuracy, AUC      per pair, with repeats averaged and solved from 0.5
      calibration error  the mean gap between odds and outcomes in ten bins
      90% coverage       workflows within 1.645 uncertainties, after removing the run's level
      noise ceiling      the Spearman of a perfect predictor, from two halves of the tasks
    """
    module = _commands("evaluate")
    plan = module.Plan(**{name: options.pop(name) for name in module.Plan._fields})
    module.evaluate(_commands("job").Job(**options), plan)
