"""A candidate workflow, given as a graph or as source code."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from flowodds.digest import digest
from flowodds.errors import InputError
from flowodds.graph import Edge, Node, parse_graph, parse_id
from flowodds.limits import require_text_within_limit
from flowodds.tracing import Trace, equivalent_graph, trace_graph, trace_source

_TEMPLATE = "operator_template"


class Workflow:
    """Build one with `from_code` or `from_dict`, and treat it as immutable.

    Source is never executed. It is traced the first time its nodes, edges or calls are read.

    Attributes:
        key: a digest of the content and the model. Workflows that differ only in id or `extra` share it.
        operators: the source of an AFlow run's template/operator.py. It belongs to the run, so it is no
            part of `key`. `trace_key` covers it too, and is the one to cache a trace or a prediction by.
        extra: fields of the record that flowodds does not interpret; `to_dict` writes them back.
        origin: where a reader found it, for messages. It is not stored.
    """

    def __init__(
        self,
        *,
        id: str | int | None = None,
        code: str | None = None,
        prompts: str = "",
        operators: str = "",
        graph: tuple[tuple[Node, ...], tuple[Edge, ...]] = ((), ()),
        model: str | None = None,
        extra: Mapping[str, Any] | None = None,
        origin: str | None = None,
    ) -> None:
        label = _label(id)
        if not isinstance(model, str | None):
            raise InputError(f'{label}: "model" must be a string, not {type(model).__name__}')
        if code is None:
            content = json.dumps([[node.to_dict() for node in graph[0]], graph[1]], default=str)
            text = "".join(node.prompt + node.role for node in graph[0])
        else:
            code, prompts = _clean_source(code, "code", label), _clean_source(prompts, "prompts", label)
            content, text = code, code + prompts
        require_text_within_limit(text, label)
        operators = _clean_source(operators, _TEMPLATE, label)
        require_text_within_limit(operators, f"the template of {label}")
        self.code = code
        self.prompts = prompts
        self.operators = operators
        self.model = model or None
        self.extra = dict(extra or {})
        self.origin = origin
        self.key = digest(content, prompts, model or "")
        self.trace_key = digest(self.key, operators) if operators else self.key
        self.id = f"w-{self.key[:12]}" if id is None else parse_id(id, label)
        self._graph = graph

    @classmethod
    def from_code(
        cls,
        source: str,
        prompts: str = "",
        *,
        id: str | int | None = None,
        model: str | None = None,
        operators: str = "",
    ) -> Workflow:
        """Read Python that calls an LLM client, an ADAS `forward` function, or an AFlow graph.py.

        Args:
            prompts: the source of the prompt.py or prompts.py that it imports.
            operators: the source of an AFlow run's template/operator.py.
        """
        if source is None:
            raise InputError(f'{_label(id)}: "code" must be a string, not None')
        return cls(id=id, code=source, prompts=prompts, operators=operators, model=model)

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Workflow:
        """Read a native record: {"id", "nodes", "edges", "model"} or {"id", "code", "prompts", "model"}."""
        if not isinstance(record, Mapping):
            raise InputError(f"a workflow must be an object, not {type(record).__name__}")
        id, model = record.get("id"), record.get("model")
        if record.get("code") is not None:
            prompts, operators = ("" if record.get(k) is None else record[k] for k in ("prompts", _TEMPLATE))
            extra = _without(record, "code", "prompts", _TEMPLATE)
            return cls(
                id=id, code=record["code"], prompts=prompts, operators=operators, model=model, extra=extra
            )
        if "nodes" not in record:
            raise InputError(f'{_label(id)} has neither "nodes" nor "code"')
        edges = () if record.get("edges") is None else record["edges"]
        graph = parse_graph(record["nodes"], edges, _label(id))
        return cls(id=id, graph=graph, model=model, extra=_without(record, "nodes", "edges"))

    def to_dict(self) -> dict[str, Any]:
        record: dict[str, Any] = {"id": self.id}
        if self.code is None:
            record["nodes"] = [node.to_dict() for node in self.nodes]
            record["edges"] = [list(edge) for edge in self.edges]
        else:
            record["code"] = self.code
            if self.prompts:
                record["prompts"] = self.prompts
            if self.operators:
                record[_TEMPLATE] = self.operators
        if self.model:
            record["model"] = self.model
        return {**record, **self.extra}

    @cached_property
    def trace(self) -> Trace:
        """Every call the workflow makes, what reaches it, and what is returned."""
        return self.trace_once()

    def trace_once(self) -> Trace:
        """The trace, without keeping it: a kept one takes several times the memory of its source."""
        if "trace" in self.__dict__:
            return self.trace
        if self.code is None:
            return trace_graph(*self._graph)
        return trace_source(self.code, self.prompts, self.operators)

    def as_scored(self, trace: Trace) -> tuple[Workflow, Trace]:
        """What the network reads, given this workflow's trace.

        It was trained on AFlow, ADAS and graphs, so any other source is shown as the graph of its calls.
        """
        if trace.dialect in ("aflow", "adas", "graph", "unknown"):
            return self, trace
        nodes, edges, graph_trace = equivalent_graph(trace)
        return Workflow(id=self.id, graph=(nodes, edges), model=self.model), graph_trace

    @property
    def label(self) -> str:
        """How a message names it."""
        if self.origin is None:
            return _label(self.id)
        return self.origin if self.origin.endswith(".py") else f"{self.origin} ({self.id})"

    @property
    def nodes(self) -> tuple[Node, ...]:
        return self._graph[0] if self.code is None else self.trace.nodes

    @property
    def edges(self) -> tuple[Edge, ...]:
        """(producer id, consumer id) pairs."""
        return self._graph[1] if self.code is None else self.trace.edges

    @property
    def llm_calls(self) -> tuple[int, int]:
        """The fewest and the most LLM calls that one task takes."""
        return self.trace.llm_calls

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "trace"}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Workflow):
            return NotImplemented
        return (self.id, self.key) == (other.id, other.key)

    def __hash__(self) -> int:
        return hash((self.id, self.key))

    def __repr__(self) -> str:
        return f"Workflow(id={self.id!r})"


def _label(id: object) -> str:
    return "a workflow" if id is None else f"workflow {id!r}"


def _without(record: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {key: value for key, value in record.items() if key not in ("id", "model", *names)}


def _clean_source(source: object, name: str, label: str) -> str:
    """Python reads source the same whatever its line ends or byte-order mark, so flowodds does too."""
    if not isinstance(source, str):
        raise InputError(f'{label}: "{name}" must be a string, not {type(source).__name__}')
    if "\r" in source:
        source = source.replace("\r\n", "\n").replace("\r", "\n")
    return source.removeprefix("\ufeff")
