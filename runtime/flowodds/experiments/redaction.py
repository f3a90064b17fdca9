"""Keeps keys out of the output folder. An HTTP client's error often quotes its URL or headers."""

import os
import re

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)S?(_\d+)?$", re.IGNORECASE)
# Shorter values, such as "EMPTY" or "ollama", are no secret and may be ordinary words.
_SHORTEST_SECRET = 8
_IN_REQUEST = re.compile(
    r"([?&][\w-]*(?:key|token|secret)=|\bBearer (?=\S*\d)|://[^\s/:@]+:(?=[^\s/]+@))[\w.~%+-]{8,}",
    re.IGNORECASE,
)


def without_keys(text: str) -> str:
    for name, value in os.environ.items():
        if len(value.strip()) >= _SHORTEST_SECRET and _SECRET_NAME.search(name):
            text = text.replace(value.strip(), "[key]")
    return _IN_REQUEST.sub(r"\1[key]", text)
