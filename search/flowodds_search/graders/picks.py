"""Which option a reply picks, by its letter or by its text."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from flowodds_search.llm.replies import stated_answers
from flowodds_search.statement import option_letter

_MARKUP = re.compile(r"\\(?:text|math)[a-z]*|\\[()\[\]]|[*`${}\"“”「」]|(?<!\w)_+|_+(?!\w)")
_LETTER = re.compile(
    r"(?<![A-Za-zÀ-ɏ\d°&-])(?<!\w['.])(?:[A-Z]{1,2}|(?<=\()[a-z](?=\))|(?i:(?<=option )|(?<=choice ))[a-z]"
    r"|^[a-z](?=[).:,]|$))(?![A-Za-zÀ-ɏ\d+#&]|['.-]\w)"
)
# "A" and "I" are also words. Before these, they are letters.
_AFTER_A_LETTER = re.compile(
    r" (?:is|was|seems|looks|fits|matches|because|since|as|and|or|but|not|which|for|with|here|ist|est|es)\b"
)
_NAMED_AS_OPTION = re.compile(r"(?:option|choice|letter|answer|opción) $", re.IGNORECASE)
_REJECTED_BEFORE = re.compile(
    r"(?:\b(?:not|never|nor|neither|than|unlike|except|instead of|rules? out|eliminates?|nicht|pas)|n't|不是)"
    r"(?: be)?(?: (?:option|choice|an?|about))? ?\(?$",
    re.IGNORECASE,
)
_REJECTED_AFTER = re.compile(
    r"\)? (?:(?:is|are|was|seems|would be) (?:\w+ly |also )?(?:not|too|wrong|incorrect|false|ruled out)"
    r"|(?:is|does|can|would)(?:n't|'t|not| not))\b"
)
PICKED_BEFORE = re.compile(
    r"\b(?:(?:option|choice|one) (?:is|would be)|choose|pick|select|go with|so|thus|therefore|hence"
    r"|(?:best|correct|most \w+)(?: \w+){1,3} is|it's|it is)[:,]?\s*(?:(?:option|choice) )?\(?$",
    re.IGNORECASE,
)
PICKED_AFTER = re.compile(
    r"\)? (?:is|are|seems?|must be) (?:the |also |both )?(?:correct|right|best|answer)\b"
)
_BOTH = re.compile(r"\)?(?:,? (?:or|and|oder|ou|&) |, ?| ?[/或和] ?)(?:maybe |option )?\(?")


class Mention(NamedTuple):
    start: int
    end: int
    place: int


def comparable(text: str) -> str:
    return " ".join(cleaned(text).casefold().split()).rstrip(".")


def picked(reply: str, options: Sequence[str], count: int) -> int | None:
    """The option's place among `count`. None if the reply picks none, or several. `options` may be empty."""
    for stated in stated_answers(reply):
        text = cleaned(stated)
        if mentions := option_mentions(text, options, count):
            return _unless_hedged(text, mentions, mentions[0])
    text = cleaned(reply)
    mentions = option_mentions(text, options, count)
    if not mentions:
        return None
    chosen = [
        m for m in mentions if PICKED_BEFORE.search(preceding(text, m)) or PICKED_AFTER.match(text, m.end)
    ]
    if chosen:
        return _unless_hedged(text, mentions, chosen[-1])
    leading = [m for m in mentions if re.search(r"(?:\A|\n)[ (\[-]*$", preceding(text, m))]
    leading = [m for m in leading if re.match(r"[).:,\]\n]| -|$", text[m.end : m.end + 2])]
    if len({mention.place for mention in leading}) > 1:
        # It goes through the options, so only what follows them can be its pick.
        ending = text.find("\n", max({m.place: m.end for m in reversed(leading)}.values()))
        later = [mention for mention in mentions if 0 <= ending < mention.start]
        return _unless_hedged(text, later, later[-1]) if later else None
    opens_with_it = leading and leading[0] == mentions[0]
    return _unless_hedged(text, mentions, mentions[0 if opens_with_it else -1])


def cleaned(text: str) -> str:
    return _MARKUP.sub("", unicodedata.normalize("NFKC", text).replace("\u2019", "'")).strip()


def preceding(text: str, mention: Mention) -> str:
    return text[max(0, mention.start - 60) : mention.start]


def option_mentions(text: str, options: Sequence[str], count: int) -> list[Mention]:
    """In order, without those that the text rejects."""
    places = {option_letter(place): place for place in range(count)}
    found = [
        Mention(*match.span(), places[match[0].upper()])
        for match in _LETTER.finditer(text)
        if match[0].upper() in places and not _is_word(text, match, options)
    ]
    for place, option in enumerate(options):
        if words := cleaned(option).rstrip(".").split():
            pattern = (
                r"(?<![A-Za-z\d-])(?<!\d[.,])" + r"\s+".join(map(re.escape, words)) + r"(?![A-Za-z\d]|[.,]\d)"
            )
            flags = re.IGNORECASE if len(option) > 1 else re.NOFLAG
            found += [Mention(*match.span(), place) for match in re.finditer(pattern, text, flags)]
    # The longest wins where they overlap, so the D of "vitamin D" is no letter.
    kept: list[Mention] = []
    for mention in sorted(found, key=lambda m: (m.start, -m.end)):
        if not kept or mention.start >= kept[-1].end:
            is_its_label = kept and kept[-1].place == mention.place and mention.start - kept[-1].end <= 3
            kept.append(kept.pop()._replace(end=mention.end) if is_its_label else mention)
    return unless_rejected(text, kept)


def unless_rejected(text: str, mentions: list[Mention]) -> list[Mention]:
    return [
        m
        for m in mentions
        if not (_REJECTED_BEFORE.search(preceding(text, m)) or _REJECTED_AFTER.match(text, m.end))
    ]


def _is_word(text: str, letter: re.Match[str], options: Sequence[str]) -> bool:
    before, after = (
        text[max(0, letter.start() - 12) : letter.start()],
        text[letter.end() : letter.end() + 200],
    )
    if letter[0] not in ("A", "I") or not re.match(r" \w", after) or _NAMED_AS_OPTION.search(before):
        return False
    if letter[0] == "I":
        return not after.startswith((" is ", " because "))
    is_label = bool(options) and comparable(after).startswith(comparable(options[0]))
    opens_sentence = re.search(r"(?:\A|[.!?:\n])\s*$", before)
    return bool(opens_sentence) and not (is_label or _AFTER_A_LETTER.match(after))


def _unless_hedged(text: str, mentions: list[Mention], chosen: Mention) -> int | None:
    index = mentions.index(chosen)
    for left, right in pairwise(mentions[max(0, index - 1) : index + 2]):
        if left.place != right.place and _BOTH.fullmatch(text, left.end, right.start):
            return None
    return chosen.place
