"""How much an output resembles a recorded one."""

from __future__ import annotations

import functools
import math
import re
from collections import Counter

from flowodds import Task
from flowodds_search.agentxray.project import flatten, parse_project
from flowodds_search.agentxray.sfe import sfe
from flowodds_search.graders import Grader, reference, task_field
from flowodds_search.llm.replies import FENCE

# Chinese and Japanese have no spaces, so each character stands for a word.
_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W\u3040-\u30ff\u4e00-\u9fff]+")
# With two documents, the smoothed inverse frequency of a word that only one of them has.
_UNSHARED_WEIGHT = 1 + math.log(1.5)
# Every step of a chain is compared with the same recorded output.
_parse_recorded = functools.lru_cache(32)(parse_project)


def similarity(output: str, recorded: str) -> float:
    """SFE when both are Python, 0 when code was wanted and none was written, otherwise TF-IDF cosine."""
    if (wanted := _parse_recorded(recorded)) is not None:
        if (written := parse_project(output)) is not None:
            return sfe(written, wanted)
        if not FENCE.search(output):
            return 0.0
    return text_similarity(output, recorded)


def text_similarity(first: str, second: str) -> float:
    a, b = (Counter(_WORD.findall(text.lower())) for text in (first, second))
    if not (a and b):
        return float(first.strip() == second.strip())
    a_norm, b_norm = (
        math.hypot(*(count * (1 if word in other else _UNSHARED_WEIGHT) for word, count in own.items()))
        for own, other in ((a, b), (b, a))
    )
    return min(sum(count * b[word] for word, count in a.items()) / (a_norm * b_norm), 1.0)


def recorded_output(task: Task) -> str:
    return flatten(task_field(task, "output") or reference(task)) or ""


SIMILARITY = Grader(
    "similarity",
    "",
    lambda answer, task, sandbox: similarity(answer, recorded_output(task)),
    lambda task: (
        None
        if recorded_output(task).strip()
        else 'its "output" is neither text nor an object with "code_files"'
    ),
)
