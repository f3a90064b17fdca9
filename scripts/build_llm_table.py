"""Build the shipped LLM table from copies of Epoch's, LMArena's, models.dev's and LiteLLM's data.

Usage: python scripts/build_llm_table.py DATA_FOLDER [--out FOLDER]
"""

from __future__ import annotations

import argparse
import csv
import json
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np

from flowodds.inference.llms.catalogue import COLUMNS, Catalogue, Entry
from flowodds.inference.llms.fallback import BASES, Fallback
from flowodds.inference.llms.names import Name, parse

Row = dict[str, str]

SHIPPED = Path(__file__).resolve().parents[1] / "models" / "flowodds_models" / "llms"
SAME_RELEASE_YEARS = 0.06
NEIGHBOURS = 30
ARENA_COLUMNS = ("math", "coding", "hard_prompts")
ARENA_SETTING = re.compile(r"-(?:x?high|(?:no-)?thinking)(?:-\d+k)?(?=-|$)| \((?:non-)?thinking\)")
NOT_FOR_TEXT = re.compile(
    r"(?i)llava|video|vil|internvl|blip|univi|audio|voxtral|tts|image|ocr|robotics|router"
)
# The providers through which a maker sells its own models, by the first word of those models' names.
MAKERS = {
    "openai": "gpt o codex",
    "anthropic": "claude",
    "google gemini": "gemini gemma",
    "xai": "grok",
    "deepseek": "deepseek",
    "mistral": "mistral mixtral ministral magistral devstral codestral pixtral",
    "alibaba dashscope": "qwen qwq",
    "moonshotai moonshot": "kimi",
    "zai": "glm",
    "minimax": "minimax",
    "cohere cohere_chat": "command",
    "amazon-bedrock bedrock_converse": "nova",
    "xiaomi": "mimo",
    "perplexity": "sonar",
}


def read(folder: Path, name: str) -> list[Row]:
    with (folder / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def rms(errors: Sequence[float]) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


def fit_scale(
    pairs: Sequence[tuple[float, float]],
) -> tuple[Callable[[float], float], Callable[[float], float]]:
    """A line that bends twice from one scale to another, and the size of its error along the first."""
    x, y = np.array(pairs).T
    knots = np.quantile(x, [0.15, 0.5])

    def basis(values: Any) -> np.ndarray:
        return np.stack([np.ones_like(values), values, *(np.maximum(values - k, 0) for k in knots)], axis=-1)

    weights = np.linalg.lstsq(basis(x), y, rcond=None)[0]
    errors = y - basis(x) @ weights
    overall_slope = np.polyfit(x, y, 1)[0]

    def convert(value: float) -> float:
        # The steep lowest piece is not to be trusted below the data.
        inside = max(value, x.min())
        return float(basis(np.array(inside)) @ weights + min(overall_slope, 1) * (value - inside))

    return convert, lambda value: rms(errors[np.argsort(abs(x - value), kind="stable")[:NEIGHBOURS]])


def add_entry(catalogue: Catalogue, name: str, released: str = "") -> Entry:
    entry = Entry(name, released=released)
    date = entry.parsed.date
    if date and date.year and not released.startswith(f"{date.year}-{date.month:02}"):
        # The sources' dates are sometimes a family's first, so a name's own wins.
        entry.released = f"{date.year}-{date.month:02}" + (f"-{date.day:02}" if date.day else "")
    catalogue.add(entry)
    return entry


def same_release(catalogue: Catalogue, name: Name) -> Entry | None:
    return catalogue.find(name, SAME_RELEASE_YEARS)


def spelled(catalogue: Catalogue, name: Name, entry: Entry) -> list[Name]:
    return [known for known, other in catalogue.spellings(name) if other is entry]


def add_epoch(catalogue: Catalogue, folder: Path) -> None:
    """The newest fit, then the models that only the older two have, on its scale."""
    august = read(folder, "epoch_index_2026-08.csv")
    newest = {row["model"]: row for row in read(folder, "epoch_index.csv")}
    shared = [(float(r["eci"]), float(newest[r["model"]]["eci"])) for r in august if r["model"] in newest]
    scale, _ = fit_scale(shared)
    intervals = [(float(r["eci_low"]), float(r["eci"]), float(r["eci_high"])) for r in august if r["eci_low"]]
    widths = [(scale(middle), (scale(high) - scale(low)) / 4) for low, middle, high in intervals]
    by_name: dict[str, Entry] = {}

    def add(name: str, ability: float, released: str) -> None:
        # Remarks such as "(hosted 35B-A3B)" are no part of a name.
        entry = add_entry(catalogue, re.sub(r" \(hosted .*\)|MoE-\w+, ", "", name), released)
        entry.ability = ability
        entry.spread = median(
            width for _, width in sorted(widths, key=lambda w: abs(w[0] - ability))[:NEIGHBOURS]
        )
        by_name[name] = entry

    for row in newest.values():
        add(row["model"], float(row["eci"]), row["release_date"])
    for row in august:
        if row["model"] not in by_name:
            add(row["model"], scale(float(row["eci"])), row["release_date"])
    for row in read(folder, "epoch_scores.csv"):
        add_id(catalogue, by_name[row["model"]], row["model_version"])
    spring = [row for row in read(folder, "epoch_versions_2026-05.csv") if row["eci"]]
    found = [(row, same_release(catalogue, parse(without_setting(row["model_version"])))) for row in spring]
    scale, _ = fit_scale(sorted({(float(row["eci"]), entry.ability or 0) for row, entry in found if entry}))
    by_score = {row["eci"]: entry for row, entry in found if entry}
    for row, entry in found:
        name = without_setting(row["model_version"])
        if entry is None and row["eci"] in by_score and row["family"] in by_score[row["eci"]].name:
            add_id(catalogue, by_score[row["eci"]], name)
        elif entry is None and not same_release(catalogue, parse(name)):
            add(name, scale(float(row["eci"])), row["release_date"])


def without_setting(model_version: str) -> str:
    return re.sub(r"_(?:[a-z]+|\d+[kK])$| \(.*|-web-?app|-pre-release", "", model_version.strip())


def add_id(catalogue: Catalogue, entry: Entry, model_version: str) -> None:
    """Keep an API id as an alias where the entry's own name would not lead to it."""
    alias = without_setting(model_version).rpartition("/")[2]
    name = parse(alias)
    new_revision = name.revisions and all(
        k.revisions != name.revisions for k in spelled(catalogue, name, entry)
    )
    if alias and (same_release(catalogue, name) is not entry or new_revision):
        catalogue.add_alias(entry, alias)


def add_arena(catalogue: Catalogue, rows: list[Row]) -> dict[str, float]:
    """Arena measures preference and not correctness, so it only fills Epoch's gaps."""
    ratings: dict[Entry, dict[int | None, float]] = defaultdict(dict)
    snapshots: dict[Entry, tuple[object, ...]] = {}
    listed = {(name.stem, name.size) for name in (parse(row["model"]) for row in rows)}

    def plain_first(row: Row) -> tuple[bool, ...]:
        name = parse(row["model"])
        entry = catalogue.find(name)
        other_marks = not entry or entry.parsed.marks != name.marks
        return name.with_tier_as_effort() is not None, name.effort is not None, other_marks, bool(name.date)

    for row in sorted(rows, key=plain_first):
        name = catalogue.reading(parse(row["model"]))
        entry = same_release(catalogue, name)
        if entry is None and name.size and (name.stem, None) not in listed:
            # Epoch leaves out the size of a model that has only one.
            entry = same_release(catalogue, name._replace(size=None))
            if entry and entry.parsed.size is None:
                catalogue.add_alias(entry, row["model"])
            else:
                entry = None
        snapshot = (name.date, name.marks)
        if entry and name.size is None and entry.parsed.size and name not in spelled(catalogue, name, entry):
            catalogue.add_alias(entry, row["model"])
        # A second row that reaches an entry by a loose match is another snapshot.
        taken = entry and name.effort is None and snapshots.setdefault(entry, snapshot) != snapshot
        if entry is None or (taken and name not in spelled(catalogue, name, entry)):
            entry = add_entry(catalogue, ARENA_SETTING.sub("", row["model"]))
            snapshots[entry] = snapshot
        rating = fmean(float(row[column] or row["rating"]) for column in ARENA_COLUMNS)
        ratings[entry].setdefault(name.effort, rating)
    # Epoch scores each model at its best setting.
    best = {entry: max(by_effort.values()) for entry, by_effort in ratings.items()}
    pairs = [(rating, entry.ability) for entry, rating in best.items() if entry.ability is not None]
    scale, error = fit_scale(pairs)
    for entry, rating in best.items():
        if entry.ability is None:
            entry.ability, entry.spread = scale(rating), error(rating)
    steps = [scale(found[1]) - scale(found[None]) for found in ratings.values() if {1, None} <= found.keys()]
    return {
        "effort_step": round(fmean(steps), 2),
        "effort_pairs": len(steps),
        "arena_pairs": len(pairs),
        "arena_error": round(rms([scale(rating) - ability for rating, ability in pairs]), 1),
    }


def add_listings(catalogue: Catalogue, folder: Path) -> None:
    """Prices and missing dates, and entries for unmeasured models that a maker or three providers list."""
    rows = read(folder, "models_dev.csv") + read(folder, "litellm.csv")
    rows += [
        {**r, "id": without_setting(r["model_version"]), "provider": "epoch"}
        for r in read(folder, "epoch_versions_2026-05.csv")
    ]
    rows = [row for row in rows if "ft:" not in row["id"] and parse(row["id"]).words]
    # An id such as mistral-large-latest has meant several models.
    rows = [row for row in rows if not parse(row["id"]).latest or parse(row["id"]).numbers]
    makers = {(p, f) for providers, names in MAKERS.items() for p in providers.split() for f in names.split()}

    def by_maker(row: Row) -> bool:
        return (row["provider"], parse(row["id"]).words[0]) in makers

    unmatched: dict[tuple[object, ...], list[Row]] = defaultdict(list)
    for row in rows:
        name = catalogue.reading(parse(row["id"]))
        if not catalogue.find(name) and len(name.stem) + bool(name.size) > 1:
            unmatched[name.stem, name.size, name.date, name.revisions].append(row)
    for group in unmatched.values():
        providers = {row["provider"] for row in group}
        text = max(sorted(ids := [row["id"].rpartition("/")[2].strip() for row in group]), key=ids.count)
        wanted = len(providers) >= 3 or "epoch" in providers or any(map(by_maker, group))
        if wanted and not NOT_FOR_TEXT.search(text) and not catalogue.find(catalogue.reading(parse(text))):
            add_entry(catalogue, text)
    listings: dict[Entry, list[Row]] = defaultdict(list)
    for row in rows:
        if entry := catalogue.find(catalogue.reading(parse(row["id"]))):
            listings[entry].append(row)
    for entry, group in listings.items():
        dated = [row for row in group if row.get("release_date")]
        days = sorted(row["release_date"] for row in [r for r in dated if r["provider"] == "epoch"] or dated)
        if days and not entry.released:
            entry.released = days[(len(days) - 1) // 2]
        priced = [row for row in group if float(row.get("usd_in") or 0) and float(row.get("usd_out") or 0)]
        if priced := [row for row in priced if by_maker(row)] or priced:
            entry.usd_in, entry.usd_out = (median(float(r[k]) for r in priced) for k in ("usd_in", "usd_out"))
    catalogue.entries = [e for e in catalogue.entries if e.ability or e.usd_in or e.released]


def measure_fallback(entries: list[Entry]) -> dict[str, Any]:
    """Errors on each measured model with itself left out, and with its whole family left out."""
    measured = {entry: entry.ability for entry in entries if entry.ability is not None}
    errors: dict[str, list[float]] = defaultdict(list)
    for entry, ability in measured.items():
        estimate = Fallback([other for other in measured if other is not entry]).estimate(entry.parsed)
        errors["model left out"].append(estimate.ability - ability)
        if estimate.basis in ("version", "family"):
            errors[estimate.basis].append(estimate.ability - ability)
    for family in sorted({entry.parsed.words[0] for entry in measured}):
        fallback = Fallback([entry for entry in measured if entry.parsed.words[0] != family])
        for entry in (entry for entry in measured if entry.parsed.words[0] == family):
            estimate = fallback.estimate(entry.parsed)
            errors["family left out"].append(estimate.ability - measured[entry])
            if estimate.basis == "size":
                errors["size"].append(estimate.ability - measured[entry])
    errors["nothing"] = [median(measured.values()) - ability for ability in measured.values()]
    return {
        "fallback_spread": {basis: round(rms(errors[basis]), 1) for basis in BASES},
        "fallback_error": {
            case: {
                "models": len(found),
                "rms": round(rms(found), 1),
                "median": round(median(map(abs, found)), 1),
            }
            for case, found in sorted(errors.items())
        },
    }


def write_table(entries: list[Entry], path: Path) -> None:
    def cell(value: float | None, digits: int) -> str:
        return "" if value is None else f"{round(value, digits):g}"

    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(COLUMNS)
        for e in sorted(entries, key=lambda entry: entry.name.casefold()):
            prices = cell(e.usd_in, 4), cell(e.usd_out, 4)
            writer.writerow(
                [e.name, cell(e.ability, 1), cell(e.spread, 1), e.released, *prices, "|".join(e.aliases)]
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the sources' CSV files")
    parser.add_argument("--out", type=Path, default=SHIPPED)
    arguments = parser.parse_args()
    catalogue = Catalogue()
    add_epoch(catalogue, arguments.data)
    arena = add_arena(catalogue, read(arguments.data, "arena.csv"))
    add_listings(catalogue, arguments.data)
    arguments.out.mkdir(parents=True, exist_ok=True)
    write_table(catalogue.entries, arguments.out / "table.csv")
    entries = Catalogue.read(arguments.out / "table.csv").entries
    spreads = [entry.spread for entry in entries if entry.spread]
    about = {
        "date": max(entry.released for entry in entries if entry.ability),
        "models": len(entries),
        "measured": len(spreads),
        "priced": sum(entry.usd_in is not None for entry in entries),
        "spread": median(spreads),
        **arena,
        **measure_fallback(entries),
    }
    text = json.dumps(about, indent=1) + "\n"
    (arguments.out / "about.json").write_text(text, encoding="utf-8")
    print(text, end="")


if __name__ == "__main__":
    main()
