"""The operators of AFlow and of its forks, for workflows that bring no template."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple


class Parameters(NamedTuple):
    """The first `required` names have no default. `rest` holds "*" and "**" if it takes any others."""

    names: tuple[str, ...]
    required: int
    rest: tuple[str, ...] = ()
    required_keywords: tuple[str, ...] = ()


class Operator(NamedTuple):
    """What is known of one operator. None stands for a signature that is not known.

    Attributes:
        other_keys: what the reply holds besides `keys`, in some versions or when parsing fails.
        known_as: the keys that the network knows it by, where the template spells them in another way.
        returns: "dict" has no further keys, "open dict" may have, and "any" may be a dict or text.
        joins: whether it adds its instruction and input together, so that both must be strings.
        plain: whether the values in its reply are known to be strings.
        source: whether its definition was "read", is AFlow's "stock" one, is "assumed" to be
            so in a template that was not seen, or is only "guessed".
    """

    call: Parameters | None = None
    keys: tuple[str, ...] = ("response",)
    other_keys: tuple[str, ...] = ()
    llm_calls: tuple[int, int] = (1, 1)
    tools: tuple[str, ...] = ()
    build: Parameters | None = None
    known_as: tuple[str, ...] = ()
    returns: Literal["dict", "open dict", "text", "any"] = "any"
    joins: bool = False
    plain: bool = False
    awaited: bool = True
    source: Literal["read", "stock", "assumed", "guessed"] = "guessed"


@dataclass(frozen=True, eq=False)
class Fork:
    """`returns` is how many values its harness unpacks, of which the first is the answer."""

    operators: Mapping[str, Operator]
    returns: int = 2


_TAKES_LLM = Parameters(("llm",), 1, ("*", "**"))


def _stock(required: str, keys: str, options: str = "", other_keys: str = "") -> Operator:
    call = Parameters((*required.split(), *options.split()), len(required.split()))
    operator = Operator(call, tuple(keys.split()), tuple(other_keys.split()), build=_TAKES_LLM)
    return operator._replace(returns="dict", plain=True, source="stock")


# AFlow's own templates differ, so the options and other keys are those that any of them has.
STOCK = {
    "Custom": _stock("input instruction", "response", "", "content")._replace(joins=True),
    "AnswerGenerate": _stock("input", "thought answer", "mode"),
    "CustomCodeGenerate": _stock("problem entry_point instruction", "response", "", "code"),
    "ScEnsemble": _stock("solutions", "response", "problem", "solution"),
    "MdEnsemble": _stock("solutions problem", "solution", "mode", "response")._replace(llm_calls=(5, 5)),
    "FuEnsemble": _stock("solutions problem", "response", "", "solution"),
    "Programmer": _stock("problem", "code output", "analysis")._replace(llm_calls=(1, 3), tools=("python",)),
    "Test": _stock("problem solution entry_point", "result solution", "test_loop")._replace(
        llm_calls=(0, 3), tools=("tests",), build=None
    ),
    "Format": _stock("", "solution", "problem solution mode input", "response content"),
    "Review": _stock("problem solution", "review_result feedback", "mode"),
    "Revise": _stock("problem solution feedback", "solution", "mode", "response"),
    "Generate": _stock("", "response", "problem input prompt", "content"),
    "ContextualGenerate": _stock("problem context", "response"),
    "Rephrase": _stock("problem", "response", "", "rephrased_problem"),
}


def _like(name: str, required: str, options: str = "") -> Operator:
    return STOCK[name]._replace(call=_stock(required, "", options).call, other_keys=())


def guessed(operator: Operator) -> Operator:
    """The operator under a name that some other library gives it, where nothing about it is certain."""
    return operator._replace(call=None, build=None, returns="any", joins=False, source="guessed")


_EVOAGENTX = {
    name: operator._replace(build=_TAKES_LLM, source="read")
    for name, operator in {
        "Custom": _like("Custom", "input instruction"),
        "AnswerGenerate": _like("AnswerGenerate", "input"),
        "CustomCodeGenerate": _like("CustomCodeGenerate", "problem entry_point instruction"),
        "ScEnsemble": _like("ScEnsemble", "solutions problem"),
        "QAScEnsemble": _like("ScEnsemble", "solutions"),
        "Programmer": _like("Programmer", "problem", "analysis"),
        "Test": _like("Test", "problem solution entry_point benchmark", "test_loop"),
    }.items()
}
# ScoreFlow's operators are given the problem when they are built, and return plain text.
_SCOREFLOW = {
    name: operator._replace(
        keys=("response",), build=Parameters(("llm", "problem"), 1, ("*", "**")), returns="text", joins=False
    )
    for name, operator in {
        "Custom": _like("Custom", "instruction"),
        "CustomCodeGenerate": _like("CustomCodeGenerate", "instruction"),
        "AnswerGenerate": _like("AnswerGenerate", ""),
        "Review": _like("Review", "pre_solution"),
        "ScEnsemble": _like("ScEnsemble", "solutions"),
        "Programmer": _like("Programmer", "", "analysis"),
        "Test": _like("Test", "solution", "test_loop"),
    }.items()
}
# The signatures of these two forks differ from one benchmark to the next.
_UNSIGNED = {name: guessed(operator)._replace(build=operator.build) for name, operator in STOCK.items()}

AFLOW = Fork(STOCK)
_UNSEEN = Fork({name: operator._replace(source="assumed") for name, operator in STOCK.items()})
_OTHER = Fork({name: guessed(operator) for name, operator in STOCK.items()})
_BY_PACKAGE = {
    "evoagentx": Fork(_EVOAGENTX, returns=1),
    "scoreflow": Fork(_SCOREFLOW, returns=1),
    "maas": Fork(_UNSIGNED, returns=3),
    "mermaidflow": Fork(_UNSIGNED),
}
_AFLOW_PARTS = frozenset({"aflow", "ags", "workspace", "workplace"})
# Parameters that forks add while keeping AFlow's layout.
ADDED_BY_FORKS = frozenset({"benchmark", "entry_point", "instruction", "role"})
# The network knows these by the name of the stock operator that does the same.
SAME_AS = {"QAScEnsemble": "ScEnsemble"}


@lru_cache(maxsize=64)
def fork_of(module: str) -> Fork:
    """The fork whose operators are imported from `module`."""
    parts = module.lower().split(".")
    for package, fork in _BY_PACKAGE.items():
        if package in parts:
            return fork
    if module == "scripts.operators" or _AFLOW_PARTS.intersection(parts):
        return AFLOW
    return _UNSEEN if "template" in parts else _OTHER
