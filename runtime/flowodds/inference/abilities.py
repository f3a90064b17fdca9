"""What the LLM table says about the LLMs of a batch of workflows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import asinh, hypot
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flowodds.features import WorkflowFeatures
from flowodds.features.text import Floats
from flowodds.inference.llms import LlmTable

# An LLM that is not named counts as one of this ability: about that of the mid-range models of 2024.
_TYPICAL = 130.0
# The index is stretched at its ends, where few benchmarks tell models apart; beyond this, it is compressed.
_LINEAR_RANGE = 30.0


class Abilities(NamedTuple):
    """Per workflow. `levels` is 0 for a typical LLM, and `spreads` is its standard deviation."""

    levels: Floats
    spreads: Floats
    unknown: NDArray[np.bool_]


def look_up_abilities(
    table: LlmTable, batch: Sequence[WorkflowFeatures], corrections: Mapping[str, float]
) -> Abilities:
    """`corrections` is what training measured beyond the table, by `Llm.rated_as`."""
    levels, spreads = np.zeros((2, len(batch)), np.float32)
    unknown = np.zeros(len(batch), bool)
    for row, features in enumerate(batch):
        for name, share in features.llms:
            llm = table.lookup(name)
            distance = (llm.ability - _TYPICAL) / _LINEAR_RANGE
            levels[row] += share * (asinh(distance) + corrections.get(llm.rated_as or "", 0.0))
            spreads[row] += share * llm.spread / _LINEAR_RANGE / hypot(1, distance)
            unknown[row] |= not llm.known
    return Abilities(levels, spreads, unknown)
