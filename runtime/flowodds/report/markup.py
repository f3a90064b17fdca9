"""Users' text inside HTML and SVG."""

import html

from flowodds.escaping import terminal_text


def text(value: object, limit: int | None = None) -> str:
    """Escaped, on one line, and shortened to `limit` characters."""
    shown = terminal_text(value)
    if limit is not None and len(shown) > limit:
        shown = shown[: limit - 1] + "…"
    return html.escape(shown)
