"""Reading a JSON file that names its format and version."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from flowodds.errors import InputError
from flowodds.storage.versions import Format


def read_versioned(path: Path, format: Format, described: str) -> dict[str, Any]:
    """`described` says what the file should be, such as "the summary of a search"."""
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path}: is damaged: {error}") from error
    if not isinstance(document, dict) or document.get("format") != format.name:
        raise InputError(f"{path}: is not {described}")
    if not format.reads(document.get("version")):
        raise InputError(f"{path}: format version {document.get('version')!r} needs a newer flowodds")
    return document
