"""What a session adds to the receipts: how far ahead it worked, and which request a run belongs to."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flowodds.digest import digest
from flowodds_search.llm.receipts import Receipts


class Ledger(Receipts):
    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self.path = None if path is None else Path(path)
        self._windows: dict[str, int] = {}
        self._requests: Counter[str] = Counter()
        self._unfinished: dict[str, str] = {}
        super().__init__(path)

    def window(self, step: str, wanted: int) -> int:
        """How many runs a step starts ahead of their outcomes.

        That changes its choices, so a step that was begun keeps its window, whatever the concurrency is now.
        """
        if step not in self._windows:
            self._windows[step] = wanted
            self._write("window", step=step, window=wanted)
        return self._windows[step]

    def open_request(self, identity: Mapping[str, str]) -> str:
        """A scope for the keys of a search or a run, so that no earlier request's reply can answer it.

        The session's first request claims the journal. One that was left unfinished is continued.
        """
        name = digest(*identity.values())
        with self._lock:
            if name in self._unfinished:
                return self._unfinished.pop(name)
            is_first = not self._requests
            if is_first:
                self.claim(identity)
            self._requests[name] += 1
            return "" if is_first else f" request {name} {self._requests[name]}"

    def leave_unfinished(self, identity: Mapping[str, str], scope: str) -> None:
        self._unfinished[digest(*identity.values())] = scope

    def _load(self, records: list[dict[str, Any]]) -> None:
        super()._load(records)
        self._windows = {r["step"]: r["window"] for r in records if r.get("type") == "window"}
