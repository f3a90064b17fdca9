"""The space of workflows, and how one of them runs."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from flowodds import Task, Workflow
from flowodds.errors import FlowoddsError, InputError
from flowodds.graph import Node
from flowodds_search.errors import SearchStopped
from flowodds_search.raas.operators import DOMAINS, Operator, State
from flowodds_search.session import Run

_ROLES = ("generate", "revise", "combine", "stop")


class Architecture(NamedTuple):
    """Operators in the order they run, fixed steps included."""

    steps: tuple[Operator, ...]
    answer_format: str
    workflow: Workflow

    def run(self, task: Task, run: Run) -> str:
        state = State(task, run, self.answer_format)
        for operator in self.steps:
            try:
                operator.apply(state, operator.instruction)
            except FlowoddsError:
                raise
            except Exception as error:
                # Operators are the harness, not the candidate, so a bug in one is no score.
                raise SearchStopped(f"the operator {operator.name} failed: {error!r}") from error
        return state.current


class Supernet:
    """A domain's operators plus the user's. One of the user's replaces a built-in of the same name.

    `only` names the operators to choose among, in order, as a saved controller knows them.
    """

    def __init__(
        self,
        domain: str,
        answer_format: str,
        extra: Sequence[Operator] = (),
        instructions: Mapping[str, str] | None = None,
        only: Sequence[str] | None = None,
    ) -> None:
        if domain not in DOMAINS:
            raise InputError(f"there is no domain {domain!r}; choose from {', '.join(DOMAINS)}")
        if not isinstance(extra, list | tuple) or not all(
            isinstance(o, Operator) and o.role in _ROLES for o in extra
        ):
            raise InputError(
                f"operators must be a list of Operator, each with a role from {', '.join(_ROLES)}"
            )
        self.domain, self.answer_format = domain, answer_format
        choices, before, after = DOMAINS[domain]
        self.by_name = {operator.name: operator for operator in (*choices, *before, *after, *extra)}
        for name in self.by_name.keys() & (instructions or {}).keys():
            self.by_name[name] = dataclasses.replace(
                self.by_name[name], instruction=(instructions or {})[name]
            )
        self.operators, self._before, self._after = (
            [self.by_name[name] for name in dict.fromkeys(operator.name for operator in group)]
            for group in ((*choices, *extra), before, after)
        )
        if only is not None:
            if missing := [name for name in only if name not in self.by_name]:
                raise InputError(
                    f"it needs the operator {missing[0]}; pass the --operators that the search had"
                )
            self.operators = [self.by_name[name] for name in only]
            self.by_name = {o.name: o for o in (*self.operators, *self._before, *self._after)}
        self.architecture = functools.lru_cache(4096)(self._architecture)

    @property
    def runs_code(self) -> bool:
        return any(operator.runs_code for operator in self.by_name.values())

    @property
    def fixed_calls(self) -> int:
        return sum(operator.calls for operator in (*self._before, *self._after))

    def counts(self, choices: Sequence[tuple[int, ...]]) -> np.ndarray:
        """How often each operator occurs in each sequence of choices."""
        return np.array([np.bincount(chosen, minlength=len(self.operators)) for chosen in choices], float)

    def _architecture(self, chosen: tuple[int, ...], model: str) -> Architecture:
        steps = (*self._before, *(self.operators[index] for index in chosen), *self._after)
        nodes: list[Node] = []
        edges: list[tuple[str, str]] = []
        pool: list[str] = []
        for operator in steps:
            if operator.role == "combine" and len(pool) < 2:
                continue
            inputs = {"combine": pool, "revise": pool[-1:]}.get(operator.role, [])
            tools = ("python",) if operator.runs_code else ()
            ids = [str(len(nodes) + copy) for copy in range(max(operator.calls, 1))]
            nodes += [Node(id, operator.instruction, operator=operator.name, tools=tools) for id in ids]
            edges += [(source, id) for id in ids for source in inputs]
            pool = ids if operator.role == "combine" else pool + ids
        return Architecture(
            steps, self.answer_format, Workflow(graph=(tuple(nodes), tuple(edges)), model=model)
        )
