"""What is believed about candidates before any of them runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flowodds.digest import digest
from flowodds.errors import InputError
from flowodds.workflow import Workflow


@dataclass(frozen=True, eq=False)
class Prior:
    """Predictions from any source. A race learns how far to trust them, and every field is optional.

    Attributes:
        odds: the expected score, as [candidates, tasks] or [candidates].
        uncertainty: [candidates], the standard deviation of each mean score relative to its rivals.
        embeddings: [candidates, dimensions]. Candidates with close rows share evidence.
        broken: [candidates], true for those that are certain to fail.
    """

    odds: ArrayLike | None = None
    uncertainty: ArrayLike | None = None
    embeddings: ArrayLike | None = None
    broken: ArrayLike | None = None


@dataclass(frozen=True, eq=False)
class CheckedPrior:
    """A `Prior` for a known number of candidates, as arrays of the right shapes."""

    count: int
    odds: np.ndarray | None
    uncertainty: np.ndarray | None
    embeddings: np.ndarray | None
    broken: np.ndarray


def predict_prior(scorer: Any, candidates: Sequence[Any], tasks: Sequence[Any], model: str | None) -> Prior:
    """Ask a `Scorer`, or any object with its `predict` or just its `score` method."""
    options = {} if model is None else {"model": model}
    if not hasattr(scorer, "predict"):
        return Prior(scorer.score(candidates, tasks, **options))
    prediction = scorer.predict(candidates, tasks, **options)
    broken = [any(finding.severity == "error" for finding in found) for found in prediction.findings]
    embeddings = np.hstack([prediction.embeddings, [_shared_parts(candidate) for candidate in candidates]])
    return Prior(prediction.odds, prediction.uncertainty, embeddings, broken)


def _shared_parts(candidate: Any) -> np.ndarray:
    """A unit row that is close for workflows with nodes in common.

    The scorer's embedding hardly moves when an LLM or a prompt that it does not know is swapped.
    """
    nodes = candidate.nodes if isinstance(candidate, Workflow) else ()
    parts = {
        digest(node.role, node.operator, node.prompt, node.model or candidate.model or "", *node.tools)
        for node in nodes
    }
    bits = np.unpackbits(np.frombuffer(bytes.fromhex("".join(parts)), np.uint8)).reshape(-1, 128)
    total = (2 * bits.astype(np.float32) - 1).sum(axis=0)
    return total / max(float(np.linalg.norm(total)), 1)


def check_prior(prior: Prior, candidates: int, tasks: int) -> CheckedPrior:
    odds = _array(prior.odds, "odds", candidates, (1, 2))
    if odds is not None:
        if odds.ndim == 2 and odds.shape[1] != tasks:
            raise InputError(f"the prior has odds for {odds.shape[1]} tasks, but the race has {tasks}")
        if odds.size and not 0 <= odds.min() <= odds.max() <= 1:
            raise InputError("the prior's odds must be between 0 and 1")
        odds = odds if odds.ndim == 2 else odds[:, None]
    broken = _array(prior.broken, "broken", candidates, (1,))
    return CheckedPrior(
        candidates,
        odds,
        _array(prior.uncertainty, "uncertainty", candidates, (1,)),
        _array(prior.embeddings, "embeddings", candidates, (2,)),
        np.zeros(candidates, bool) if broken is None else broken.astype(bool),
    )


def _array(values: ArrayLike | None, name: str, rows: int, ranks: tuple[int, ...]) -> np.ndarray | None:
    if values is None:
        return None
    array = np.asarray(values, np.float32)
    if array.ndim not in ranks or len(array) != rows:
        raise InputError(f"the prior's {name} has shape {array.shape}, but there are {rows} candidates")
    if not np.isfinite(array).all():
        raise InputError(f"the prior's {name} holds NaN or infinity")
    return array
