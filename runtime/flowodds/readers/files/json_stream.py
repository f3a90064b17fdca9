"""JSON documents of any size, parsed by ijson, one item of their long lists at a time."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from typing import Any

from flowodds import limits
from flowodds.errors import InputError, LimitError
from flowodds.readers.files.blocks import BLOCK
from flowodds.readers.files.strict_json import strict_pieces

Keys = tuple[str | None, ...]
"""The way from the top of a document to a value. None stands for an item of a list."""
Read = Callable[[int], str]

CUT_SHORT = "the JSON ends too early; is the file cut short?"

_DEEPEST_WATCHED = 3
_EVENTS_IN_OUTLINE, _BLOCKS_IN_OUTLINE = 50_000, 32
_OPENING, _CLOSING = ("start_map", "start_array"), ("end_map", "end_array")


def iter_values(
    read: Read, name: str, is_streamed: Callable[[Keys], bool], skipped: Collection[Keys] = ()
) -> Iterator[tuple[Keys | None, Any]]:
    """Each item of the lists that `is_streamed` accepts, under its list's keys; then the rest, under None.

    Lists and objects at the `skipped` keys become None, and count against no limit but that of nesting.
    A streamed list at the top leaves nothing. Any other document may be followed by more.
    """
    feed = _Feed(read, name)
    events = feed.events()
    containers: list[Any] = []
    keys: list[str | None] = []
    streamed_depth, count = -1, 0
    for event, value in events:
        if event == "map_key":
            keys[-1] = value
            continue
        if event in _OPENING:
            is_watched = len(keys) <= _DEEPEST_WATCHED
            if not (is_watched and tuple(keys) in skipped):
                if is_watched and event == "start_array" and streamed_depth < 0 and is_streamed(tuple(keys)):
                    streamed_depth = len(keys) + 1
                containers.append({} if event == "start_map" else [])
                keys.append(None)
                if len(keys) > limits.MAX_NESTING:
                    raise feed.past(limits.NESTED_TOO_DEEPLY)
                continue
            feed.skip(events, len(keys))
        elif event in _CLOSING:
            if streamed_depth == len(keys) == 1:
                return _require_end(events, name)
            streamed_depth = -1 if streamed_depth == len(keys) else streamed_depth
            value = containers.pop()
            keys.pop()
            count += limits.VALUES_OF_A_LIST - 1
        elif type(value) is Decimal:
            value = float(value)
        if not keys or len(keys) == streamed_depth:
            yield tuple(keys[:-1]) if keys else None, value
            count = feed.held = 0
        elif (count := count + 1) > limits.MAX_RECORD_VALUES:
            raise feed.past(limits.TOO_MANY_VALUES)
        elif keys[-1] is None:
            containers[-1].append(value)
        else:
            containers[-1][keys[-1]] = value


def _require_end(events: Iterator[tuple[str, Any]], name: str) -> None:
    with suppress(InputError):
        if next(events, None) is None:
            return
    raise InputError(f"{name}: not valid JSON (more follows the closing ']')")


def outline(read: Read) -> set[str]:
    """The upper keys of the object that a text starts with, as in "results.stats", as far as it is read."""
    found: set[str] = set()
    keys: list[str] = []
    blocks = (read(BLOCK) for _ in range(_BLOCKS_IN_OUTLINE))
    try:
        for event, value in islice(_Feed(lambda size: next(blocks, ""), "").events(), _EVENTS_IN_OUTLINE):
            if event == "start_map" or (keys and event == "start_array"):
                keys.append("*")
            elif event == "map_key" and len(keys) <= _DEEPEST_WATCHED:
                keys[-1] = value
                found.add(".".join(keys))
            elif event in _CLOSING:
                keys.pop()
            if not keys:
                break
    except InputError:
        pass  # Whoever reads the file reports the damage.
    return found


class _Feed:
    """Gives ijson a text in pieces, which it counts in lines and bytes.

    Attributes:
        held: the bytes read since the last record was given away.
    """

    def __init__(self, read: Read, name: str) -> None:
        self._read, self._name, self._line, self.held = read, name, 1, 0

    def events(self) -> Iterator[tuple[str, Any]]:
        import ijson

        parsed = ijson.sendable_list()
        parser = ijson.basic_parse_coro(parsed, multiple_values=True)
        for piece in filter(None, strict_pieces(self._blocks())):
            try:
                parser.send(piece)
            except (ijson.JSONError, ValueError, ArithmeticError) as error:
                yield from parsed
                raise self._describe(error, piece) from None
            yield from parsed
            parsed.clear()
            self._line += piece.count(b"\n")
        try:
            parser.close()
        except (ijson.JSONError, ValueError, ArithmeticError):
            raise InputError(f"{self._name}, line {self._line}: {CUT_SHORT}") from None
        yield from parsed

    def skip(self, events: Iterator[tuple[str, Any]], depth: int) -> None:
        """Pass over the list or object that has just begun at that depth."""
        level, held = depth + 1, self.held
        while level > depth:
            event, self.held = next(events)[0], held
            level += (event in _OPENING) - (event in _CLOSING)
            if level > limits.MAX_NESTING:
                raise self.past(limits.NESTED_TOO_DEEPLY)

    def past(self, limit: str) -> LimitError:
        return LimitError(f"{self._name}, from line {self._line}: {limit}")

    def _blocks(self) -> Iterator[bytes]:
        while block := self._read(BLOCK).encode():
            self.held += len(block)
            if self.held > limits.MAX_RECORD_BYTES:
                raise self.past(limits.RECORD_TOO_LARGE)
            yield block

    def _describe(self, error: Exception, piece: bytes) -> InputError:
        """The parser names no line, but it quotes the text on both sides of the fault."""
        message = error.args[0] if isinstance(error.args[0], bytes) else str(error).encode()
        cause, quoted, *_ = [*message.split(b"\n"), b""]
        start = piece.replace(b"\n", b" ").find(quoted.strip()) if quoted.strip() else -1
        fault = start + len(quoted[:40].lstrip()) if start >= 0 else 0
        line = self._line + piece.count(b"\n", 0, fault)
        cause_text = cause.decode(errors="replace").rpartition("error: ")[2].rstrip(".")
        near = " ".join(quoted.decode(errors="replace").split())
        return InputError(f"{self._name}, line {line}: not valid JSON ({cause_text}, near {near!r})")
