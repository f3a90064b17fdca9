"""Grades a classification: the references are a small closed set, and a reply must give the right one."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from flowodds import Task
from flowodds.digest import digest
from flowodds_search import statement
from flowodds_search.graders.base import Grader, task_field
from flowodds_search.graders.f1 import TRUTH, truth_in
from flowodds_search.graders.picks import Mention, cleaned, unless_rejected
from flowodds_search.graders.references import accepted_answers, lacks_reference, reference_field
from flowodds_search.graders.selections import selected
from flowodds_search.llm.thinking import without_thinking
from flowodds_search.sandbox import Sandbox

_LONGEST, _MOST_WORDS = 60, 8
# Of the tasks, the share whose label no other has. It estimates how often a new task would bring a new one.
_MOST_UNIQUE, _MOST_UNIQUE_IF_CALLED_LABEL = 0.2, 0.6
_BETWEEN_LABELS = re.compile(r"\s*[,;]\s*")
_BETWEEN_WORDS = r"(?:[ _/.:&-]| and(?= ))"
# Chinese, Japanese and Thai have no spaces, so a label may stand anywhere in them.
_WORD = r"[^\W_\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]"
_NOT = r"(?:not|non|(?<=[a-z])n't)(?: an?\b)?"
_BOTH_TRUTHS = re.compile(
    r"\W*(?:yes|no|true|false)\W*(?:or |and )?(?:yes|no|true|false)\W*(?:maybe\W*)?\Z", re.IGNORECASE
)


class _Labels:
    """The labels of a set of tasks. Case, accents and what parts their words do not count."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        answers = {answer for task in tasks for answer in accepted_answers(task)}
        lone = set(map(_key, answers))
        # "billing, shipping" is two labels if one of them also stands alone. "Paris, France" is one.
        lists = (parts for answer in answers if len(parts := _BETWEEN_LABELS.split(answer)) > 1)
        self.several = any(_key(part) in lone for parts in lists for part in parts)
        self.names = {
            _key(name): name for answer in sorted(answers, reverse=True) for name in self._parts(answer)
        }
        self._keys = sorted(self.names)
        self._patterns = list(map(_pattern, self._keys))

    def accepted(self, task: Task) -> list[set[str]]:
        return [set(map(_key, self._parts(answer))) for answer in accepted_answers(task)]

    def given(self, reply: str) -> set[str]:
        truths = {TRUTH[key]: key for key in self._keys if key in TRUTH}
        reply = without_thinking(reply)
        places = selected(_unaccented(reply), self._find, several=self.several)
        found = {self._keys[place] for place in places}
        said = truth_in(reply) if truths and not self.several else None
        if said is None or _BOTH_TRUTHS.match(reply) or found - TRUTH.keys():
            return found
        return {truths[said]} if said in truths else set()

    def _parts(self, answer: str) -> list[str]:
        return list(filter(None, _BETWEEN_LABELS.split(answer))) if self.several else [answer]

    def _find(self, text: str) -> list[Mention]:
        found = sorted(
            (match.start(), -match.end(), _key(match[0]) != self._keys[place], place)
            for place, pattern in enumerate(self._patterns)
            for match in pattern.finditer(text)
        )
        # The longest wins where they overlap, so "not spam" is no "spam".
        kept: list[Mention] = []
        for start, end, _, place in found:
            if not kept or start >= kept[-1].end:
                kept.append(Mention(start, -end, place))
        return unless_rejected(text, kept)


def _unaccented(text: str) -> str:
    bare = re.sub(r"(?<=[A-Za-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFD", text))
    return unicodedata.normalize("NFC", bare)


def _key(label: str) -> str:
    words = re.split(rf"(?<=\w){_BETWEEN_WORDS}+(?=\w)", _unaccented(cleaned(label)).lower().rstrip(".!?"))
    return " ".join(words) or label


def _pattern(key: str) -> re.Pattern[str]:
    words = [_NOT if word == "not" else re.escape(word) for word in key.split()]
    spelled = f"{_BETWEEN_WORDS}{{0,5}}".join(words)
    if key in TRUTH or key == "none":
        spelled += r"(?! (?!or |and )\w)"  # In "no one", it is only a word.
    elif re.search(r"[a-z]{4}\Z", key):
        spelled += "?" if key.endswith("s") else "s?"
    if len(key) == 1 and key.isascii():
        spelled = rf"(?-i:{spelled.upper()})|\A{spelled}\Z"
    before = rf"(?:(?<!{_WORD})(?<!non-)|(?=n't))" if re.match(_WORD, key) else ""
    after = rf"(?!{_WORD}|[+#])" if re.match(_WORD, key[-1]) else ""
    return re.compile(f"{before}(?:{spelled}){after}", re.IGNORECASE)


def _score(answer: str, task: Task, sandbox: Sandbox, labels: _Labels | None = None) -> float:
    labels = labels or _Labels([task])
    return float(labels.given(answer) in labels.accepted(task))


def _suits(tasks: Sequence[Task]) -> bool:
    if any(task_field(task, "ref_text") or lacks_reference(task) for task in tasks):
        return False
    answers = {answer for task in tasks for answer in accepted_answers(task)}
    if any("|" in answer for answer in answers):
        return False
    parts = (part for answer in answers for part in _BETWEEN_LABELS.split(answer))
    if any(len(part) > _LONGEST or len(part.split()) > _MOST_WORDS for part in parts):
        return False
    labels = _Labels(tasks)
    # Copies of one question do not show that its answer is a class.
    distinct = {(task.text, frozenset().union(*labels.accepted(task))) for task in tasks}
    own = [task_labels for _, task_labels in distinct]
    counts = Counter(label for task_labels in own for label in task_labels)
    unique = sum(all(counts[label] == 1 for label in task_labels) for task_labels in own) / max(len(own), 1)
    is_called_label = all(statement.folded(reference_field(task)).endswith("label") for task in tasks)
    return len(counts) > 1 and unique <= (_MOST_UNIQUE_IF_CALLED_LABEL if is_called_label else _MOST_UNIQUE)


def _fit(tasks: Sequence[Task]) -> Grader:
    labels = _Labels(tasks)
    names = ", ".join(labels.names[key] for key in sorted(labels.names))
    return replace(
        GRADER,
        answer_format=f"{'all that apply' if labels.several else 'one'} of these labels: {names}",
        score=functools.partial(_score, labels=labels),
        version=digest(str(labels.several), *sorted(labels.names)),
        fit=None,
    )


GRADER = Grader("label", "the label", _score, lacks_reference, suits=_suits, fit=_fit)
