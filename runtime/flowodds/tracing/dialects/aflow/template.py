"""Read the operators' signatures and result keys from a run's template/operator.py. It is only parsed."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from flowodds.tracing.dialects.aflow.forks import STOCK, Operator, Parameters, guessed
from flowodds.tracing.parsing import FunctionNode, own_nodes, parse
from flowodds.tracing.path import Bound

# Every template star-imports these two, which hold its prompts and the models of its replies.
_SIBLINGS = ("operator_an", "op_prompt")
_DUMPS = ("model_dump", "dict", "to_dict", "get_structured_data", "_fill_node")
_MAX_HOPS = 8
_MAX_CLASSES = 200


@dataclass(frozen=True, eq=False)
class Template:
    """`names` is all else that it defines or imports. An `open` one may have names that cannot be seen."""

    operators: Mapping[str, Operator]
    names: frozenset[str]
    open: bool


class _Reply(NamedTuple):
    keys: tuple[str, ...] = ()
    returns: Literal["dict", "open dict", "any"] = "any"
    plain: bool = True
    modelled: bool = False  # the keys are the fields of a model, to which a parser may add its own


@lru_cache(maxsize=16)
def read_template(source: str) -> Template | None:
    """None if it says nothing, as when it is empty or does not parse."""
    try:
        tree = parse(source).tree
    except (SyntaxError, Bound):
        return None
    if tree is None:
        return None
    classes = {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}
    names, is_open = set(), len(classes) > _MAX_CLASSES
    for node in own_nodes(tree):
        if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
            is_open |= not (node.module or "").endswith(_SIBLINGS)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.Name):
            is_open |= node.id in ("globals", "exec", "setattr")
        elif isinstance(node, FunctionNode | ast.ClassDef) and classes.get(node.name) is not node:
            names.add(node.name)
    # A name that is also bound in another way may no longer be the class.
    operators = {name: _operator(name, classes) for name in list(classes)[:_MAX_CLASSES] if name not in names}
    if not (operators or names or is_open):
        return None
    return Template(operators, frozenset(names), is_open or "__getattr__" in names)


def _lineage(name: str, classes: Mapping[str, ast.ClassDef]) -> Iterator[ast.ClassDef | None]:
    """A class and its bases, nearest first. None stands for one that is defined elsewhere."""
    waiting = [name]
    for _ in range(_MAX_HOPS):
        if not waiting:
            return
        yield (definition := classes.get(waiting.pop(0)))
        bases = [getattr(base, "id", "") for base in definition.bases] if definition else []
        waiting[:0] = [base for base in bases if base not in ("object", "ABC", "BaseModel")]
    yield None


def _method(owner: str, name: str, classes: Mapping[str, ast.ClassDef]) -> FunctionNode | None:
    """None if it is inherited from elsewhere, or if a decorator may have changed it."""
    for definition in _lineage(owner, classes):
        if definition is None or definition.decorator_list:
            return None
        for node in reversed(definition.body):
            if isinstance(node, FunctionNode) and node.name == name:
                wrappers = [getattr(wrapper, "func", wrapper) for wrapper in node.decorator_list]
                return node if all(getattr(wrapper, "id", "") == "retry" for wrapper in wrappers) else None
    return None


def _parameters(function: FunctionNode) -> Parameters | None:
    given = function.args
    if given.kwarg and given.posonlyargs[1:]:
        return None  # a name may then be passed twice
    positional = [parameter.arg for parameter in (*given.posonlyargs, *given.args)][1:]
    keywords = [parameter.arg for parameter in given.kwonlyargs]
    return Parameters(
        (*positional, *keywords),
        max(len(positional) - len(given.defaults), 0),
        ("*",) * bool(given.vararg) + ("**",) * bool(given.kwarg),
        tuple(name for name, default in zip(keywords, given.kw_defaults, strict=True) if default is None),
    )


def _operator(name: str, classes: Mapping[str, ast.ClassDef]) -> Operator:
    stock = STOCK.get(name, Operator())
    constructor, function = _method(name, "__init__", classes), _method(name, "__call__", classes)
    operator = guessed(stock)._replace(build=_parameters(constructor) if constructor else None, source="read")
    if function is None:
        return operator
    reply = _Replies(name, classes).of_function(function, 0)
    keys, other_keys = reply.keys, ("response", "error") if reply.modelled else ()
    is_stock = name in STOCK and set(keys) <= {*stock.keys, *stock.other_keys, "error"}
    if name in STOCK and reply.returns != "dict":
        keys = (*stock.keys, *(key for key in keys if key not in stock.keys))
    return operator._replace(
        call=_parameters(function),
        keys=keys or ("response",),
        other_keys=other_keys,
        known_as=stock.keys if is_stock else (),
        returns=reply.returns,
        joins=stock.joins and _adds_parameters(function),
        plain=name in STOCK and reply.plain,
        awaited=isinstance(function, ast.AsyncFunctionDef) or reply.returns == "any",
    )


def _adds_parameters(function: FunctionNode) -> bool:
    """Whether it starts with `instruction + input`."""
    first = next((node for node in function.body if not isinstance(node, ast.Expr)), function)
    return isinstance(first, ast.Assign | ast.Return) and any(
        isinstance(node, ast.BinOp)
        and {getattr(node.left, "id", ""), getattr(node.right, "id", "")} == {"instruction", "input"}
        for node in ast.walk(first)
    )


class _Replies:
    """Works out what one operator returns, over all its `return` statements."""

    def __init__(self, owner: str, classes: Mapping[str, ast.ClassDef]) -> None:
        self._owner, self._classes = owner, classes
        self._patience = 32

    def of_function(self, function: FunctionNode, hops: int) -> _Reply:
        nodes = list(own_nodes(function))
        values = [node.value for node in nodes if isinstance(node, ast.Return) and node.value]
        return _either([self._of_value(value, nodes, hops) for value in values])

    def _of_value(self, value: ast.expr, nodes: list[ast.AST], hops: int) -> _Reply:
        value = value.value if isinstance(value, ast.Await) else value
        if isinstance(value, ast.Dict):
            keys = [getattr(key, "value", None) for key in value.keys]
            named = tuple(key for key in keys if type(key) is str)
            plain = not any(isinstance(item, ast.List | ast.Dict | ast.ListComp) for item in value.values)
            return _Reply(named, "dict" if len(named) == len(keys) else "open dict", plain)
        self._patience -= 1
        if hops == _MAX_HOPS or self._patience < 0:
            return _Reply()
        if isinstance(value, ast.Name):
            return self._of_variable(value.id, nodes, hops + 1)
        if isinstance(value, ast.Call) and isinstance(value.func, ast.Attribute):
            if value.func.attr in _DUMPS:
                return self._of_model(nodes)
            is_own = getattr(value.func.value, "id", "") == "self"
            if is_own and (helper := _method(self._owner, value.func.attr, self._classes)):
                return self.of_function(helper, hops + 1)
        return _Reply()

    def _of_variable(self, name: str, nodes: list[ast.AST], hops: int) -> _Reply:
        def is_it(node: ast.AST) -> bool:
            return isinstance(node, ast.Name) and node.id == name

        values = [node.value for node in nodes if isinstance(node, ast.Assign) and is_it(node.targets[0])]
        if len(values) != sum(is_it(node) and type(getattr(node, "ctx", 0)) is ast.Store for node in nodes):
            return _Reply()
        replies = [self._of_value(value, nodes, hops) for value in values]
        reads = [node for node in nodes if isinstance(node, ast.Subscript) and is_it(node.value)]
        for node in reads:
            if isinstance(node.ctx, ast.Store):
                replies.append(self._of_value(ast.Dict([node.slice], [node]), nodes, hops))
        # Any other use, such as update() or handing it on, may add keys.
        known = len(values) + len(reads)
        known += sum(isinstance(n, ast.Return) and n.value is not None and is_it(n.value) for n in nodes)
        if replies and sum(map(is_it, nodes)) > known:
            replies.append(_Reply(returns="open dict"))
        return _either(replies)

    def _of_model(self, nodes: list[ast.AST]) -> _Reply:
        """The fields of the pydantic model that the function names."""
        named = {node.id for node in nodes if isinstance(node, ast.Name)}
        models = [name for name in self._classes if name in named]
        lineage = [definition for name in models for definition in _lineage(name, self._classes)]
        fields = [node for d in lineage if d for node in d.body if isinstance(node, ast.AnnAssign)]
        if not fields or None in lineage:
            return _Reply(returns="open dict")
        keys = tuple(getattr(field.target, "id", "") for field in fields)
        plain = all(getattr(field.annotation, "id", "") in ("str", "bool") for field in fields)
        return _Reply(keys, "dict", plain, modelled=True)


def _either(replies: list[_Reply]) -> _Reply:
    kinds = {reply.returns for reply in replies} or {"any"}
    return _Reply(
        tuple(dict.fromkeys(key for reply in replies for key in reply.keys)),
        "any" if "any" in kinds else "open dict" if "open dict" in kinds else "dict",
        all(reply.plain for reply in replies),
        any(reply.modelled for reply in replies),
    )
