"""Stand-ins for AFlow's operators and for the LLM that they share."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from flowodds.tracing.calling import bind_arguments
from flowodds.tracing.dialects.aflow.forks import ADDED_BY_FORKS, SAME_AS, Fork, Operator, Parameters, guessed
from flowodds.tracing.dialects.aflow.template import Template
from flowodds.tracing.path import Crash, Path
from flowodds.tracing.record import Call
from flowodds.tracing.strings import concatenate, to_text, wording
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

_VERDICTS = ("result", "review_result")
_INSTRUCTIONS = ("instruction", "prompt")
_NOT_WORDING = ("benchmark", "role")
_JOINABLE = (str, Unknown, Object)
_UNKNOWN = Operator()
_LLM = Operator(returns="text")


def operator_module(fork: Fork, template: Template | None, *, indexes_replies: bool) -> Object:
    """`indexes_replies` says how the workflow treats replies, which decides those of an unknown form."""

    def missing(path: Path, name: str) -> Function:
        if template is None:
            return _constructor(name, _UNKNOWN, indexes_replies)
        if template.open or name in template.names:
            return _constructor(name, guessed(fork.operators.get(name, _UNKNOWN)), indexes_replies)
        message = f"the template (template/operator.py) neither defines nor imports {name}"
        raise Crash("AttributeError", message, "undefined-operator")

    return Object("operator", dict(_constructors(fork, template, indexes_replies)), missing=missing)


@lru_cache(maxsize=32)
def _constructors(fork: Fork, template: Template | None, indexes_replies: bool) -> dict[str, Function]:
    known = fork.operators
    if template is not None:
        imported = {name: guessed(operator) for name, operator in known.items() if name in template.names}
        known = {**template.operators, **imported}
    return {name: _constructor(name, operator, indexes_replies) for name, operator in known.items()}


def _constructor(name: str, operator: Operator, indexes_replies: bool) -> Function:
    if operator.returns == "any" and indexes_replies:
        operator = operator._replace(returns="open dict")
    usual = _invoker(name, operator, {})

    def build(path: Path, arguments: Arguments, keywords: Keywords) -> Object:
        # Unless the definition was read, a fork may have another name for the LLM.
        if operator.source == "read" or not (arguments or keywords):
            _bind(path, name, operator.build, arguments, keywords)
        # ScoreFlow hands over the problem here.
        tasks = [value for value in (*arguments, *keywords.values()) if type(value) is Text and value.sources]
        invoke = _invoker(name, operator, {"<problem>": tasks[0]}) if tasks else usual
        return Object(name, {"__call__": invoke, "async_execute": invoke})

    return Function(name, build)


def _bind(
    path: Path, name: str, parameters: Parameters | None, arguments: Arguments, keywords: Keywords
) -> dict[str, Any]:
    if parameters is None or path.spread is not None:
        return {**{str(position): value for position, value in enumerate(arguments)}, **keywords}
    names, required, rest, required_keywords = parameters
    if not (rest or required_keywords):
        return bind_arguments(name, names, required, arguments, keywords)
    others: dict[str, Any] = {}
    if "*" in rest:
        others = {str(position): value for position, value in enumerate(arguments[len(names) :])}
        arguments = arguments[: len(names)]
    if "**" in rest:
        others |= {key: value for key, value in keywords.items() if key not in names}
        keywords = {key: value for key, value in keywords.items() if key in names}
    bound = bind_arguments(name, names, required, arguments, keywords)
    for keyword in required_keywords:
        if keyword not in bound:
            raise Crash("TypeError", f"{name}() lacks its argument {keyword!r}", "wrong-arguments")
    return bound | others


def _bind_call(
    path: Path, name: str, operator: Operator, arguments: Arguments, keywords: Keywords
) -> dict[str, Any]:
    try:
        return _bind(path, name, operator.call, arguments, keywords)
    except Crash as crash:
        if operator.source == "read" or operator.call is None:
            raise
        others = keywords.keys() - operator.call.names
        if operator.source == "stock" and not (others and others <= ADDED_BY_FORKS):
            raise
        # Forks add parameters, so only a missing argument is certain while the template is unseen.
        given = _bind(path, name, operator.call._replace(rest=("*", "**")), arguments, keywords)
        path.warn("wrong-arguments", f"{crash.message}, unless the run's template/operator.py adds it")
        return given


def _invoker(name: str, operator: Operator, held: dict[str, Any]) -> Function:
    def invoke(path: Path, arguments: Arguments, keywords: Keywords) -> Any:
        given = _bind_call(path, name, operator, arguments, keywords) | held
        site, line = path.site, path.line

        def work() -> Any:
            path.site, path.line = site, line
            return _operate(path, name, operator, given)

        return Pending(work) if operator.awaited else work()

    return Function(name, invoke)


def _operate(path: Path, name: str, operator: Operator, given: dict[str, Any]) -> Any:
    for parameter in ("input", "instruction") if operator.joins else ():
        if not isinstance(value := given.get(parameter, ""), _JOINABLE):
            message = (
                f"{name} joins its instruction and input as strings, but {parameter} is {describe(value)}"
            )
            raise Crash("TypeError", message, "wrong-type")
    parts: list[str | Text] = []
    for parameter, value in given.items():
        if parameter in _INSTRUCTIONS:
            parts[:0] = ("\n", to_text(path, value))
        elif parameter not in _NOT_WORDING:
            parts += ("\n", to_text(path, value))
    prompt = concatenate(path, parts[1:])
    index = path.record(
        Call(
            SAME_AS.get(name, name),
            prompt if isinstance(prompt, str) else prompt.template,
            role=wording(path, given["role"]) if "role" in given else "",
            fields=operator.known_as or operator.keys,
            inputs=sources_of(path, prompt),
            tools=operator.tools,
            llm_calls=operator.llm_calls,
        )
    )
    if operator.returns in ("text", "any"):
        return Text("{response}", ((index, "response"),), is_str=operator.returns == "text")

    def output(key: Any) -> Unknown:
        if operator.returns == "dict" and key not in operator.keys + operator.other_keys:
            message = f"{name} returns {' and '.join(map(repr, operator.keys))}, not {_shown(key)}"
            raise Crash("KeyError", message, "wrong-key", sure=type(key) is str)
        field = key[:80] if type(key) is str else "response"
        sources = ((index, field),)
        if field in _VERDICTS and operator.plain:
            return Unknown(sources, odds=0.7)
        return Text(f"{{{field}}}", sources, is_str=operator.plain)

    # What is done with a reply of an unknown form cannot be called a certain failure.
    path.guessed |= operator.returns == "open dict" and operator.source == "guessed"
    reply = Defaults(output)
    for key in operator.keys:
        reply[key] = output(key)
    return reply


def _shown(key: Any) -> str:
    return repr(key[:40]) if type(key) is str else describe(key)


def _ask(path: Path, arguments: Arguments, keywords: Keywords) -> Pending:
    """A request made straight to the LLM, without an operator."""
    given, site, line = _bind(path, "LLM", None, arguments, keywords), path.site, path.line

    def work() -> Any:
        path.site, path.line = site, line
        return _operate(path, "LLM", _LLM, given)

    return Pending(work)


def _ask_with_format(path: Path, arguments: Arguments, keywords: Keywords) -> Pending:
    """A formatter or parser decides what kind of value comes back."""
    reply = _ask(path, arguments, keywords)
    return Pending(lambda: Unknown(reply.result().sources, odds=0.95))


_LLM_METHODS = {
    **dict.fromkeys(("aask", "ask", "acompletion_text", "__call__"), Function("llm", _ask)),
    **dict.fromkeys(("call_with_format", "async_generate"), Function("llm", _ask_with_format)),
    "generate": Function("llm", lambda *given: _ask_with_format(*given).result()),
}
CREATE_LLM = Function("llm", lambda *_: Object("llm", dict(_LLM_METHODS)))
