"""Numbers as they are really written: grouped, with a decimal comma, as fractions, in LaTeX or in words."""

from __future__ import annotations

import re
import unicodedata
from fractions import Fraction
from typing import NamedTuple

_SCALES = {
    **dict.fromkeys(("%", "percent", "per cent", "prozent"), Fraction(1, 100)),
    **dict.fromkeys(("thousand", "k"), Fraction(10**3)),
    **dict.fromkeys(("million", "millions", "millionen", "millones"), Fraction(10**6)),
    **dict.fromkeys(("billion", "milliarden", "milliards"), Fraction(10**9)),
    **{"trillion": Fraction(10**12), "万": Fraction(10**4), "亿": Fraction(10**8), "億": Fraction(10**8)},
}
_DIGITS = r"""
    \d{1,3}(?:\.\d{3})+,\d+ | \d{1,3}(?:\.\d{3}){2,}(?!\d)
  | [1-9]\d{0,2}(?:[ '_]\d{3})+(?![\d/])(?:[.,]\d+)?
  | [1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+(?!\d)(?:\.\d+)?
  | (?<!\d,)\d+,\d+(?![.,]?\d) | \d+(?:\.\d+)? | (?<![\w.])\.\d+
"""
_NUMERAL = re.compile(
    rf"""(?P<minus>(?<![a-z\d)%-])-|\b(?:minus|negative)\ )?(?<![a-z\d^_])
    (?:(?P<whole>\d+)(?:\ |\ and\ )(?=\d\d?/\d))?
    (?P<digits>{_DIGITS})
    (?:(?:e|\ ?[x*\u00d7\u00b7]\ ?10\^)(?P<exponent>[-+]?\d{{1,3}})(?!\d)|\^(?P<power>-?\d\d?)(?!\d))?
    (?:/(?P<divisor>\d+(?:\.\d+)?))?
    (?:\ ?(?P<scale>{"|".join(map(re.escape, _SCALES))})(?![a-z]))?""",
    re.VERBOSE | re.IGNORECASE,
)
_SUPERSCRIPTS = re.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+")
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"[\u2212\u2010-\u2013]", "-"),
        (r"\u2044", "/"),
        (r"[\u2019\u066c]", "'"),
        (r"\u066b", "."),
        (r"\{,\}|,\\!\s?", ","),
        (r"\\(?:text|math|operator)[a-z]*\s?\{([^{}]*)\}", r" \1 "),
        (r"\^\s?\{?\\circ\}?", "°"),
        (r"(-?)\\[dtc]?frac\s?(?:\{\s?(-?[\d.]+)\s?\}|(\d))\s?(?:\{\s?([\d.]+)\s?\}|(\d))", r" \1\2\3/\4\5"),
        (r"\^[{(](-?\d+)[})]", r"^\1"),
        (r"\\(?:times|cdot)", "*"),
        (r"\\[,;: ]|~", " "),
        (r"\\(?=%)|\\[!()\[\]]|\\?[$€£¥₹]|\*\*|__|`|\b(?:Rs\.?|USD|EUR|GBP|CHF|RM|R)(?=\d)", ""),
        (r"[ \t]+", " "),
    )
]
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: n for n, word in enumerate(_SMALL.split())} | {
    word: 10 * n for n, word in enumerate(_TENS.split(), 2)
}
_BELOW_100 = (
    rf"(?:(?:{_TENS.replace(' ', '|')})(?:[ -](?:{'|'.join(_SMALL.split()[1:10])}))?|{'|'.join(_WORDS)})\b"
)
_GROUP = rf"{_BELOW_100}(?: hundred\b(?:(?: and)? {_BELOW_100})?)?"
_SPELLED = re.compile(rf"\b(?<!no ){_GROUP}(?: (?:thousand|million)(?:,| and)? {_GROUP})*", re.IGNORECASE)
_LONGEST_DIGITS = 400


class Numeral(NamedTuple):
    """`scale` is that of a percent sign or a word such as "million". `start` and `end` are its place."""

    value: Fraction
    scale: Fraction
    start: int
    end: int


def plain(text: str) -> str:
    """Without markup, currency signs and typographic variants, as `numerals` needs it."""
    text = _SUPERSCRIPTS.sub(r"^\g<0>", re.sub("(?=[¼-¾⅐-⅞])", " ", text))
    text = unicodedata.normalize("NFKC", re.sub("(?<=\\d)\uff0c", "\uff0c ", text))
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text.strip()


def with_digits(text: str) -> str:
    """English number words as digits."""
    return _SPELLED.sub(lambda match: str(_spelled_value(match[0])), text)


def numerals(text: str, decimal_comma: bool = False) -> list[Numeral]:
    """Those in a `plain` text. `decimal_comma` decides 1,250 and 1.250, which alone are ambiguous."""
    found = []
    for match in _NUMERAL.finditer(text):
        if len(match[0]) > _LONGEST_DIGITS:
            continue
        value, divisor = _decimal(match["digits"], decimal_comma), Fraction(match["divisor"] or 1)
        power = int(match["power"] or 1)
        if divisor and (value or power > 0):
            value = (
                int(match["whole"] or 0)
                + value**power * Fraction(10) ** int(match["exponent"] or 0) / divisor
            )
            scale = _SCALES.get((match["scale"] or "").lower(), Fraction(1))
            found.append(Numeral(-value if match["minus"] else value, scale, *match.span()))
    return found


def has_decimal_comma(text: str) -> bool:
    """Whether a comma in it can be nothing else."""
    return bool(re.search(r"(?<![\d,])(?:\d+,(?:\d\d?|\d{4,})|(?:0|\d{4,}|\d\.\d{3}),\d{3})(?!,?\d)", text))


def _decimal(digits: str, decimal_comma: bool) -> Fraction:
    marks = re.findall(r"\D", digits)
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", digits):
        has_fraction = marks == ["," if decimal_comma else "."]
    else:
        has_fraction = bool(marks) and marks[-1] in ".," and marks.count(marks[-1]) == 1
    whole, _, fraction = digits.rpartition(marks[-1]) if has_fraction else (digits, "", "")
    return Fraction(int(re.sub(r"\D", "", whole) + fraction), 10 ** len(fraction))


def _spelled_value(words: str) -> int:
    total = group = 0
    for word in re.findall(r"\w+", words.lower()):
        if word in _SCALES:
            total, group = total + group * int(_SCALES[word]), 0
        else:
            group = group * 100 if word == "hundred" else group + _WORDS.get(word, 0)
    return total + group
