"""The direction of imports, as docs/architecture.md gives it."""

import ast
import graphlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# A room may import those before it. Other files at the top are the small nouns, which come first.
ROOMS = [
    {"tracing"},
    {"workflow", "checks", "dataset", "mermaid"},
    {"storage"},
    {"readers"},
    {"features"},
    {"inference"},
    {"learning"},
    {"scorer"},
    {"racing"},
    {"batch"},
    {"report"},
    {"experiments", "testing"},
    {"cli"},
    {"__main__"},
]


def find_modules():
    for folder in ("runtime", "training", "search"):
        for file in (ROOT / folder).rglob("*.py"):
            parts = file.relative_to(ROOT / folder).with_suffix("").parts
            yield ".".join(parts[:-1] if parts[-1] == "__init__" else parts), file


MODULES = dict(find_modules())


def imports_of(file):
    """Every module named, also inside functions and for type checking."""
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in inner)


IMPORTS = {name: set(imports_of(file)) for name, file in MODULES.items()}


def level(module):
    if module == "flowodds":
        return len(ROOMS)
    return next((place for place, room in enumerate(ROOMS) if module.split(".")[1] in room), -1)


def test_a_room_imports_only_those_before_it():
    upward = [
        f"{name} imports {other}"
        for name, imported in IMPORTS.items()
        if name.startswith("flowodds.")
        for other in imported & MODULES.keys()
        if level(other) > level(name)
    ]
    assert not upward


def test_every_folder_of_the_runtime_is_a_room():
    folders = {name for name, file in MODULES.items() if file.parent.parent.name == "flowodds"}
    assert not [name for name in folders if level(name) < 0]


@pytest.mark.parametrize(
    ("package", "banned"),
    [
        ("flowodds", {"flowodds_training", "flowodds_search", "torch"}),
        ("flowodds_training", {"flowodds_search"}),
        ("flowodds_search", {"flowodds_training", "torch"}),
    ],
)
def test_the_packages_keep_apart(package, banned):
    found = [
        f"{name} imports {other}"
        for name, imported in IMPORTS.items()
        if name.partition(".")[0] == package
        for other in imported
        if other.partition(".")[0] in banned
    ]
    assert not found


def test_there_are_no_cycles():
    graph = {name: (imported & MODULES.keys()) - {name} for name, imported in IMPORTS.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)
