import pkgutil
from importlib.util import find_spec

import pytest

from released.describing import command, parameters, stored

INTERFACE = stored("interface.json")
BY_POSITION = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
BY_NAME = ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY")


def broken_calls(before, now):
    """Why a call that the signature `before` accepted would now fail, or mean something else."""
    current = {name: (place, kind, default) for place, (name, kind, default) in enumerate(now)}
    for place, (name, kind, default) in enumerate(before):
        if kind.startswith("VAR_"):
            if kind not in (kind for _, kind, _ in now):
                yield f"*{name} is gone"
        elif name not in current:
            yield f"{name} is gone"
        else:
            new_place, new_kind, new_default = current[name]
            if kind in BY_POSITION and (new_kind not in BY_POSITION or new_place != place):
                yield f"{name} has moved"
            if kind in BY_NAME and new_kind not in BY_NAME:
                yield f"{name} cannot be named"
            if default not in ("required", new_default):
                yield f"the default of {name} has changed"
    known = {name for name, _, _ in before}
    for name, kind, default in now:
        if name not in known and default == "required" and not kind.startswith("VAR_"):
            yield f"{name} is new and required"


def resolve(path):
    # An integration cannot be imported without its host.
    host = path.partition(":")[0].rpartition(".integrations.")[2]
    if host in ("dspy", "gepa", "langgraph", "optuna") and not find_spec(host):
        pytest.skip(f"{host} is not installed")
    return pkgutil.resolve_name(path)


@pytest.mark.parametrize("module", sorted({path.partition(":")[0] for path in INTERFACE["names"]}))
def test_names_import_and_take_the_same_calls(module):
    for path, before in INTERFACE["names"].items():
        if path.startswith(f"{module}:"):
            resolve(path)
            if before is not None:
                assert list(broken_calls(before, parameters(path))) == [], path


def test_records_keep_their_fields():
    for path, fields in INTERFACE["fields"].items():
        record = resolve(path)
        assert set(fields) <= {*dir(record), *getattr(record, "__dataclass_fields__", ())}, path


def test_exceptions_are_caught_by_the_same_handlers():
    for path, bases in INTERFACE["bases"].items():
        for base in bases:
            assert issubclass(resolve(path), resolve(base)), path


@pytest.mark.parametrize("words", INTERFACE["commands"])
def test_commands_take_the_same_flags(words):
    before, now = INTERFACE["commands"][words], command(words)
    assert before.keys() <= now.keys()
    for name, new in now.items():
        old = before.get(name, {**new, "required": False})
        assert new["flag"] == old["flag"], name
        assert new["required"] <= old["required"], name
        assert new["many"] >= old["many"], name
        assert not new["choices"] or set() < set(old["choices"]) <= set(new["choices"]), name


A, B = ["a", "POSITIONAL_OR_KEYWORD", "required"], ["b", "POSITIONAL_OR_KEYWORD", "1"]


@pytest.mark.parametrize(
    ("now", "causes"),
    [
        ([A, B, ["c", "KEYWORD_ONLY", "None"]], []),
        ([A], ["b is gone"]),
        ([A, ["b", "KEYWORD_ONLY", "1"]], ["b has moved"]),
        ([A, ["b", "POSITIONAL_OR_KEYWORD", "2"]], ["the default of b has changed"]),
        ([A, B, ["c", "KEYWORD_ONLY", "required"]], ["c is new and required"]),
    ],
)
def test_additions_pass_and_incompatible_changes_fail(now, causes):
    assert list(broken_calls([A, B], now)) == causes
