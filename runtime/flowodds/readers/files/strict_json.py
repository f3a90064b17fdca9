"""What Python writes (NaN, half a surrogate pair) or people type (a tab in a string), as JSON for ijson."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

_LAX_WORDS = {
    b"NaN": b"null",
    b"-Infinity": b"null",
    b"Infinity": b"null",
    b"\xef\xbb\xbf": b"",
    b"\x1a": b"",
}
_TRAILING_COMMA = re.compile(rb",(?=\s*+[\]}])")
_LONE_SURROGATE = re.compile(rb"\\ud(?:[89ab]..(?!\\ud[c-f])|[c-f]..(?<!\\ud[89ab].{8}))", re.IGNORECASE)
_PRINTABLE = bytes(range(32, 256))


def strict_pieces(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """A long string comes in one piece, as ijson would search it again from its start for each."""
    held: list[bytes] = []
    in_string = False
    for piece in _cut_at_punctuation(blocks):
        # No UTF-8 has these two bytes, so they can hide the escapes that would confuse a split.
        parts = piece.replace(b"\\\\", b"\xff").replace(b'\\"', b"\xfe").split(b'"')
        for start, mend in ((int(in_string), _mend_syntax), (int(not in_string), _mend_strings)):
            if parts[start::2]:
                parts[start::2] = mend(b'"'.join(parts[start::2])).split(b'"')
        held.append(b'"'.join(parts).replace(b"\xff", b"\\\\").replace(b"\xfe", b'\\"'))
        in_string ^= len(parts) % 2 == 0
        if len(parts) > 1 or not in_string:
            yield b"".join(held)
            held = []


def _cut_at_punctuation(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """So that no escape or word is split, and a comma goes with what tells whether it is one too many."""
    held: list[bytes] = []
    for block in blocks:
        if (cut := max(map(block.rfind, b",[{"))) >= 0:
            yield b"".join([*held, block[:cut]])
            held = []
        held.append(block[max(cut, 0) :])
    yield b"".join(held)


def _mend_syntax(text: bytes) -> bytes:
    for lax, strict in _LAX_WORDS.items():
        text = text.replace(lax, strict)
    return _TRAILING_COMMA.sub(b"", text)


def _mend_strings(text: bytes) -> bytes:
    for control in set(text.translate(None, _PRINTABLE)):
        text = text.replace(bytes([control]), b"\\u%04x" % control)
    return _LONE_SURROGATE.sub(b"?", text)
