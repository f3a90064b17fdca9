"""Static Functional Equivalence: how alike two Python projects are, without running either."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

_SYNONYMS = [
    group.split()
    for group in (
        *("compute calc evaluate", "fetch retrieve get", "assign set", "create make build generate"),
        *(
            "delete remove drop",
            "update modify edit",
            "append insert add",
            "load read",
            "save write store dump",
        ),
        *("show display print render draw", "find search lookup", "check valid verify", "init setup"),
        *("start begin launch", "stop finish quit", "execute run", "process handle", "convert transform"),
        *("parse extract", "sort order rank", "send emit post", "reset clear", "count sum total"),
    )
]
_PATTERNS = {
    "summing": "sum total fsum cumsum",
    "extrema": "min max argmin argmax",
    "averaging": "mean average avg median",
    "multiplying": "prod product multiply factorial",
    "sorting": "sort sorted argsort",
    "searching": "find search index bisect",
    "filtering": "filter where select",
    "iteration": "for enumerate zip range",
    "while-loops": "while",
    "classes": "class",
    "dictionaries": "dict defaultdict keys items",
    "lists": "list append extend",
    "sets": "set frozenset union intersection",
    "files": "open path readlines",
    "serialisation": "json pickle yaml csv",
    "concurrency": "thread threading asyncio multiprocessing lock",
    "networking": "socket requests http urllib",
    "learning": "torch sklearn tensorflow keras fit",
    "dataframes": "pandas dataframe pd",
    "plotting": "matplotlib plt plot seaborn",
}
_INTENTS = {
    "computing": "compute calculate solve math",
    "presenting": "print show display render",
    "aggregating": "sum count total groupby",
    "loading": "load read fetch",
    "saving": "save write dump",
    "training": "train fit epoch",
    "inference": "predict infer forward",
    "evaluation": "evaluate accuracy score metric",
    "configuration": "config settings argparse options",
    **{name: _PATTERNS[name] for name in ("averaging", "plotting", "networking", "concurrency")},
}
_CONTROL = {ast.For: "for", ast.While: "while", ast.If: "if", ast.Try: "try", ast.With: "with"}
_OPERATIONS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "/", ast.Compare: "<"}
_KEYWORDS = {
    **_CONTROL,
    ast.comprehension: "for",
    ast.ClassDef: "class",
    ast.Dict: "dict",
    ast.List: "list",
    ast.Set: "set",
}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass
class _Facts:
    stems: set[str]
    signatures: Counter[str] = field(default_factory=Counter)
    control: Counter[str] = field(default_factory=Counter)
    functions: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    methods: set[str] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)
    operations: set[str] = field(default_factory=set)
    identifiers: set[str] = field(default_factory=set)
    patterns: set[str] = field(default_factory=set)
    intents: set[str] = field(default_factory=set)


def sfe(first: Mapping[str, ast.Module], second: Mapping[str, ast.Module]) -> float:
    a, b = _facts(first), _facts(second)
    functions = (
        0.5 * _names(a.functions, b.functions)
        + 0.3 * _histogram(a.signatures, b.signatures)
        + 0.2 * _count(len(a.functions), len(b.functions))
    )
    classes = 0.5
    if bool(a.classes) == bool(b.classes):
        classes = 0.4 * _names(a.classes, b.classes) + 0.4 * _names(a.methods, b.methods)
        classes += 0.2 * _count(len(a.classes), len(b.classes))
    organisation = 0.7 * _names(a.stems, b.stems) + 0.3 * _jaccard(a.imports, b.imports)
    interface = 0.5 * functions + 0.3 * classes + 0.2 * organisation
    logic = 0.4 * _tags(a.patterns, b.patterns) + 0.3 * _histogram(a.control, b.control)
    logic += 0.3 * _tags(a.operations, b.operations)
    semantics = 0.6 * _names(a.identifiers, b.identifiers) + 0.4 * _tags(a.intents, b.intents)
    return min(0.2 * interface + 0.5 * logic + 0.3 * semantics, 1.0)


def _facts(project: Mapping[str, ast.Module]) -> _Facts:
    facts = _Facts({PurePosixPath(name).stem for name in project})
    words, called = set(), set()
    for node in (node for tree in project.values() for node in ast.walk(tree)):
        kind = type(node)
        words.add(_KEYWORDS.get(kind, ""))
        if kind in _CONTROL:
            facts.control[_CONTROL[kind]] += 1
        elif kind in _OPERATIONS:
            facts.operations.add(_OPERATIONS[kind])
        elif isinstance(node, _FUNCTIONS):
            facts.functions.append(node.name)
            facts.signatures[f"{_canonical(node.name)}/{len(node.args.posonlyargs + node.args.args)}"] += 1
        elif isinstance(node, ast.ClassDef):
            facts.classes.append(node.name)
            facts.methods |= {
                f"{node.name}.{item.name}" for item in node.body if isinstance(item, _FUNCTIONS)
            }
        elif isinstance(node, ast.Import):
            facts.imports |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module:
            facts.imports.add(node.module.partition(".")[0])
        elif isinstance(node, ast.Call):
            called.add(getattr(node.func, "id", None) or getattr(node.func, "attr", None))
        elif isinstance(node, ast.Name | ast.arg):
            facts.identifiers.add(node.id if isinstance(node, ast.Name) else node.arg)
        elif isinstance(node, ast.Attribute):
            words.update(node.attr.lower().split("_"))
    facts.identifiers.update(facts.functions, facts.classes)
    words.update(word for name in facts.identifiers | facts.imports for word in name.lower().split("_"))
    facts.patterns, facts.intents = (
        {tag for tag, keywords in table.items() if words.intersection(keywords.split())}
        for table in (_PATTERNS, _INTENTS)
    )
    if called.intersection(facts.functions):
        facts.patterns.add("local calls")
    return facts


def _canonical(name: str) -> str:
    name = name.lower()
    group = next((group for group in _SYNONYMS if any(word in name for word in group)), None)
    return group[0] if group else re.sub(r"(?<=...)(ing|ed|er|ly|tion|ness)$", "", name)


def _jaccard(a: set[str], b: set[str]) -> float:
    return len(a & b) / len(a | b) if a or b else 1.0


def _names(a: Iterable[str], b: Iterable[str]) -> float:
    return _jaccard(set(map(_canonical, a)), set(map(_canonical, b)))


def _tags(a: set[str], b: set[str]) -> float:
    if bool(a) != bool(b):
        return 0.3
    return min(_jaccard(a, b) + (0.2 if len(a | b) <= 3 else 0.1 if len(a | b) <= 5 else 0), 1.0)


def _histogram(a: Counter[str], b: Counter[str]) -> float:
    if not (a and b):
        return 0.3 if a or b else 1.0
    keys = sorted(a.keys() | b.keys())
    return sum(min(a[key], b[key]) / max(a[key], b[key]) or 0.2 for key in keys) / len(keys)


def _count(a: int, b: int) -> float:
    return min(a, b) / max(a, b) if a and b else 0.4 if a or b else 1.0
