"""Hard caps on calls, tokens and dollars. The worst case is reserved before each request."""

from __future__ import annotations

import math
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from flowodds.errors import InputError
from flowodds.inference.llms import LlmTable
from flowodds.racing.budget import Budget
from flowodds_search.errors import CapReached

_UNITS = ("calls", "tokens", "dollars")


@dataclass(frozen=True, slots=True)
class Usage:
    calls: int = 0
    tokens: int = 0
    dollars: float = 0.0

    def __add__(self, other: Usage) -> Usage:
        return Usage(self.calls + other.calls, self.tokens + other.tokens, self.dollars + other.dollars)

    def __sub__(self, other: Usage) -> Usage:
        return Usage(self.calls - other.calls, self.tokens - other.tokens, self.dollars - other.dollars)

    def to_dict(self) -> dict[str, float]:
        return {"calls": self.calls, "tokens": self.tokens, "dollars": self.dollars}


class Price(NamedTuple):
    """Dollars per million tokens."""

    input: float
    output: float


def table_price(model: str) -> Price | None:
    """The list price in the shipped LLM table, which is dated, and knows nothing of who hosts the model."""
    llm = LlmTable.load().lookup(model)
    return None if llm.usd_in is None or llm.usd_out is None else Price(llm.usd_in, llm.usd_out)


@dataclass(frozen=True)
class Caps:
    """The most that a search may spend, over all its restarts. `prices` is keyed by model name."""

    calls: int | None = None
    tokens: int | None = None
    dollars: float | None = None
    prices: Mapping[str, Price] = field(default_factory=dict)

    def __post_init__(self) -> None:
        amounts = {f"the cap on {unit}": getattr(self, unit) for unit in _UNITS}
        for model, (input_price, output_price) in self.prices.items():
            amounts |= {
                f"the input price of {model}": input_price,
                f"the output price of {model}": output_price,
            }
        for name, amount in amounts.items():
            if amount is not None and not (math.isfinite(amount) and amount >= 0):
                raise InputError(f"{name} must be a finite number, 0 or more, not {amount}")

    def with_table_prices(self, *models: str | None) -> Caps:
        """Fill in the missing prices of these models from the LLM table, where it has them."""
        found = {model: table_price(model) for model in models if model and model not in self.prices}
        return replace(self, prices={**{m: price for m, price in found.items() if price}, **self.prices})

    def require_price(self, model: str) -> None:
        if self.dollars is not None and model not in self.prices:
            raise InputError(
                f"a cap on dollars needs a price for {model!r}: pass --price {model}=INPUT,OUTPUT"
            )

    def one_call(self, model: str, input_tokens: int, output_tokens: int) -> Usage:
        self.require_price(model)
        input_price, output_price = self.prices.get(model, (0.0, 0.0))
        dollars = (input_tokens * input_price + output_tokens * output_price) / 1e6
        return Usage(1, input_tokens + output_tokens, dollars)


class Spending:
    """A `Budget` for each unit of `Caps`, shared by threads. Only `share` of each cap is open at a time."""

    def __init__(self, caps: Caps, spent: Usage) -> None:
        self.caps = caps
        self.share = 1.0
        limits = {unit: getattr(caps, unit) for unit in _UNITS}
        self._budgets = {
            unit: Budget(math.inf if limit is None else limit, getattr(spent, unit))
            for unit, limit in limits.items()
        }
        self._settled = threading.Condition()

    @property
    def spent(self) -> Usage:
        with self._settled:
            calls, tokens, dollars = (budget.spent for budget in self._budgets.values())
        return Usage(int(calls), int(tokens), float(dollars))

    def reserve(self, worst_case: Usage) -> None:
        """Wait for requests in flight before refusing, since they usually cost less than they reserved."""
        with self._settled:
            while short := self._short_of(worst_case):
                if not self._budgets[short].has_reservations:
                    raise CapReached(self._describe(short))
                self._settled.wait()
            for unit, budget in self._budgets.items():
                budget.reserve(getattr(worst_case, unit))

    def settle(self, worst_case: Usage, actual: Usage) -> None:
        with self._settled:
            for unit, budget in self._budgets.items():
                budget.release(getattr(worst_case, unit))
                budget.pay(getattr(actual, unit))
            self._settled.notify_all()

    def _short_of(self, usage: Usage) -> str | None:
        for unit, budget in self._budgets.items():
            if getattr(usage, unit) > budget.room(budget.limit * self.share):
                return unit
        return None

    def _describe(self, unit: str) -> str:
        kept = f", less the {1 - self.share:.0%} kept for measuring the winner" if self.share < 1 else ""
        return f"the next request could pass the cap of {getattr(self.caps, unit):,} {unit}{kept}"
