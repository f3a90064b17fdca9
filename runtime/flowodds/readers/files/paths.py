"""Names of files, whatever their letter case and whether or not they are gzipped."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from flowodds.errors import InputError

StrPath = str | os.PathLike[str]
STDIN = Path("-")


def display_name(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


def file_type(path: Path) -> str:
    """The lower-case suffix, looking through ".gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def file_stem(path: Path) -> str:
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def find_file(folder: Path, stem: str, *types: str) -> Path | None:
    """The file of that name and type, in any letter case and gzipped or not. Earlier types win."""
    names = {name.lower(): name for name in os.listdir(folder)}
    for name in (stem + type_ + packing for type_ in types for packing in ("", ".gz")):
        if name in names and (folder / names[name]).is_file():
            return folder / names[name]
    return None


def counting_order(name: str) -> list[Any]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]{1,30})", name))]


def list_folder(folder: Path) -> list[Path]:
    """Visible children, with numbers in counting order: round_2 before round_10."""
    hidden = (".", "__", "~$")
    return sorted(
        (path for path in folder.iterdir() if not path.name.startswith(hidden)),
        key=lambda path: counting_order(path.name),
    )


def existing_path(path: StrPath) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the path of a file or folder, not {type(path).__name__}")
    if path == "":
        raise InputError("the path is empty")
    found = Path(path)
    if found != STDIN and not found.exists():
        raise InputError(f"{found}: no such file or folder")
    return found
