"""The recorded runs that the replays use, each with the model that was trained without it."""

from __future__ import annotations

import argparse
import functools
import gc
from collections.abc import Collection
from pathlib import Path

from curves import parser

from flowodds import Scorer
from flowodds.racing.replay.recorded import RecordedRun, recorded_runs
from flowodds.readers import load_dataset

# Settings were chosen on folds 0 to 2.
REPORTED = {"folds 3 and 4": (3, 4), "all folds": range(5)}
_load = functools.cache(Scorer.load)


def replay_parser(description: str | None) -> argparse.ArgumentParser:
    arguments = parser(description)
    arguments.add_argument("corpus", type=Path, help="the imported corpus, with its runs' folds")
    arguments.add_argument("models", type=Path, help="held-out models: runs-K and benchmarks-K for each fold")
    return arguments


def load_runs(corpus: Path, sources: Collection[str]) -> list[RecordedRun]:
    gc.disable()  # It would walk the millions of outcomes again and again.
    usable, _ = recorded_runs(load_dataset(corpus), min_candidates=9)
    gc.freeze()
    gc.enable()
    return [recorded for recorded in usable if recorded.run.source in sources]


def held_out_scorer(models: Path, recorded: RecordedRun) -> Scorer:
    return _load(models / f"{'runs' if recorded.run.source == 'aflow' else 'benchmarks'}-{recorded.run.fold}")
