"""Which of the numbers in a reply is its answer."""

from __future__ import annotations

import re
from fractions import Fraction
from itertools import pairwise

from flowodds_search.graders.numerals import Numeral, numerals, plain, with_digits
from flowodds_search.graders.quantities import Quantity, lone_quantity, quantity_at
from flowodds_search.llm.replies import stated_answers

_SENTENCE_END = r"(?<=[.!?])\s+(?![a-z\d])|[\n。]"
_CLAUSE_END = rf"{_SENTENCE_END}|\b(?:because|since|where)\b"
_BRACKETED_ASIDE = re.compile(r"(?<![-+*/=]) \([^()]*\)(?!\s?[-+*/=])")
_BOLD = re.compile(r"(?<!\S)\*\*([^\s*][^*]*)")
_CONDITION = re.compile(
    r"\b(?:after|in|for|over|within|per|every|on|from|with|of|than)(?: (?:the|all|those|a|first|next))* $",
    re.IGNORECASE,
)
_COPULA = re.compile(r"(?:\b(?:is|are|was|were|be|equals|total of)|:)(?: (?:approximately|about|exactly))? $")
_DENIAL = re.compile(r"\b(?:not|instead of|rather than|out of) $")
_WORKING = re.compile(
    r"1[.)] \S|step 1|first,|let(?:'s| us| me)|to (?:solve|find|determine|calculate)", re.IGNORECASE
)
_OPERATION = re.compile(r" (?:times|plus|minus|divided by) ")
_EXPLANATION = re.compile(r"\s*(?:explanation|reasoning|because|here is|here's)\b", re.IGNORECASE)


def concluded(reply: str, question: str, decimal_comma: bool = False) -> list[Quantity]:
    """From the stated answer, or else the last sentence with a number. Several are spellings of one value."""
    for stated in stated_answers(reply):
        # "Answer:" may also head the working, which then goes on below.
        if (
            _WORKING.match(stated)
            and not re.match(r"1\. \D*$", stated)
            and _has_number(reply.rpartition(stated)[2])
        ):
            continue
        for spelled in (stated, with_digits(stated)):
            if clause := next(filter(_has_number, re.split(_CLAUSE_END, spelled)), None):
                return _within(clause, question, decimal_comma, is_stated=True)
    first_line, _, rest = reply.strip().partition("\n")
    if _EXPLANATION.match(rest.lstrip("\n*# ")) and (opening := lone_quantity(first_line, decimal_comma)):
        return [opening]
    for spelled in (reply, with_digits(reply)):
        if sentence := next(filter(_has_number, reversed(re.split(_SENTENCE_END, spelled))), None):
            return _within(sentence, question, decimal_comma, is_stated=False)
    return []


def _has_number(text: str) -> bool:
    return bool(numerals(plain(text)))


def _within(sentence: str, question: str, decimal_comma: bool, is_stated: bool) -> list[Quantity]:
    text = plain(sentence)
    for narrower in (_BRACKETED_ASIDE.sub("", text), _BRACKETED_ASIDE.sub("", text).rpartition("=")[2]):
        text = narrower.strip() if numerals(narrower) else text
    found = numerals(text, decimal_comma)

    def follows(words: re.Pattern[str], numeral: Numeral) -> bool:
        return bool(words.search(text[max(0, numeral.start - 30) : numeral.start]))

    def values(source: str) -> set[Fraction]:
        return {numeral.value for numeral in numerals(with_digits(plain(source)), decimal_comma)}

    likely = [n for n in found if not follows(_DENIAL, n)] or found
    known = values(question) if len(likely) > 1 else set()
    if len(likely) > 1:
        bold = values(" ; ".join(_BOLD.findall(sentence)))
        likely = [n for n in likely if n.value in bold] or likely
        # In "18 eggs after 3 days", the 3 only repeats the question.
        likely = [n for n in likely if not (n.value in known and follows(_CONDITION, n))] or likely
    chosen = likely[-1]
    if is_stated:
        claimed = [n for n in likely if follows(_COPULA, n)]
        new = [n for n in likely if n.value not in known and not follows(_CONDITION, n)]
        opens_with_it = not (likely[0].start or _OPERATION.match(text, likely[0].end))
        chosen = likely[0] if opens_with_it else claimed[-1] if claimed else (new or likely)[0]
    for left, right in pairwise(found):
        if chosen in (left, right) and text[left.end : right.start].strip(" ,") == "or":
            return [quantity_at(text, left), quantity_at(text, right)] if _agree(left, right) else []
    return [quantity_at(text, chosen)]


def _agree(left: Numeral, right: Numeral) -> bool:
    """1/3 or 0.33 is one answer, written twice. 5 or 6 is none."""
    a, b = left.value * left.scale, right.value * right.scale
    is_rounded = any(n.denominator > 1 for n in (a, b)) and abs(a - b) <= abs(a) / 50
    return a == b or is_rounded
