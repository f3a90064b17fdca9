"""Replays many runs, each with the predictions of a model that may judge it."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from tqdm import tqdm

from flowodds.errors import InputError
from flowodds.racing.prior import Prior, predict_prior
from flowodds.racing.replay.experiment import Played, play
from flowodds.racing.replay.recorded import RecordedRun
from flowodds.scorer import Scorer


def predict_runs(
    runs: Sequence[RecordedRun], *, model_folder: Path | None = None, fold_models: Path | None = None
) -> list[Prior]:
    """With `fold_models`, a run of fold N is predicted by the model in its subfolder `fold-N`."""
    scorers: dict[Path | None, Scorer] = {}
    priors = []
    for recorded in runs:
        run, folder = recorded.run, model_folder
        if fold_models is not None:
            if run.fold is None:
                raise InputError(f"run {run.id!r} has no fold, so no fold model is known not to have seen it")
            folder = fold_models / f"fold-{run.fold}"
        if folder not in scorers:
            scorers[folder] = Scorer.load(folder)
        priors.append(predict_prior(scorers[folder], recorded.workflows, recorded.tasks, run.model))
    return priors


def play_runs(
    runs: Sequence[RecordedRun],
    priors: Sequence[Prior] | None,
    shares: Sequence[float],
    seeds: int,
    *,
    stress: bool = False,
    workers: int = 1,
) -> list[Played]:
    play_one = partial(_play, shares=shares, seeds=seeds, stress=stress)
    progress = partial(tqdm, total=len(runs), unit="run", disable=None, leave=False)
    given: Sequence[Prior | None] = [None] * len(runs) if priors is None else priors
    if workers == 1:
        return list(progress(map(play_one, runs, given)))
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        return list(progress(pool.map(play_one, runs, given)))


def _play(run: RecordedRun, prior: Prior | None, shares: Sequence[float], seeds: int, stress: bool) -> Played:
    return play(run, shares, seeds, prior, stress=stress)
