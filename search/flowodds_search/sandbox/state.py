"""Whether generated code can be isolated on this machine, for `flowodds doctor`."""

from __future__ import annotations

from typing import NamedTuple

from flowodds_search.sandbox import Sandbox, bubblewrap


class SandboxState(NamedTuple):
    ok: bool
    detail: str
    remedy: str | None = None


def sandbox_state() -> SandboxState:
    """Found by starting Python under bubblewrap, as a search does."""
    found = bubblewrap.find(Sandbox.scratch_mb << 20)
    if isinstance(found, str):
        return SandboxState(False, found, bubblewrap.remedy())
    return SandboxState(True, f"{found[0]} isolates generated code")
