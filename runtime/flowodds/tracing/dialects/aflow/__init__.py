"""AFlow and its forks: a class whose constructor stores operators and whose `__call__` awaits them."""

from __future__ import annotations

import ast
import re
from typing import Any, NamedTuple

from flowodds.tracing.calling import call, get_attribute, resolve
from flowodds.tracing.dialects.aflow.forks import AFLOW, fork_of
from flowodds.tracing.dialects.aflow.operating import CREATE_LLM, operator_module
from flowodds.tracing.dialects.aflow.template import read_template
from flowodds.tracing.library import standard_module
from flowodds.tracing.parsing import FunctionNode
from flowodds.tracing.path import Crash, Path
from flowodds.tracing.program import Program
from flowodds.tracing.record import TASK
from flowodds.tracing.scope import Scope
from flowodds.tracing.statements import run_block
from flowodds.tracing.values import Defaults, Object, Pending, Text, Unknown, describe

NAME = "aflow"
# Plenty of other programs have a callable class, so one of these must be there too.
MARKS = re.compile(r"create_llm_instance|prompt_custom|template\.operator|operator\.[A-Z]|scripts\.async_llm")
USUAL_CLASSES = ("Workflow", "SolveGraph")
_LLM_MODULES = ("llm_provider_registry", "async_llm", "llm", "model_utils")
_INDEXES_BY_NAME = re.compile(r"""\[(?<=[\w)\]]\[)["']|\.get\(["']""")
_MAX_TOP_LEVEL = 500


class Entry(NamedTuple):
    """The class and its method, with what the harness must pass to each."""

    name: str
    method: str
    settings: list[str]
    inputs: list[str]
    indexes_replies: bool


def find_entry(program: Program) -> Entry | None:
    body = program.tree.body
    classes = {node.name: node for node in body[:_MAX_TOP_LEVEL] if isinstance(node, ast.ClassDef)}
    if not classes or not (MARKS.search(program.code) or any(map(_is_operators, program.imports))):
        return None
    # A callable class beside a `forward` function is only its helper.
    others = [] if any(getattr(node, "name", None) == "forward" for node in body) else reversed(classes)
    for name in (*USUAL_CLASSES, *others):
        for method in ("__call__", "run_workflow"):
            if (inputs := _parameters(classes, name, method)) is not None:
                settings = _parameters(classes, name, "__init__") or []
                return Entry(name, method, settings, inputs, bool(_INDEXES_BY_NAME.search(program.code)))
    return None


def _is_operators(module: str) -> bool:
    return module.endswith((".operator", ".operators")) or module == "operators"


def _parameters(classes: dict[str, ast.ClassDef], owner: str, method: str) -> list[str] | None:
    """What the harness must pass to a method, which may be inherited. None if there is no such method."""
    unvisited, waiting = dict(classes), [owner]
    while waiting:
        if (definition := unvisited.pop(waiting.pop(0), None)) is None:
            continue
        for node in definition.body:
            if isinstance(node, FunctionNode) and node.name == method:
                names = [parameter.arg for parameter in (*node.args.posonlyargs, *node.args.args)]
                required = names[1 : len(names) - len(node.args.defaults)]
                return required or (
                    ["problem"] if method != "__init__" and (names[1:] or node.args.vararg) else []
                )
        waiting += [getattr(base, "id", "") for base in definition.bases]
    return None


def run(path: Path, program: Program, entry: Entry) -> Any:
    prompt_module = _load_prompts(path, program.prompts)
    template = read_template(program.operators) if program.operators else None
    fork = AFLOW

    def import_module(path: Path, name: str) -> Object:
        nonlocal fork
        last = name.rpartition(".")[2]
        if last in ("prompt", "prompt_custom"):
            # Another package's module of that name may hold anything.
            is_own = "round" in name or "." not in name
            return prompt_module if is_own else Object(last, prompt_module.attributes)
        if _is_operators(name):
            fork = fork_of(name)
            own = template if "template" in name.split(".") else None
            return operator_module(fork, own, indexes_replies=entry.indexes_replies)
        module = standard_module(name)
        if last in _LLM_MODULES:
            module.attributes.update(create_llm_instance=CREATE_LLM, AsyncLLM=CREATE_LLM, LLM=CREATE_LLM)
        return module

    scope = Scope({"prompt_custom": prompt_module, "create_llm_instance": CREATE_LLM})
    scope.names.update(CostManager=Unknown(), __name__="graph")
    # An optimizer writes the class alone and AFlow adds the imports, so a bare class is complete.
    if " as operator\n" not in program.code:
        scope.names["operator"] = operator_module(AFLOW, template, indexes_replies=entry.indexes_replies)
    scope.importer = import_module
    run_block(program.tree.body, scope, path)
    settings = [
        Text("{problem}", (TASK,), is_str=False) if name == "problem" else Unknown(odds=0.95)
        for name in entry.settings
    ]
    workflow = call(path, scope.look_up(path, entry.name), settings, {})
    given = [Text(f"{{{name}}}", () if name == "entry_point" else (TASK,)) for name in entry.inputs]
    method = workflow if entry.method == "__call__" else get_attribute(path, workflow, entry.method)
    returned = call(path, method, given, {})
    returned = resolve(returned) if type(returned) is Pending else returned
    return _answer(path, entry, returned, fork.returns if given else 1)


def _answer(path: Path, entry: Entry, returned: Any, count: int) -> Any:
    """The part of what is returned that the harness grades."""
    if count == 1:
        return returned
    if type(returned) in (tuple, list) and len(returned) in (2, count):
        answer = returned[0]
        # The oldest harness takes an operator's whole reply and picks the answer out itself.
        if entry.name != "SolveGraph" or type(answer) is not Defaults or not answer:
            return answer
        first = next(iter(answer.values()))
        if type(first) is not Text or first.composed or not first.sources or first.sources[0] == TASK:
            return first
        index = first.sources[0][0]
        field = path.log.calls[index].fields[0]
        return Text(f"{{{field}}}", ((index, field),), first.edits)
    if returned is not None and type(returned) is not Unknown:
        path.warn("no-cost-returned", f"AFlow unpacks (answer, cost), but {describe(returned)} is returned")
    return returned


def _load_prompts(path: Path, prompts: ast.Module) -> Object:
    scope = Scope({})
    path.part = "prompts"
    run_block(prompts.body, scope, path)
    path.part = "code"

    def missing(path: Path, name: str) -> Any:
        place = (
            "the workflow's prompts (prompt.py)" if prompts.body else "prompt.py, which is empty or absent"
        )
        message = f"{name} is not defined in {place}"
        raise Crash("AttributeError", message, "undefined-prompt")

    return Object("prompt_custom", scope.names, open=scope.open, missing=None if scope.open else missing)
