"""Size limits on untrusted input. Each lies well above what real tools write."""

from flowodds.errors import LimitError

MAX_TEXT_BYTES = 1_000_000
MAX_NODES = 1024
MAX_EDGES = 65_536
MAX_LINE_CHARACTERS = 32_000_000
# A record is a row of a table, or an item of a JSON list: one workflow, task or sample.
MAX_RECORD_BYTES = 64_000_000
MAX_RECORD_VALUES = 1_000_000
# A list or object takes the time and memory of several numbers, and counts as that many.
VALUES_OF_A_LIST = 5
MAX_NESTING = 200
MAX_ARCHIVE_MEMBERS = 500_000
MAX_MEMBER_BYTES = 1_000_000_000
# Compressed input may grow to the first of these in any case, and beyond it by the second.
FREE_UNPACKED_BYTES = 80_000_000
MAX_EXPANSION = 500

LINE_TOO_LONG = f"the line is over the limit of {MAX_LINE_CHARACTERS:,} characters"
RECORD_TOO_LARGE = f"a record is over the limit of {MAX_RECORD_BYTES // 1_000_000} MB"
TOO_MANY_VALUES = f"a record is over the limit of {MAX_RECORD_VALUES:,} values"
NESTED_TOO_DEEPLY = f"the JSON is nested too deeply, over the limit of {MAX_NESTING} levels"


def require_text_within_limit(text: str, what: str) -> None:
    # A character takes at most four bytes, so short texts need no encoding.
    if len(text) * 4 <= MAX_TEXT_BYTES:
        return
    if len(text) > MAX_TEXT_BYTES or len(text.encode("utf-8", "replace")) > MAX_TEXT_BYTES:
        raise LimitError(f"{what} is over the limit of 1 MB of text")


def require_modest_expansion(unpacked: int, packed: int, name: str) -> None:
    if unpacked > max(FREE_UNPACKED_BYTES, packed * MAX_EXPANSION):
        raise LimitError(f"{name}: unpacks to over {MAX_EXPANSION} times its size, which is the limit")
