"""From a search's output folder to the files of a deployed winner."""

from __future__ import annotations

import contextlib
import os
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from flowodds import Scorer
from flowodds.digest import digest
from flowodds.errors import InputError
from flowodds.storage.atomic import replacing_file
from flowodds_search.adaptflow import Design
from flowodds_search.agentxray import Chain
from flowodds_search.deploy.module import for_chain, for_design, for_policy, for_start
from flowodds_search.files import field, read_document, user_object
from flowodds_search.llm.endpoint import TOKEN_FIELDS
from flowodds_search.loop import Start
from flowodds_search.output import read_manifest
from flowodds_search.raas import Policy
from flowodds_search.sandbox import Sandbox
from flowodds_search.winners import load_winner

_REPLY_TOKENS = 2048
_SEAL = "\n# flowodds deploy replaces this file only while the text above has the digest "


class Deployed(NamedTuple):
    """The files written, the command that installs what they need, and the notices in the module's header."""

    files: list[Path]
    install: str
    notices: list[str]


def deploy(
    folder: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    llm: str | None = None,
    task_field: str | None = None,
    reply_tokens: int | None = None,
    token_field: str = TOKEN_FIELDS[0],
    json_mode: bool = True,
    send_temperature: bool = False,
    operators: str | None = None,
    tools: str | None = None,
    scorer: Scorer | None = None,
    text_only: bool = False,
    force: bool = False,
) -> Deployed:
    """Write the winner of an output folder, or of one winner's folder, as the module `out`.

    Args:
        llm, task_field, reply_tokens: by default, those of the search.
        operators, tools: the file or module of your own that the search was given.
        scorer: for a RAAS winner that holds no copy of its own.
        text_only: `solve` takes only strings, so the code that reads a task file's rows is left out.
        force: replace a file that was edited, or that this did not write.
    """
    out = Path(out)
    _require_replaceable(out, force)
    if token_field not in TOKEN_FIELDS:
        raise InputError(f"the token field must be one of {', '.join(TOKEN_FIELDS)}, not {token_field!r}")
    file, manifest = read_manifest(Path(folder))
    winner = load_winner(
        file,
        scorer=scorer,
        operators=user_object(operators, "OPERATORS") if operators else (),
        tools=user_object(tools, "TOOLS") if tools else None,
    )
    settings = {
        "model": llm or _searched_model(file, manifest),
        "task_field": task_field or field(manifest, "task_field", str, file, "") or None,
        "reply_tokens": reply_tokens or field(manifest, "reply_tokens", int, file, _REPLY_TOKENS),
        **{"token_field": token_field, "json_mode": json_mode, "send_temperature": send_temperature},
        **{"timeout": 120, "retries": 5, "code_seconds": Sandbox.seconds, "code_memory": Sandbox.memory_mb},
    }
    data = out.with_suffix(".data.zip")
    match winner:
        case Design():
            module = for_design(winner, by_user=manifest.get("by_user") is True)
        case Chain():
            module = for_chain(winner, tools)
        case Start():
            module = for_start(winner)
        case Policy():
            module = for_policy(winner, manifest, data.name, operators)
    text, install = module.render(settings, text_only)
    # Placeholders such as "EMPTY" are no secret.
    if len(key := os.environ.get("OPENAI_API_KEY", "").strip()) >= 16 and key in text:
        raise InputError(
            f"{operators or tools or file}: it holds your API key; read that from the environment"
        )
    try:
        with replacing_file(out) as partial:
            partial.write_text(f"{text}{_SEAL}{digest(text)}\n", "utf-8", newline="\n")
            if isinstance(winner, Policy):
                _write_data(data, file.parent, Path(winner.embedder.folder))
    except OSError as error:
        raise InputError(f"{out}: cannot be written: {error.strerror or error}") from None
    return Deployed([out, data] if isinstance(winner, Policy) else [out], install, module.notices)


def _require_replaceable(out: Path, force: bool) -> None:
    if out.suffix != ".py" or out.is_dir():
        raise InputError(f"{out}: the module must be a file whose name ends in .py")
    if out.stem in {*sys.stdlib_module_names, "openai", "flowodds", "flowodds_search"}:
        raise InputError(f"{out}: it would hide Python's {out.stem} module; choose another name")
    if out.is_file() and not force:
        text, _, seal = (whole := out.read_text("utf-8", "replace")).rpartition(_SEAL)
        if whole.strip() and seal.strip() != digest(text):
            raise InputError(f"{out}: it was edited, or is not a deployed winner; --force replaces it")


def _searched_model(file: Path, manifest: Mapping[str, Any]) -> str | None:
    """A winner of version 1 does not name it, and the summary beside its folder does."""
    if model := field(manifest, "model", str, file, ""):
        return model
    with contextlib.suppress(InputError, OSError):
        summary = file.resolve().parent.with_name("summary.json")
        return field(read_document(summary), "model", str, summary)
    return None


def _write_data(path: Path, winner: Path, scorer: Path) -> None:
    members = {file.name: file for file in winner.glob("*.npz")}
    members |= {f"scorer/{file.relative_to(scorer).as_posix()}": file for file in scorer.rglob("*")}
    with replacing_file(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, file in sorted(members.items()):
            if file.is_file():
                # With no date, the same winner gives the same bytes.
                archive.writestr(zipfile.ZipInfo(name), file.read_bytes(), zipfile.ZIP_DEFLATED, 1)
