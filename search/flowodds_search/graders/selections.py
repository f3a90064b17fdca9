"""Which of a closed set of labels or options a reply gives as its answer, where it may name several."""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import pairwise

from flowodds_search.graders.picks import PICKED_AFTER, PICKED_BEFORE, Mention, cleaned, preceding
from flowodds_search.llm.replies import stated_answers
from flowodds_search.llm.thinking import without_thinking

# Mentions that follow each other as a list does.
Run = list[Mention]

_BULLET = r"(?:[-•]|\d+[.)])"
_JOINER = re.compile(
    rf"(?:\n *{_BULLET}|[\s,;/|&+'()\[\]、和或]|\.(?=\s*\n)"
    r"|\b(?:and|or|und|oder|et|ou|y|also|maybe|option)\b)*",
    re.IGNORECASE,
)
_HEDGE = re.compile(r"\b(?:or|oder|ou|maybe)\b|或", re.IGNORECASE)
_ENDS_ITEM = re.compile(r"\)? *(?:[,;.)\]]|\n|$)")
_OPENS_LINE = re.compile(rf"(?:\A|\n)[ #>]*{_BULLET}?[ (\[']*\Z")
_ENDS_CLAUSE = re.compile(r"'? *(?:[^\w\s]|\n|$|because\b|since\b)")
_NAMED = re.compile(
    r"(?:\b(?:categor(?:y|ies)|labels?|class|classification|team|department|intent|sentiment|topics?|tags?|type"
    r"|verdict|output|result|prediction|answers|kategorie|cat[ée]gor[ií][ae])"
    r"(?:[:=>]| (?:\w+ ){0,4}(?:is|are|be|ist|est|es)\b:?)"
    r"|\b(?:classif|categori[sz]|label|tag|rout|assign|belong|falls?)\w* "
    r"(?:\w+ ){0,3}(?:as|to|in|into|under):?"
    r"|(?:类别|分类)[:是为])[\s(\[']*(?:(?:the|an?) )?\Z",
    re.IGNORECASE,
)
_CLAIMED = re.compile(r"(?:\b(?:is|are|as)|:)[\s(\[']*(?:(?:the|an?) )?\Z", re.IGNORECASE)
_STRESSED = re.compile(r"\*\*([^*\n]{1,200})\*\*|[\"“`]([^\"”`\n]{1,200})[\"”`](?!\s*:)")


def selected(reply: str, find: Callable[[str], list[Mention]], *, several: bool) -> frozenset[int]:
    """The places of all that its answer names. `find` gives the mentions in a cleaned text.

    "A or B" names none. Unless `several` may be right, a list of three or more only recites the choices.
    """
    reply = without_thinking(reply)
    text = cleaned(reply)
    for stated in map(cleaned, stated_answers(reply)):
        if find(stated):
            # A list goes on below the line that states it.
            rest = text[text.rindex(stated) :] if stated in text else stated
            runs = [run for run in _runs(rest, find(rest)) if run[0].start < len(stated)]
            # In "A) Mars, red. C) Saturn, ringed", each letter heads an item.
            is_list = several and all(re.match(r"[).:]| \(", rest[run[0].start + 1 :]) for run in runs)
            return _places(rest, runs if is_list else runs[:1])
    runs = [run for run in _runs(text, find(text)) if several or len({one.place for one in run}) < 3]

    def after(words: re.Pattern[str]) -> list[Run]:
        return [run for run in runs if words.search(preceding(text, run[0]))]

    leading = [run for run in after(_OPENS_LINE) if _ENDS_CLAUSE.match(text, run[-1].end)]
    stressed = {
        one.place for bold, quoted in _STRESSED.findall(reply) for one in _whole(bold or quoted, find)
    }
    surest_first = (
        after(_NAMED)[-1:],
        [run for run in runs if PICKED_AFTER.match(text, run[-1].end)],
        leading if several or len(leading) == 1 else [],
        after(PICKED_BEFORE)[-1:],
        [run for run in runs if run[0].place in stressed] if several or len(stressed) == 1 else [],
        [] if several else after(_CLAIMED)[-1:],
    )
    return _places(text, next(filter(None, surest_first), runs))


def _runs(text: str, mentions: list[Mention]) -> list[Run]:
    runs: list[Run] = []
    for mention in mentions:
        between = text[runs[-1][-1].end : mention.start] if runs else "."
        # A sentence on the next line may begin with a label, and is no item of a list.
        is_item = "\n" not in between or _ENDS_ITEM.match(text, mention.end)
        if len(between) < 20 and _JOINER.fullmatch(between) and is_item:
            runs[-1].append(mention)
        else:
            runs.append([mention])
    return runs


def _whole(words: str, find: Callable[[str], list[Mention]]) -> list[Mention]:
    """The mention that is all of the words, if one is."""
    text = cleaned(words).rstrip(".")
    return [one for one in find(text) if (one.start, one.end) == (0, len(text))]


def _places(text: str, runs: list[Run]) -> frozenset[int]:
    for run in runs:
        for left, right in pairwise(run):
            if left.place != right.place and _HEDGE.search(text, left.end, right.start):
                return frozenset()
    return frozenset(mention.place for run in runs for mention in run)
