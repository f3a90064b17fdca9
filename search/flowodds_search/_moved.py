"""Module paths of earlier releases, which stay importable."""

from __future__ import annotations

import importlib
import sys
import types

from flowodds_search.llm import caps

MOVED = {
    "caller": "llm.caller",
    "chat": "llm.endpoint",
    "contest": "loop.contest",
    "receipts": "llm.receipts",
    "replies": "llm.replies",
    "surrogate": "loop.surrogate",
}


def keep_old_paths(package: str) -> None:
    for old, new in MOVED.items():
        module = sys.modules[f"{package}.{old}"] = importlib.import_module(f"{package}.{new}")
        setattr(sys.modules[package], old, module)
    # The runtime has a Budget of its own, which `Spending` uses, so that old name needs a module apart.
    budget = types.ModuleType(f"{package}.budget")
    vars(budget).update({name: value for name, value in vars(caps).items() if name[0] != "_"})
    vars(budget)["Budget"] = caps.Spending
    vars(sys.modules[package])["budget"] = sys.modules[budget.__name__] = budget
