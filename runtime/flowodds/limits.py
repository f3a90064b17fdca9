"""Size limits on untrusted input."""

from flowodds.errors import LimitError

MAX_TEXT_BYTES = 1_000_000
MAX_NODES = 1024
MAX_EDGES = 65_536


def require_text_within_limit(text: str, what: str) -> None:
    # A character takes at most four bytes, so short texts need no encoding.
    if len(text) * 4 <= MAX_TEXT_BYTES:
        return
    if len(text) > MAX_TEXT_BYTES or len(text.encode("utf-8", "replace")) > MAX_TEXT_BYTES:
        raise LimitError(f"{what} is over the limit of 1 MB of text")
