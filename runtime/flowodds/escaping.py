"""Users' text stays text: in a terminal, a spreadsheet or a JSON line."""

import json
import re
from typing import Any

# Control characters, line separators, direction overrides and lone surrogates.
_INVISIBLE = "\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff"
_UNSAFE_IN_TERMINAL = re.compile(f"[\x00-\x1f{_INVISIBLE}]")
_UNSAFE_IN_JSON = re.compile(f"[{_INVISIBLE}]")
_FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r])")


def terminal_text(value: object) -> str:
    """One printable line, with control characters spelled out as in a Python string."""
    return _UNSAFE_IN_TERMINAL.sub(lambda match: ascii(match.group())[1:-1], str(value))


def spreadsheet_text(text: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def from_spreadsheet_text(cell: str) -> str:
    """Undo `spreadsheet_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def counted(count: int, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith("y") else noun + "s"
    return f"{count:,} {noun if count == 1 else plural}"


def json_line(record: Any) -> str:
    """Readable JSON on one line, safe to print and to encode as UTF-8."""
    text = json.dumps(record, ensure_ascii=False, default=str)
    return _UNSAFE_IN_JSON.sub(lambda match: f"\\u{ord(match.group()):04x}", text)
