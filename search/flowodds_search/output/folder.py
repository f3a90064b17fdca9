"""Writing a search's folder without losing what is there, and finding a winner in one."""

from __future__ import annotations

import itertools
import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from flowodds.digest import digest
from flowodds.errors import InputError
from flowodds.storage.atomic import replacing_file, replacing_folder
from flowodds.storage.versions import SEARCH_SUMMARY, WINNER
from flowodds_search.files import read_document
from flowodds_search.output.curve import plot_curve

JOURNAL, SUMMARY = "journal.jsonl", "summary.json"
_MANIFEST, _HELD_OUT = "winner.json", "held-out.jsonl"


class Writable(Protocol):
    def write(self, folder: Path) -> dict[str, Any]: ...


class Ended(Protocol):
    """What the folder needs of a search's result."""

    notes: list[str]
    guide: str | None
    reply_tokens: int | None
    task_field: str | None

    @property
    def winner(self) -> Writable | None: ...

    @property
    def others(self) -> Mapping[str, Writable]: ...

    def summary(self) -> dict[str, Any]: ...

    def held_out_rows(self) -> list[dict[str, Any]]: ...


def write_output(result: Ended, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    summary = result.summary()
    written, calls, measured, guide = _previous_output(folder)
    got_less_far = summary["search_calls"] < calls or summary["held_out"]["measured"] < measured
    if summary["reason"] in ("failure", "interrupted") and got_less_far:
        result.notes.append("an earlier run got further, so its winner and summary are left as they were")
        return
    header = {**WINNER.header(), **{name: summary[name] for name in ("method", "grader", "model")}}
    header |= {"reply_tokens": result.reply_tokens, "task_field": result.task_field}
    winners = {"winner": result.winner} if result.winner else {}
    for name, winner in {**winners, **result.others}.items():
        written[name] = _replace_winner(winner, header, folder / name, written.get(name), result, guide)
    with replacing_file(folder / _HELD_OUT) as partial:
        partial.write_text("".join(json.dumps(row) + "\n" for row in result.held_out_rows()), "utf-8")
    _write_json(folder / SUMMARY, {**SEARCH_SUMMARY.header(), **result.summary(), "folders": written})
    if summary["curve"]:
        plot_curve(summary, folder / "curve.png")


def read_manifest(path: str | Path) -> tuple[Path, dict[str, Any]]:
    """Find winner.json in an output folder or a winner's own folder."""
    path = Path(path)
    file = next((p for p in (path / "winner" / _MANIFEST, path / _MANIFEST, path) if p.is_file()), None)
    if file is None:
        raise InputError(f"{path}: there is no {_MANIFEST} here; give the output folder of a search")
    manifest = read_document(file)
    if not isinstance(manifest, dict) or manifest.get("format") != WINNER.name:
        raise InputError(f'{file}: it does not say "format": "{WINNER.name}"')
    if not WINNER.reads(manifest.get("version")):
        raise InputError(f"{file}: format version {manifest.get('version')!r} needs a newer flowodds")
    return file, manifest


def _replace_winner(
    winner: Writable,
    header: dict[str, Any],
    target: Path,
    as_written: str | None,
    result: Ended,
    guide: str | None,
) -> str:
    if target.is_symlink() or target.is_file():
        _keep_edited(target, result)
    with replacing_folder(target) as draft:
        _write_json(draft / _MANIFEST, {**header, **winner.write(draft)})
        fresh = _folder_digest(draft)
        if target.exists() and (found := _folder_digest(target)) != fresh:
            if found != as_written:
                _keep_edited(target, result)
            elif guide != result.guide:
                _keep_earlier(target, result)
    return fresh


def _keep_edited(target: Path, result: Ended) -> None:
    result.notes.append(f"{target.name} had been edited, and is kept as {_set_aside(target, 'edited').name}")


def _keep_earlier(target: Path, result: Ended) -> None:
    """Another scorer's search is a second opinion, and not a continuation, so the first may be the better."""
    kept = _set_aside(target, "earlier")
    shutil.copyfile(target.with_name(SUMMARY), kept / SUMMARY)
    result.notes.append(
        f"the earlier {target.name}, from another or an unrecorded scorer, is kept as {kept.name}"
    )


def _set_aside(target: Path, label: str) -> Path:
    names = (target.with_name(f"{target.name}.{label}-{number}") for number in itertools.count(1))
    return target.rename(next(name for name in names if not name.exists()))


def _previous_output(folder: Path) -> tuple[dict[str, str], int, int, str | None]:
    """The digests of its winners, its search calls, how many held-out tasks it measured, and its guide."""
    try:
        summary = read_document(folder / SUMMARY)
        calls, measured = int(summary["search_calls"]), int(summary["held_out"]["measured"])
        return dict(summary["folders"]), calls, measured, summary.get("guide")
    except (ValueError, KeyError, TypeError):
        return {}, 0, 0, None


def _folder_digest(folder: Path) -> str:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return digest(*(f"{path.relative_to(folder)}\n{path.read_bytes().decode('latin-1')}" for path in files))


def _write_json(path: Path, document: dict[str, Any]) -> None:
    with replacing_file(path) as partial:
        partial.write_text(json.dumps(document, indent=2, ensure_ascii=False) + "\n", "utf-8", "replace")
