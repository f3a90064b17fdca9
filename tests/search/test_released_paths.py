"""released_names.json lists what each module of flowodds_search 0.1.0 defined or exported."""

import importlib
import json
from pathlib import Path

import pytest

NAMES = json.loads(Path(__file__).with_name("released_names.json").read_text())


@pytest.mark.parametrize("path", NAMES)
def test_every_released_name_is_importable_where_it_was(path):
    try:
        module = importlib.import_module(path)
    except ImportError as error:
        if ".integrations." not in path or (error.name or "").startswith("flowodds"):
            raise
        pytest.skip(f"its framework is not installed: {error}")
    assert [name for name in NAMES[path].split() if not hasattr(module, name)] == []


def test_the_old_budget_is_the_searchs_and_not_the_races():
    from flowodds_search.budget import Budget, Caps, Usage

    assert Budget(Caps(calls=3), Usage(calls=1)).spent.calls == 1
