"""A hard cap in one unit. A race has one; a search has one each for calls, tokens and dollars."""

from __future__ import annotations

import math

from flowodds.racing.arguments import require_amount

# Sums of prices such as 0.1 pick up rounding errors, which must not cost the last evaluation.
ROUNDING = 1e-12


class Budget:
    """The worst case is reserved before each call, and the real amount is paid after it.

    It has no lock: its owner holds one.
    """

    def __init__(self, limit: float, spent: float = 0.0) -> None:
        self.limit = require_amount(limit, "the budget")
        self.payments = 0
        self._spent = float(spent)
        self._reserved: list[float] = []

    @property
    def spent(self) -> float:
        # Only rounding can put the sum this close above the limit.
        spent = self.limit if 0 < self._spent - self.limit <= self._spent * ROUNDING else self._spent
        return int(spent) if spent.is_integer() else spent

    @property
    def committed(self) -> float:
        return self._spent + math.fsum(self._reserved)

    @property
    def has_reservations(self) -> bool:
        return bool(self._reserved)

    def room(self, ceiling: float = math.inf) -> float:
        """What can still be reserved, if the total is also to stay within `ceiling`."""
        return min(ceiling, self.limit) * (1 + ROUNDING) - self.committed

    def reserve(self, amount: float) -> None:
        self._reserved.append(amount)

    def release(self, amount: float) -> None:
        self._reserved.remove(amount)

    def pay(self, amount: float) -> None:
        self._spent += amount
        self.payments += 1
