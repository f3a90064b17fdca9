"""AFlow: a class whose constructor stores operators and whose async `__call__` awaits them."""

from __future__ import annotations

import ast
from typing import Any, NamedTuple

from flowodds.tracing.calling import bind_arguments, call, resolve
from flowodds.tracing.library import standard_module
from flowodds.tracing.path import Crash, Path
from flowodds.tracing.program import Program
from flowodds.tracing.record import TASK, Call
from flowodds.tracing.scope import Scope
from flowodds.tracing.statements import run_block
from flowodds.tracing.strings import concatenate, to_text
from flowodds.tracing.values import (
    Arguments,
    Defaults,
    Function,
    Keywords,
    Object,
    Pending,
    Text,
    Unknown,
    describe,
    sources_of,
)

NAME = "aflow"


class Operator(NamedTuple):
    """A stock operator. Templates differ, so `other_keys` and `options` hold what only some of them have."""

    required: tuple[str, ...]
    keys: tuple[str, ...]
    options: tuple[str, ...] = ()
    other_keys: tuple[str, ...] = ()
    llm_calls: tuple[int, int] = (1, 1)
    tools: tuple[str, ...] = ()


OPERATORS = {
    "Custom": Operator(("input", "instruction"), ("response",), other_keys=("content",)),
    "AnswerGenerate": Operator(("input",), ("thought", "answer"), ("mode",)),
    "CustomCodeGenerate": Operator(("problem", "entry_point", "instruction"), ("response",), (), ("code",)),
    "ScEnsemble": Operator(("solutions",), ("response",), ("problem",), ("solution",)),
    "MdEnsemble": Operator(("solutions", "problem"), ("solution",), ("mode",), ("response",), (5, 5)),
    "FuEnsemble": Operator(("solutions", "problem"), ("response",), (), ("solution",)),
    "Programmer": Operator(("problem",), ("code", "output"), ("analysis",), (), (1, 3), ("python",)),
    "Test": Operator(
        ("problem", "solution", "entry_point"), ("result", "solution"), ("test_loop",), (), (0, 3), ("tests",)
    ),
    "Format": Operator((), ("solution",), ("problem", "solution", "mode", "input"), ("response", "content")),
    "Review": Operator(("problem", "solution"), ("review_result", "feedback"), ("mode",)),
    "Revise": Operator(("problem", "solution", "feedback"), ("solution",), ("mode",), ("response",)),
    "Generate": Operator((), ("response",), ("problem", "input", "prompt"), ("content",)),
    "ContextualGenerate": Operator(("problem", "context"), ("response",)),
    "Rephrase": Operator(("problem",), ("response",), (), ("rephrased_problem",)),
}
_VERDICTS = ("result", "review_result")
_LLM_METHODS = ("aask", "ask", "acompletion_text", "__call__")
_MAX_TOP_LEVEL = 500


def find_entry(program: Program) -> str | None:
    tree = program.tree
    names = [name for name in _classes(tree) if _parameters(tree, name, "__call__") is not None]
    if usual := next((name for name in ("Workflow", "SolveGraph") if name in names), None):
        return usual
    # A callable class beside a `forward` function is only its helper.
    has_forward = any(getattr(node, "name", None) == "forward" for node in tree.body)
    return names[-1] if names and not has_forward else None


def _classes(tree: ast.Module) -> dict[str, ast.ClassDef]:
    return {node.name: node for node in tree.body[:_MAX_TOP_LEVEL] if isinstance(node, ast.ClassDef)}


def _parameters(tree: ast.Module, owner: str, method: str) -> list[str] | None:
    """What the harness must pass to a method, which may be inherited. None if there is no such method."""
    classes, waiting = _classes(tree), [owner]
    while waiting:
        if (definition := classes.pop(waiting.pop(0), None)) is None:
            continue
        for node in definition.body:
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == method:
                names = [parameter.arg for parameter in (*node.args.posonlyargs, *node.args.args)]
                required = names[1 : len(names) - len(node.args.defaults)]
                return required or (
                    ["problem"] if method == "__call__" and (names[1:] or node.args.vararg) else []
                )
        waiting += [getattr(base, "id", "") for base in definition.bases]
    return None


def run(path: Path, program: Program, entry: str) -> Any:
    tree = program.tree
    prompt_module = _load_prompts(path, program.prompts)
    operator_module = Object("operator", dict(_CONSTRUCTORS), missing=lambda _, name: _constructor(name))

    def import_module(path: Path, name: str) -> Object:
        last = name.rpartition(".")[2]
        if last in ("prompt", "prompt_custom"):
            # Another package's module of that name may hold anything.
            is_own = "round" in name or "." not in name
            return prompt_module if is_own else Object(last, prompt_module.attributes)
        if last in ("operator", "operators") and name != "operator":
            return operator_module
        module = standard_module(name)
        if last in ("llm_provider_registry", "async_llm", "llm"):
            module.attributes.update(create_llm_instance=_CREATE_LLM, AsyncLLM=_CREATE_LLM, LLM=_CREATE_LLM)
        return module

    # An optimizer writes the class alone and AFlow adds the imports, so a bare class is complete.
    scope = Scope(
        {"operator": operator_module, "prompt_custom": prompt_module, "create_llm_instance": _CREATE_LLM}
    )
    scope.names["CostManager"] = Unknown()
    scope.importer = import_module
    run_block(tree.body, scope, path)
    settings = [Unknown(odds=0.95) for _ in _parameters(tree, entry, "__init__") or ()]
    workflow = call(path, scope.look_up(path, entry), settings, {})
    given = [
        Text(f"{{{name}}}", () if name == "entry_point" else (TASK,))
        for name in _parameters(tree, entry, "__call__") or ()
    ]
    returned = call(path, workflow, given, {})
    returned = resolve(returned) if type(returned) is Pending else returned
    if type(returned) in (tuple, list) and len(returned) == 2:
        answer = returned[0]
        # The oldest harness takes an operator's whole reply and picks the answer out itself.
        unwraps = entry == "SolveGraph" and type(answer) is Defaults and answer
        return next(iter(answer.values())) if unwraps else answer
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


def _constructor(name: str) -> Function:
    instance = _operator(name)
    return Function(name, lambda *_: instance)


def _operator(name: str) -> Function:
    def invoke(path: Path, arguments: Arguments, keywords: Keywords) -> Pending:
        operator = OPERATORS.get(name)
        if operator is None:
            given = {**{str(position): value for position, value in enumerate(arguments)}, **keywords}
        else:
            parameters = operator.required + operator.options
            given = bind_arguments(name, parameters, len(operator.required), arguments, keywords)
        site, line = path.site, path.line

        def work() -> Any:
            path.site, path.line = site, line
            return _operate(path, name, operator, given)

        return Pending(work)

    return Function(name, invoke)


def _operate(path: Path, name: str, operator: Operator | None, given: dict[str, Any]) -> Defaults:
    if name == "Custom":
        for parameter, value in given.items():
            if not isinstance(value, str | Unknown):
                message = (
                    f"Custom joins its instruction and input as strings, but {parameter} is {describe(value)}"
                )
                raise Crash("TypeError", message, "wrong-type")
    ordered = sorted(given, key=lambda parameter: parameter not in ("instruction", "prompt"))
    texts = [to_text(path, given[parameter]) for parameter in ordered]
    wording = concatenate(path, [part for text in texts for part in ("\n", text)][1:])
    spec = operator or Operator((), ("response",))
    index = path.record(
        Call(
            name,
            wording if isinstance(wording, str) else wording.template,
            fields=spec.keys,
            inputs=sources_of(path, wording),
            tools=spec.tools,
            llm_calls=spec.llm_calls,
        )
    )

    def output(key: Any) -> Unknown:
        if operator is not None and key not in spec.keys + spec.other_keys:
            message = f"{name} returns {' and '.join(map(repr, spec.keys))}, not {_shown(key)}"
            raise Crash("KeyError", message, "wrong-key", sure=type(key) is str)
        field = key[:80] if type(key) is str else "response"
        sources = ((index, field),)
        return Unknown(sources, odds=0.7) if field in _VERDICTS else Text(f"{{{field}}}", sources)

    reply = Defaults(output)
    reply.update({key: output(key) for key in spec.keys})
    return reply


def _shown(key: Any) -> str:
    return repr(key[:40]) if type(key) is str else describe(key)


def _ask(path: Path, arguments: Arguments, keywords: Keywords) -> Pending:
    """A request made straight to the LLM, without an operator."""
    reply = _operator("LLM").invoke(path, arguments, keywords)
    return Pending(lambda: reply.result()["response"])


def _ask_with_format(path: Path, arguments: Arguments, keywords: Keywords) -> Pending:
    """The formatter decides what kind of value comes back."""
    reply = _ask(path, arguments, keywords)
    return Pending(lambda: Unknown(reply.result().sources, odds=0.95))


def _create_llm(path: Path, arguments: Arguments, keywords: Keywords) -> Object:
    methods = dict.fromkeys(_LLM_METHODS, Function("llm", _ask))
    return Object("llm", {**methods, "call_with_format": Function("llm", _ask_with_format)})


_CONSTRUCTORS = {name: _constructor(name) for name in OPERATORS}
_CREATE_LLM = Function("llm", _create_llm)
