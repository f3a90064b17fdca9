"""Which scorer guided a search. Under another, a resumed search takes a new path and pays for it."""

from __future__ import annotations

import json
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from flowodds import Scorer
from flowodds.digest import digest
from flowodds.inference.folder import MANIFEST
from flowodds.storage.identity import identify

_CONSEQUENCE = (
    "Paid runs are reused where the paths meet, and the rest is paid for anew, within the same caps. "
    "To retrace it for free, stop now and use the version of flowodds and the --scorer that it began with"
)


def guide_identity(scorer: Any, embedder: Any) -> str:
    """Names the models that choose a search's path. An embedder does so even without a scorer."""
    return digest(_identity(scorer), _identity(embedder))


def _identity(model: Any) -> str:
    if isinstance(model, Scorer):
        # The manifest has every file's checksum, so a copy in another folder is the same model.
        manifest = json.dumps(json.loads((model.folder / MANIFEST).read_bytes()), sort_keys=True)
        return digest(manifest, *_unsaved(model))
    return identify(model) or type(model).__qualname__


def _unsaved(scorer: Scorer) -> Iterator[str]:
    """What a scorer knows beyond its folder: outcomes that it was adapted to, and the user's LLM entries."""
    if scorer._adaptation is not None:
        evidence = scorer._adaptation.evidence
        keys = evidence.workflow_keys[evidence.workflow], evidence.task_keys[evidence.task]
        yield from (column.tobytes().hex() for column in (*keys, evidence.score))
    if overrides := scorer._engine.llms.overrides:
        yield json.dumps(overrides, sort_keys=True, default=str)


def _run_of(key: str) -> str:
    """A result's key, less the terms on which it was graded."""
    return key.partition("-")[0]


class Guidance:
    """Warns, before anything is spent, when a resumed search may be guided differently than it was.

    Args:
        recorded: the journal's latest guide, if it names one.
        paid: the keys of the results that it holds.
        record: writes a guide to it.
    """

    def __init__(self, recorded: str | None, paid: Iterable[str], record: Callable[[str], None]) -> None:
        self.warning: str | None = None
        self._recorded, self._record = recorded, record
        self._current: str | None = None
        self._unvisited = set(map(_run_of, paid))
        self._lock = threading.Lock()

    def begin(self, guide: str) -> None:
        self._current = guide
        if self._unvisited and self._recorded not in (None, guide):
            self._warn("this search was guided by another scorer, so it will take a new path")

    def retrace(self, keys: Iterable[str]) -> None:
        self._unvisited.difference_update(map(_run_of, keys))

    def before_spending(self) -> None:
        """The guide is recorded only now, so that a sitting which is stopped in time changes nothing."""
        with self._lock:
            if self._current is None or self._current == self._recorded:
                return
            if self._recorded is None and self._unvisited:
                self._warn(
                    f"this search has left its earlier path, with {len(self._unvisited):,} paid runs unused. "
                    "Its journal names no scorer, so it may be from 0.1.0, which chose runs differently"
                )
            self._record(self._current)
            self._recorded = self._current

    def _warn(self, cause: str) -> None:
        self.warning = cause
        warnings.warn(f"{cause}. {_CONSEQUENCE}", RuntimeWarning, stacklevel=3)
