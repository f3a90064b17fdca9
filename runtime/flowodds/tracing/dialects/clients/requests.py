"""Requests to an LLM client: finding them in the syntax tree, and recording one as a call.

A request is known by how it is spelled, such as `.chat.completions.create`, and not by its client. The
client may be a parameter, come from another file, or belong to any provider that copies OpenAI's interface.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any

from flowodds.tracing.path import Path
from flowodds.tracing.program import Program
from flowodds.tracing.record import TASK, Call, Source
from flowodds.tracing.strings import wording
from flowodds.tracing.values import Arguments, Function, Keywords, Object, Unknown, sources_of

REQUEST = "<request>"
_VERBS = frozenset({"create", "acreate", "parse", "stream", "create_with_completion"})
_WRAPPERS = ("with_raw_response", "with_streaming_response")
_LITELLM = frozenset(
    {"completion", "acompletion", "text_completion", "atext_completion", "responses", "aresponses"}
    | {"completion_with_retries", "acompletion_with_retries", "batch_completion"}
)
_WORDING = ("system", "instructions", "messages", "input", "prompt")
_CONTENT = ("content", "text", "output")


def mark_requests(program: Program) -> bool:
    """Respell each request as an attribute of the name REQUEST, and say whether there was any."""
    nodes = list(ast.walk(program.tree))
    aliases = {
        alias.asname or alias.name
        for node in nodes
        if isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] == "litellm"
        for alias in node.names
        if alias.name in _LITELLM
    }
    aliases |= _LITELLM if "litellm.*" in program.imports else set()
    calls = {node.func: node for node in nodes if isinstance(node, ast.Call)}
    rebound = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    found = False
    for node in nodes:
        if isinstance(node, ast.Name) and node.id in aliases and isinstance(node.ctx, ast.Load):
            if node in calls or node.id not in rebound:
                node.id, found = REQUEST, True
        elif isinstance(node, ast.Attribute) and _is_request(node, calls.get(node), program):
            node.value, node.attr = ast.copy_location(ast.Name(REQUEST, ast.Load()), node), "__call__"
            found = True
    return found


def _is_request(node: ast.Attribute, call: ast.Call | None, program: Program) -> bool:
    owner = node.value
    if isinstance(owner, ast.Attribute) and owner.attr in _WRAPPERS:
        owner = owner.value
    resource = getattr(owner, "attr", None) or getattr(owner, "id", "")
    keywords = {keyword.arg for keyword in call.keywords} if call else set()
    if node.attr in _LITELLM and "litellm" in program.packages:
        return resource == "litellm" or (call is not None and bool({"model", None} & keywords))
    if node.attr not in _VERBS:
        return False
    if resource in ("completions", "ChatCompletion", "Completion") or {"model", "messages"} <= keywords:
        return True
    # Plenty of other libraries create messages and responses.
    if resource == "responses":
        return "openai" in program.packages or "model" in keywords
    return resource == "messages" and "anthropic" in program.packages and "thread_id" not in keywords


def request_function(*, finds_task: bool) -> Function:
    """With `finds_task`, what a script reads from outside and puts in a user message is the task."""

    def invoke(path: Path, arguments: Arguments, keywords: Keywords) -> Any:
        given = dict(zip(("model", "messages"), arguments, strict=False)) | keywords
        batch = given.get("messages")
        if type(batch) is list and batch and all(type(messages) is list for messages in batch):
            return [_request(path, given | {"messages": messages}, finds_task) for messages in batch]
        return _request(path, given, finds_task)

    return Function("request", invoke)


def _request(path: Path, given: Keywords, finds_task: bool) -> Unknown:
    parts = [part for name in _WORDING for part in _parts(path, given.get(name), name)]
    inputs: list[Source] = list(sources_of(path, [given.get("previous_response_id"), path.spread]))
    texts = []
    for role, content in parts:
        sources, text = sources_of(path, content), wording(path, content)
        inputs += sources
        is_system = role in ("system", "developer", "instructions")
        if finds_task and "{value}" in text and not is_system and TASK not in sources:
            text = text.replace("{value}", "{task}")
            inputs.append(TASK)
        if text and not (role == "assistant" and sources):  # an earlier reply is an input, and no wording
            texts.append(text)
    prompt = "\n".join(texts)
    if "{value}" in prompt or not parts:
        path.warn("not-followed", "part of this prompt comes from outside the source, so it was not read")
    model, temperature = given.get("model"), given.get("temperature")
    call = Call(
        "",
        prompt,
        fields=("response",),
        inputs=tuple(dict.fromkeys(inputs)),
        model=model[:200] or None if type(model) is str else None,
        temperature=temperature if isinstance(temperature, int | float) and 0 <= temperature <= 2 else None,
        tools=_tool_names(given.get("tools")),
    )
    # Whatever is read from the response, awaited or streamed, is the reply.
    return Unknown(((path.record(call), "response"),), odds=0.95)


def _parts(path: Path, value: Any, role: Any) -> Iterator[tuple[Any, Any]]:
    """(role, text) for every piece of text in a string, a list of messages or a list of content blocks."""
    path.spend()
    if isinstance(value, list | tuple):
        for item in value:
            yield from _parts(path, item, role)
    elif isinstance(value, dict):
        for name in _CONTENT:
            yield from _parts(path, value.get(name), value.get("role", role))
    elif type(value) is Object and "content" in value.attributes:  # a TypedDict, or the like
        yield from _parts(path, value.attributes, role)
    elif type(value) is Object:
        yield role, Unknown(sources_of(path, list(value.attributes.values())))
    elif value is not None:
        yield role, value


def _tool_names(tools: Any) -> tuple[str, ...]:
    names = []
    for tool in tools[:64] if isinstance(tools, list | tuple) else ():
        if isinstance(tool, dict):
            inner = tool["function"] if isinstance(tool.get("function"), dict) else tool
            names.append(inner.get("name", tool.get("type")))
    return tuple(name[:80] for name in names if type(name) is str)
