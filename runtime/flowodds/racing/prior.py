"""What is believed about candidates before any of them runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flowodds.checks import UnreadableError
from flowodds.errors import InputError
from flowodds.learning.parts import WIDTH, Describer
from flowodds.workflow import Workflow


@dataclass(frozen=True, eq=False)
class Prior:
    """Predictions from any source. A race learns how far to trust them, and every field is optional.

    Attributes:
        odds: the expected score, as [candidates, tasks] or [candidates].
        uncertainty: [candidates], the standard deviation of each mean score relative to its rivals.
        embeddings: [candidates, dimensions]. Candidates with close rows share evidence.
        broken: [candidates], true for those that are certain to fail.
        parts: a row of hashed parts for each, as `describe_parts` gives. A scorer's race fills it in.
        costs: [candidates], what each is expected to cost, in any unit. It serves `prefer="cheapest"`.
        unknown: [candidates], true for those of which nothing is predicted. Their other entries are ignored.
    """

    odds: ArrayLike | None = None
    uncertainty: ArrayLike | None = None
    embeddings: ArrayLike | None = None
    broken: ArrayLike | None = None
    parts: ArrayLike | None = None
    costs: ArrayLike | None = None
    unknown: ArrayLike | None = None


@dataclass(frozen=True, eq=False)
class CheckedPrior:
    """A `Prior` for a known number of candidates, as arrays of the right shapes."""

    count: int
    odds: np.ndarray | None
    uncertainty: np.ndarray | None
    embeddings: np.ndarray | None
    broken: np.ndarray
    parts: np.ndarray | None
    costs: np.ndarray | None
    unknown: np.ndarray


def predict_prior(scorer: Any, candidates: Sequence[Any], tasks: Sequence[Any], model: str | None) -> Prior:
    """Ask a `Scorer`, or any object with its `predict` or just its `score` method.

    Source that it cannot read can still be run, so it races without a prediction.
    """
    parts = describe_parts(candidates, model)
    try:
        return replace(_predicted(scorer, candidates, tasks, model), parts=parts)
    except UnreadableError as error:
        unknown = np.isin(np.arange(len(candidates)), list(error.reasons))
    if unknown.all():
        return Prior(parts=parts)
    rest = _predicted(scorer, [candidates[row] for row in np.flatnonzero(~unknown).tolist()], tasks, model)

    def spread(values: ArrayLike | None) -> np.ndarray | None:
        if values is None:
            return None
        rows = np.zeros((len(candidates), *np.shape(values)[1:]), np.float32)
        rows[~unknown] = values
        return rows

    fields = map(spread, (rest.odds, rest.uncertainty, rest.embeddings, rest.broken))
    return replace(Prior(*fields), parts=parts, unknown=unknown)


def _predicted(scorer: Any, candidates: Sequence[Any], tasks: Sequence[Any], model: str | None) -> Prior:
    options = {} if model is None else {"model": model}
    if not hasattr(scorer, "predict"):
        return Prior(scorer.score(candidates, tasks, **options))
    prediction = scorer.predict(candidates, tasks, **options)
    broken = [any(finding.severity == "error" for finding in found) for found in prediction.findings]
    return Prior(prediction.odds, prediction.uncertainty, prediction.embeddings, broken)


def describe_parts(candidates: Sequence[Any], model: str | None = None) -> np.ndarray | None:
    """The wording, steps, code and LLMs of those that are workflows, or None if none is."""
    rows = [row for row, candidate in enumerate(candidates) if isinstance(candidate, Workflow)]
    if not rows:
        return None
    # What a text means is left to the scorer's embeddings.
    describer = Describer(lambda texts: np.zeros((len(texts), 1)))
    parts = np.zeros((len(candidates), WIDTH), np.int8)
    parts[rows] = describer.describe([candidates[row] for row in rows], [model] * len(rows)).parts
    return parts


def check_prior(prior: Prior, candidates: int, tasks: int) -> CheckedPrior:
    if not isinstance(prior, Prior):
        raise InputError(f"the prior must be a Prior, such as Prior(odds), not a {type(prior).__name__}")
    odds = _array(prior.odds, "odds", candidates, (1, 2))
    if odds is not None:
        if odds.ndim == 2 and odds.shape[1] != tasks:
            raise InputError(f"the prior has odds for {odds.shape[1]} tasks, but the race has {tasks}")
        if odds.size and not 0 <= odds.min() <= odds.max() <= 1:
            raise InputError("the prior's odds must be between 0 and 1")
        odds = odds if odds.ndim == 2 else odds[:, None]
    broken, unknown = _mask(prior.broken, "broken", candidates), _mask(prior.unknown, "unknown", candidates)
    parts, costs = (
        _array(prior.parts, "parts", candidates, (2,), np.int8),
        _array(prior.costs, "costs", candidates, (1,)),
    )
    if parts is not None and parts.shape[1] != WIDTH:
        raise InputError("the prior's parts must come from describe_parts; give other features as embeddings")
    if costs is not None and (costs < 0).any():
        raise InputError("the prior's costs must be 0 or more")
    return CheckedPrior(
        candidates,
        odds,
        _array(prior.uncertainty, "uncertainty", candidates, (1,)),
        _array(prior.embeddings, "embeddings", candidates, (2,)),
        broken & ~unknown,
        parts,
        costs,
        unknown,
    )


def _mask(values: ArrayLike | None, name: str, rows: int) -> np.ndarray:
    array = _array(values, name, rows, (1,))
    return np.zeros(rows, bool) if array is None else array.astype(bool)


def _array(
    values: ArrayLike | None, name: str, rows: int, ranks: tuple[int, ...], kind: type = np.float32
) -> np.ndarray | None:
    if values is None:
        return None
    array: np.ndarray = np.asarray(values, kind)
    if array.ndim not in ranks or len(array) != rows:
        raise InputError(f"the prior's {name} has shape {array.shape}, but there are {rows} candidates")
    if not np.isfinite(array).all():
        raise InputError(f"the prior's {name} holds NaN or infinity")
    return array
