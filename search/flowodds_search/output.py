"""The output folder: the winner in editable form, summary.json and curve.png."""

from __future__ import annotations

import itertools
import json
import shutil
from pathlib import Path
from typing import Any

from flowodds.digest import digest
from flowodds.errors import InputError, MissingExtraError
from flowodds.storage.atomic import replacing_file, replacing_folder
from flowodds.storage.versions import SEARCH_SUMMARY, WINNER
from flowodds_search.files import read_document
from flowodds_search.loop import SearchResult, Winner

JOURNAL = "journal.jsonl"
_MANIFEST = "winner.json"


def write_output(result: SearchResult, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    written, calls, measured, guide = _previous_output(folder)
    got_less_far = result.search_calls < calls or len(result.held_out.scores) < measured
    if result.reason in ("failure", "interrupted") and got_less_far:
        result.notes.append("an earlier run got further, so its winner and summary are left as they were")
        return
    winners = {"winner": result.winner} if result.winner else {}
    for name, winner in (winners | result.others).items():
        written[name] = _replace_winner(winner, folder / name, written.get(name), result, guide)
    summary = {
        **SEARCH_SUMMARY.header(),
        **{
            name: getattr(result, name)
            for name in ("method", "with_scorer", "model", "grader", "reason", "message")
        },
        "guide": result.guide,
        "winner": result.winner and result.winner.name,
        "held_out": result.held_out.to_dict(),
        "adapted_held_out": result.adapted_held_out and result.adapted_held_out.to_dict(),
        "spent": result.spent.to_dict(),
        "search_calls": result.search_calls,
        "notes": result.notes,
        "settings": result.settings,
        "curve": [{"calls": point.calls, "validation_estimate": point.score} for point in result.curve],
        "folders": written,
    }
    _write_json(folder / "summary.json", summary)
    if result.curve:
        _plot(result, folder / "curve.png")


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
    winner: Winner, target: Path, as_written: str | None, result: SearchResult, guide: str | None
) -> str:
    header = {**WINNER.header(), "method": result.method, "grader": result.grader}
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


def _keep_edited(target: Path, result: SearchResult) -> None:
    result.notes.append(f"{target.name} had been edited, and is kept as {_set_aside(target, 'edited').name}")


def _keep_earlier(target: Path, result: SearchResult) -> None:
    """Another scorer's search is a second opinion, and not a continuation, so the first may be the better."""
    kept = _set_aside(target, "earlier")
    shutil.copyfile(target.with_name("summary.json"), kept / "summary.json")
    result.notes.append(
        f"the earlier {target.name}, from another or an unrecorded scorer, is kept as {kept.name}"
    )


def _set_aside(target: Path, label: str) -> Path:
    names = (target.with_name(f"{target.name}.{label}-{number}") for number in itertools.count(1))
    return target.rename(next(name for name in names if not name.exists()))


def _previous_output(folder: Path) -> tuple[dict[str, str], int, int, str | None]:
    """The digests of its winners, its search calls, how many held-out tasks it measured, and its guide."""
    try:
        summary = read_document(folder / "summary.json")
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


def _plot(result: SearchResult, path: Path) -> None:
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise MissingExtraError("Plotting a search", "search") from error
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    calls, scores = [point.calls for point in result.curve], [100 * point.score for point in result.curve]
    axes.step(calls, scores, ".-", where="post", label="the search's own estimate, on its own tasks")
    for label, measured in (("winner", result.held_out), ("adapted", result.adapted_held_out)):
        if measured is not None and measured.mean is not None:
            spread = 100 * (measured.to_dict()["standard_error"] or 0)
            label += f", measured on {len(measured.scores)} held-out tasks (± standard error)"
            axes.errorbar([calls[-1]], [100 * measured.mean], [spread], fmt="o", capsize=4, label=label)
    title = f"{result.method} {'with' if result.with_scorer else 'without'} the scorer"
    axes.set(xlabel="LLM calls", ylabel="score (%)", title=title, xlim=(0, None))
    axes.legend(fontsize="small")
    with replacing_file(path) as partial:
        figure.savefig(partial, format="png", dpi=120)
