"""A number with its scale and unit, and when two of them are the same."""

from __future__ import annotations

import re
from fractions import Fraction
from typing import NamedTuple

from flowodds_search.graders.numerals import Numeral, numerals, plain, with_digits

# By what they measure: their names, and their size in the smallest.
_UNITS = {
    "length": {"mm|millimet(?:er|re)s?": 1, "cm|centimet(?:er|re)s?": 10, "m|met(?:er|re)s?": 10**3,
               "km|kilomet(?:er|re)s?": 10**6},
    "mass": {"mg|milligrams?": 1, "g|grams?": 10**3, "kg|kilograms?": 10**6},
    "volume": {"ml|millilit(?:er|re)s?": 1, "l|lit(?:er|re)s?": 10**3},
    "time": {"s|secs?|seconds?": 1, "mins?|minutes?": 60, "h|hrs?|hours?": 3600, "days?": 86_400},
}  # fmt: skip
_UNIT_NAMES = "|".join(names for sizes in _UNITS.values() for names in sizes)
_UNIT_WORD = r"(?:°|[^\W\d_]|\^-?\d|[/.·])+"
_UNIT_START = rf" |(?=°|[^\x00-\u03ff]|(?:{_UNIT_NAMES})\b)"
_UNIT = re.compile(rf"(?:(?:{_UNIT_START}){_UNIT_WORD}(?: {_UNIT_WORD}){{0,2}})?\.?")
# After a number, these make it a term, a date or a name.
_NO_UNIT = re.compile(r" (?:pi|π|[inxyz]|BCE?|AD|[ap]\.?m\.?|[A-Z][a-z]{2,}.*)")
_TOLERANCE, _RELATIVE_TOLERANCE = Fraction(1, 10**6), Fraction(1, 10**4)


class Quantity(NamedTuple):
    value: Fraction
    scale: Fraction
    measure: str | None = None
    unit: int = 1

    def equals(self, expected: Quantity) -> bool:
        """A scale that only one side gives may be meant or not: 25% is both 0.25 and 25."""
        unit = Fraction(self.unit, expected.unit) if self.measure and self.measure == expected.measure else 1
        pairs = [(self.value * self.scale * unit, expected.value * expected.scale)]
        if (self.scale == 1) != (expected.scale == 1):
            pairs.append((self.value * unit, expected.value))
        return any(abs(a - b) <= min(_TOLERANCE, abs(b) * _RELATIVE_TOLERANCE) for a, b in pairs)


def lone_quantity(text: str, decimal_comma: bool = False) -> Quantity | None:
    """The quantity that the text is, with at most a unit beside it."""
    text = re.sub(r"^(?:[a-zA-Z] ?= ?|\+|[A-Z]{3} )", "", with_digits(plain(text)))
    found = numerals(text, decimal_comma)
    if len(found) != 1 or found[0].start:
        return None
    rest = text[found[0].end :]
    return quantity_at(text, found[0]) if _UNIT.fullmatch(rest) and not _NO_UNIT.fullmatch(rest) else None


def quantity_at(text: str, numeral: Numeral) -> Quantity:
    for measure, sizes in _UNITS.items():
        for names, size in sizes.items():
            if re.match(rf" ?(?:{names})(?![\w^/])", text[numeral.end : numeral.end + 16], re.IGNORECASE):
                return Quantity(numeral.value, numeral.scale, measure, size)
    return Quantity(numeral.value, numeral.scale)
