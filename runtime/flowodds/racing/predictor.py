"""What a race needs of a scorer. `flowodds.Scorer` is one; a predictor of your own needs a single method."""

from __future__ import annotations

from typing import Any, Protocol

from numpy.typing import ArrayLike

from flowodds.errors import InputError


class Scores(Protocol):
    def score(self, candidates: list[Any], tasks: list[Any], /) -> ArrayLike:
        """Expected scores in [0, 1], as [candidates, tasks] or [candidates].

        A race that has a `model` passes it too, by that name.
        """


class Predicts(Protocol):
    def predict(self, candidates: list[Any], tasks: list[Any], /) -> Any:
        """An object with `odds`, `uncertainty`, `embeddings` and `findings`, like `Scorer.predict`'s."""


Predictor = Scores | Predicts


def require_predictor(scorer: Predictor | None) -> Predictor | None:
    if scorer is not None and not any(callable(getattr(scorer, name, None)) for name in ("score", "predict")):
        raise InputError(
            f"a scorer needs a method score(candidates, tasks), and a {type(scorer).__name__} has none; "
            "Scorer.load() gives the shipped one"
        )
    return scorer
