"""Digests of live Python objects by their content, which come out the same in another process."""

from __future__ import annotations

import copyreg
import functools
import re
import sys
import sysconfig
import weakref
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

from flowodds.digest import digest
from flowodds.errors import FlowoddsError
from flowodds.storage.frameworks import declared_fields, framework_contents, volatile_attributes

# Rotating a credential changes no outcome, and even its digest is better kept off the disk.
_CREDENTIAL = re.compile(r"(api[-_]?key|(access|auth|session)_token|^authorization)$", re.IGNORECASE)
# Locks and loggers count by their type alone, and a client also by where it connects.
_PLUMBING = {"_thread", "threading", "logging", "asyncio", "_contextvars"}
_CLIENTS = {"openai", "anthropic", "httpx", "httpx2"}
_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


class Unidentifiable(FlowoddsError):
    """The message says which part of an object could not be read."""


def fingerprint(value: Any, classes: dict[type, str] | None = None) -> str:
    """A digest of an object's state, and of the caller's own code that it would run.

    Installed libraries count by name. `classes` is a cache to share among objects that are read together.
    """
    try:
        return _Reader({} if classes is None else classes).read(value)
    except Unidentifiable:
        raise
    except Exception as error:  # Reading runs the object's own pickling hooks, which may raise anything.
        raise Unidentifiable(f"reading it raised {type(error).__name__}") from error


class _Reader:
    def __init__(self, classes: dict[type, str] | None) -> None:
        self._classes = classes
        # Each value is kept alive, so that its id is not given to another.
        self._seen: dict[int, tuple[Any, str]] = {}
        self._depth = 0

    def read(self, value: Any) -> str:
        if value is None or type(value) in (bool, int, float, complex, str, bytes):
            return digest(repr(value))
        if id(value) not in self._seen:
            self._seen[id(value)] = value, f"cycle to depth {self._depth}"
            self._depth += 1
            self._seen[id(value)] = value, digest(_name(type(value)), *self._parts(value))
            self._depth -= 1
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> list[str]:
        if type(value) in (list, tuple):
            return [self.read(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(map(self.read, value))
        if type(value) in (dict, MappingProxyType):
            return self._entries(value)
        if isinstance(value, ModuleType):
            return [value.__name__]
        if isinstance(value, type):
            return [self._class(value)]
        if isinstance(key := getattr(value, "journal_key", None), str):
            return [key]
        return [self.read(part) for part in _contents(value)]

    def _entries(self, mapping: Mapping[Any, Any]) -> list[str]:
        keys = {self.read(key): key for key in mapping if not _is_credential(key)}
        return [digest(name, self.read(mapping[keys[name]])) for name in sorted(keys)]

    def _class(self, cls: type) -> str:
        if self._classes is None:
            return digest(_name(cls), self.read(_class_contents(cls)))
        if cls not in self._classes:
            # A reader of its own makes the digest independent of which object led here.
            self._classes[cls] = _Reader(None).read(cls)
        return self._classes[cls]


def _contents(value: Any) -> list[Any]:
    if isinstance(value, FunctionType):
        return _function_contents(value)
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, functools.cached_property):
        return [value.func]
    if isinstance(value, weakref.ref):
        return [value()]
    cls = type(value)
    package = cls.__module__.partition(".")[0]
    if package in _PLUMBING or hasattr(cls, "get_secret_value"):
        return []
    if package == "contextlib" and hasattr(value, "gen"):
        return [
            value.func,
            value.args,
            value.kwds,
        ]  # Used as a decorator, it makes a new generator each time.
    # A resource leads to its client. A client's own HTTP client may have been given no address.
    for client in (value, getattr(value, "_client", None)) if package in _CLIENTS else ():
        if client is not None and hasattr(client, "base_url"):
            return [str(client.base_url)]
    if (contents := framework_contents(value)) is not None:
        return contents
    return _pickled_contents(value)


def _pickled_contents(value: Any) -> list[Any]:
    """What pickle would store. Unlike its bytes, this does not depend on the order of sets."""
    cls = type(value)
    try:
        reducer = copyreg.dispatch_table.get(cls)
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except TypeError:
        raise Unidentifiable(f"the content of a {cls.__name__} cannot be read") from None
    if isinstance(reduced, str):
        return [reduced, getattr(value, "__module__", None), getattr(value, "__wrapped__", None)]
    maker, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    if isinstance(state, dict):
        volatile = volatile_attributes(cls)
        state = {
            name: part
            for name, part in state.items()
            if name not in volatile
            and not isinstance(getattr(cls, str(name), None), functools.cached_property)
        }
    return [cls, getattr(maker, "__name__", ""), arguments, state, list(items or ()), list(pairs or ())]


def _function_contents(function: FunctionType) -> list[Any]:
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    bound = [cells, function.__defaults__, function.__kwdefaults__]
    if is_installed(function.__globals__.get("__name__")):
        return [_name(function), *bound]
    names = set(_names_in(function.__code__))
    used = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
    for module in [*used.values(), *cells]:
        if isinstance(module, ModuleType) and not is_installed(module.__name__):
            used |= {f"{module.__name__}.{name}": vars(module)[name] for name in names & vars(module).keys()}
    return [function.__code__, used, *bound]


def _class_contents(cls: type) -> list[Any]:
    # DSPy makes signature classes on the fly, in its own module, and they hold the prompt.
    if any(_name(base) == "dspy.signatures.signature.Signature" for base in cls.__mro__):
        fields = getattr(cls, "model_fields", {}).items()
        return [cls.__doc__, [(name, str(f.annotation), f.json_schema_extra) for name, f in fields]]
    if is_installed(cls.__module__):
        return []
    own = {
        name: part
        for name, part in vars(cls).items()
        if name == "__call__" or not (name.startswith(("__", "_abc_")) or _is_field_accessor(part))
    }
    return [own, cls.__bases__, *declared_fields(cls)]


def _is_field_accessor(part: Any) -> bool:
    return type(part).__name__ in ("member_descriptor", "getset_descriptor", "_tuplegetter")


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def is_installed(module: str | None) -> bool:
    """Whether a module is a library's, rather than the caller's own."""
    package = (module or "").partition(".")[0]
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    return package in sys.stdlib_module_names or package == "flowodds" or file.startswith(_LIBRARIES)


def _is_credential(key: Any) -> bool:
    return isinstance(key, str) and bool(_CREDENTIAL.search(key))


def _name(definition: Any) -> str:
    """The caller's own module is left out, since a script is `__main__` only when it is not imported."""
    module = definition.__module__
    return f"{module}.{definition.__qualname__}" if is_installed(module) else definition.__qualname__
