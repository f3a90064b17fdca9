"""Axes. A place is a percentage of the plot, so a chart fits any screen and its text keeps its size."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

# Costs further apart than this would crowd at one end of a linear axis.
_WIDEST_LINEAR_RATIO = 25
_MAX_STEPS = 5


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    ticks: list[float]
    is_logarithmic: bool = False

    def __call__(self, value: float) -> float:
        """The place of a value, from 0 to 100."""
        warp = math.log if self.is_logarithmic else float
        low, high, at = map(warp, (self.low, self.high, min(max(value, self.low), self.high)))
        return round(100 * (at - low) / (high - low), 2)

    def down(self, value: float) -> float:
        """The place from the top."""
        return round(100 - self(value), 2)

    def span(self, low: float, high: float) -> float:
        return round(self(high) - self(low), 2)


def linear(values: Iterable[float], least_step: float = 0.0) -> Scale:
    """From one round number to another, around all the values."""
    listed = list(values) or [0.0, 1.0]
    low, high = min(listed), max(listed)
    rough = max((high - low) / _MAX_STEPS, least_step) or abs(high) / _MAX_STEPS or 1.0
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(digit * power for digit in (1, 2, 5, 10) if digit * power >= rough * (1 - 1e-9))
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    if first == last:
        first, last = (first - 1, last) if first > 0 else (first, last + 1)
    return Scale(first * step, last * step, [index * step for index in range(first, last + 1)])


def for_scores(values: Iterable[float]) -> Scale:
    return linear(values, least_step=0.01)


def for_costs(values: Iterable[float]) -> Scale:
    """From zero, or logarithmic if the costs are far apart. Zero then sits at the left edge."""
    listed = list(values)
    positive = [value for value in listed if value > 0] or [1.0]
    low, high = min(positive), max(positive)
    if high <= _WIDEST_LINEAR_RATIO * low:
        return linear([0, high * 1.02], least_step=float(all(value % 1 == 0 for value in listed)))
    low, high = low / 1.3, high * 1.3
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
    digits = (1, 3) if high / low < 1000 else (1,)
    ticks = [tick for power in powers for digit in digits if low <= (tick := digit * 10.0**power) <= high]
    return Scale(low, high, ticks[:: math.ceil(len(ticks) / (_MAX_STEPS + 1))], is_logarithmic=True)
