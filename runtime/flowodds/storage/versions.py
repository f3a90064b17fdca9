"""Every format that flowodds writes, and the versions of it that can be read.

Raise a version when an earlier release would misread the new files. Earlier versions stay readable.
"""

from __future__ import annotations

from typing import NamedTuple


class Format(NamedTuple):
    """`name` is what a file's "format" field says, and `version` is the one that is written."""

    name: str
    version: int

    def header(self) -> dict[str, str | int]:
        return {"format": self.name, "version": self.version}

    def reads(self, version: object) -> bool:
        """Whether a file's "version" field, whatever it holds, is one that this release understands."""
        return isinstance(version, int) and 1 <= version <= self.version


DATASET = Format("flowodds-dataset", 1)
MODEL = Format("flowodds-model", 2)
# Covers the hashing in learning/parts.py too, and the names of the traced facts that it reads.
ADAPTED = Format("flowodds-adapted", 1)
# Safetensors metadata holds only text, so there the version is written as a string.
ENCODER = Format("flowodds-encoder", 1)
# Races and searches share one kind of journal.
# Version 2 knows objects by their content, where version 1 went by id, repr or position.
JOURNAL = Format("flowodds-journal", 2)
SEARCH_SUMMARY = Format("flowodds-search", 1)
WINNER = Format("flowodds-winner", 1)
PRIMITIVES = Format("flowodds-primitives", 1)
EVALUATION_FIGURES = Format("flowodds-figures", 1)
REPLAY_FIGURES = Format("flowodds-replay", 1)
RESULT = Format("flowodds-result", 1)
EVALUATIONS = Format("flowodds-evaluations", 1)
