"""The state of one walk through a workflow, and the bounds on all of them together."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, TypeVar

from flowodds.tracing.record import Call, Hazard, Part, Source

MAX_STEPS = 60_000
MAX_DEPTH = 24
MAX_ITEMS = 4096
MAX_CHARACTERS = 1_000_000
MAX_CALLS = 256
_MAX_UNCONSUMED = 16
Items = TypeVar("Items")


class Bound(Exception):
    """Tracing reached one of its limits."""


class Crash(Exception):
    """The candidate would raise `exception` here. `code` names the finding."""

    def __init__(self, exception: str, message: str, code: str = "crash", *, sure: bool = True) -> None:
        self.exception, self.message, self.code, self.sure = exception, message, code, sure
        # The generator, `map` or `filter` that it happened in, until that is known to be consumed.
        self.lazy_site: Any = None


class Log:
    """What the paths through one workflow share."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.turns: dict[Hashable, list[int]] = {}  # each distinct call's places in `calls`
        self.hazards: dict[tuple[str, int | None], Hazard] = {}
        self.steering: set[int] = set()
        self.steps = 0


class Path:
    """One walk. A branch on a reply takes the side in `forced`, or else its likelier side.

    A site is decided the same way each time it is met, which keeps the number of paths small and still
    finds both the earliest and the latest exit from a retry loop. With `each_visit`, every decision is
    its own site.
    """

    def __init__(self, log: Log, forced: dict[Any, bool], *, each_visit: bool = False) -> None:
        self._each_visit = each_visit
        self.log = log
        self.forced = forced
        self.choices: dict[Any, tuple[bool, float]] = {}  # site -> (side taken, its odds)
        self.decisions = 0
        self.impatient = False  # set by a loop that only the other side of a branch can end
        self.guessed = False  # a size, an order or an effect was approximated
        self.opaque = False  # names may have been defined in ways that cannot be followed
        self.steps = log.steps
        self.depth = 0
        self.may_await = False
        self.guards = 0  # enclosing try blocks
        self.line: int | None = None
        self.part: Part = "code"
        self.site: Any = None  # the call expression being evaluated
        self.spread: Any = None  # the unknown mapping, if any, that it passes with **
        # A plain program's wording is followed more closely. That of the dialects on which the network was
        # trained has to stay as it saw it.
        self.is_plain = False
        self.entered = False  # a script has reached the function that is its workflow
        self.visited: list[int] = []
        self.namespaces: list[dict[str, Any]] = []  # those that hold a function which refers back to them
        # Iterators and dict views are computed at once, which is only exact if they are used up at once.
        self.unconsumed: list[Any] = []
        self._turns_taken: dict[int, int] = {}  # by the place of a call's first turn

    def close(self) -> None:
        """Break the walk's reference cycles, or the collector has to find them and their syntax tree."""
        while self.namespaces:
            self.namespaces.pop().clear()

    def spend(self, steps: int = 1) -> None:
        """The hottest callers add to `steps` themselves, and call this only once they are past the bound."""
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise Bound(f"{MAX_STEPS:,} steps")

    def allocate(self, items: int) -> None:
        if items > MAX_ITEMS:
            raise Bound(f"{MAX_ITEMS:,} items in one value")
        self.steps += 1 + items // 4 if items > 0 else 1
        if self.steps > MAX_STEPS:
            self.spend(0)

    def allocate_text(self, characters: int) -> None:
        if characters > MAX_CHARACTERS:
            raise Bound(f"{MAX_CHARACTERS:,} characters in one value")
        self.steps += 1 + characters // 256 if characters > 0 else 1
        if self.steps > MAX_STEPS:
            self.spend(0)

    def decide(self, site: Any, odds: float, sources: tuple[Source, ...] = ()) -> bool:
        self.decisions += 1
        if self._each_visit:
            site = self.decisions
        if sources:
            self.spend(len(sources) // 4)
            self.log.steering.update([index for index, _ in sources])
        choice = self.choices.get(site)
        if choice is None:
            side = self.forced.get(site, odds >= 0.5)
            choice = self.choices[site] = (side, odds if side else 1 - odds)
        return choice[0] != self.impatient

    def lazy(self, items: Items) -> Items:
        """Note that Python would compute these items only when they are asked for."""
        self.unconsumed.append(items)
        return items

    def consume(self, items: Any) -> bool:
        """Whether `items` is lazy, and this is its first use, in the statement that made it."""
        for back, waiting in enumerate(self.unconsumed[:-_MAX_UNCONSUMED:-1], 1):
            if waiting is items:
                del self.unconsumed[-back]
                return True
        return False

    def warn(self, code: str, message: str) -> None:
        self.log.hazards.setdefault((code, self.line), Hazard(code, message, self.line))

    def record(self, call: Call) -> int:
        """Add a call, or merge it with the same turn of the same call on an earlier path."""
        log = self.log
        self.allocate_text(len(call.prompt) + len(call.role) + len(call.name))
        turns = log.turns.setdefault(
            (self.site, call.operator, call.name, call.role, call.prompt, call.model), []
        )
        turn = self._turns_taken.get(turns[0], 0) if turns else 0
        if turn == len(turns):
            if len(log.calls) == MAX_CALLS:
                raise Bound(f"{MAX_CALLS} calls")
            turns.append(len(log.calls))
            call.line = self.line
            log.calls.append(call)
        elif call.inputs != (known := log.calls[turns[turn]]).inputs:
            known.inputs = tuple(dict.fromkeys(known.inputs + call.inputs))
        self._turns_taken[turns[0]] = turn + 1
        self.visited.append(turns[turn])
        return turns[turn]
