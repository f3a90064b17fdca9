"""Time and peak memory of importing logs at two sizes, and of refusing input that is past a limit.

    python benchmarks/reading.py [--samples 10000] [--only NAME...]

The logs are simulated: one sample from each of the test fixtures, repeated with new task text. Each import
runs in a process of its own, and what an idle process takes is subtracted.
"""

import argparse
import gzip
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

from flowodds.errors import LimitError
from flowodds.readers import load_dataset, load_tasks

FIXTURES = Path(__file__).parents[1] / "tests" / "readers" / "logs"
QUESTION = "What is 2 plus 2?"
GROWTH = 10


def copies(record, count):
    text = json.dumps(record)
    return (text.replace(QUESTION, f"What is {n} plus 2?").replace("@", str(n)) for n in range(count))


def write_document(path, document, items):
    head, tail = json.dumps(document).split('"ITEMS"')
    with path.open("w") as file:
        file.write(head + "[" + next(items))
        file.writelines(",\n" + item for item in items)
        file.write("]" + tail)
    return path


def inspect_parts(count):
    log = json.loads((FIXTURES / "sums.json").read_text())
    sample = {**log["samples"][0], "id": "@", "uuid": "@"}
    return log, copies({**sample, "events": sample["events"][:2]}, count)


def inspect_json(folder, count):
    log, samples = inspect_parts(count)
    return write_document(folder / "log.json", {**log, "samples": "ITEMS"}, samples)


def inspect_eval(folder, count):
    log, samples = inspect_parts(count)
    with zipfile.ZipFile(folder / "log.eval", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("header.json", json.dumps({**log, "samples": None}))
        for number, sample in enumerate(samples):
            archive.writestr(f"samples/{number}_epoch_1.json", sample)
    return folder / "log.eval"


def promptfoo(folder, count):
    log = json.loads((FIXTURES / "promptfoo.json").read_text())
    row = next(row for row in log["results"]["results"] if row["success"])
    log["results"]["results"] = "ITEMS"
    return write_document(folder / "log.json", log, copies({**row, "id": "@"}, count))


def lm_eval(folder, count):
    results, _, samples = sorted((FIXTURES / "lm_eval").iterdir())
    row = json.loads(samples.read_text().partition("\n")[0])
    with (folder / samples.name).open("w") as file:
        file.writelines(line + "\n" for line in copies({**row, "doc_id": "@"}, count))
    return Path(shutil.copy(results, folder))


def table(folder, count):
    rows = (f"Prompt {n % 10},gpt-4o,What is {n // 10} plus 2?,{n % 3 // 2}\n" for n in range(count))
    (folder / "results.csv").write_text("prompt,model,question,score\n" + "".join(rows))
    return folder / "results.csv"


def endless(name, start, unit):
    """500 MB of one thing, in about 500 KB of gzip."""

    def write(folder):
        block = gzip.compress(unit * (1_000_000 // len(unit)))
        (folder / name).write_bytes(gzip.compress(start) + block * 500)
        return folder / name

    return write


def many_members(folder):
    with zipfile.ZipFile(folder / "log.eval", "w") as archive:
        archive.writestr("header.json", "{}")
        archive.filelist *= 500_001
    return folder / "log.eval"


def many_edges(folder):
    graph = {"id": "g", "nodes": [{"id": "a"}], "edges": [["a", "a"]] * 2_000_000}
    (folder / "graph.json").write_text(json.dumps(graph))
    return folder / "graph.json"


LOGS = {make.__name__: make for make in (inspect_json, inspect_eval, promptfoo, lm_eval, table)}
REFUSALS = {
    "line": endless("tasks.txt.gz", b"", b"a"),
    "wide-line": endless("tasks.txt.gz", b"", "😀".encode()),
    "json-line": endless("a.jsonl.gz", b'{"code": "', b"a"),
    "record": endless("a.json.gz", b'[{"code": "', b"a"),
    "values": endless("a.json.gz", b'[{"edges": [', b"[],"),
    "numbers": endless("a.json.gz", b'[{"edges": [', b"0.5,"),
    "keys": endless("a.json.gz", b"[{", b'"a":0,'),
    "nesting": endless("a.json.gz", b"", b"["),
    "cells": endless("a.csv.gz", b"question,score\n", b","),
    "blank-lines": endless("a.jsonl.gz", b'{"id": 1, "nodes": []}', b"\n"),
    "members": many_members,
    "edges": many_edges,
}


def read_here(path):
    start, result = time.process_time(), "idle"
    try:
        if path:
            result = len(load_tasks(path) if "tasks" in Path(path).name else load_dataset(path).outcomes)
    except LimitError:
        result = "refused"
    # A child's ru_maxrss starts at its parent's on Linux, and VmHWM does not.
    status = Path("/proc/self/status")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    kilobytes = int(status.read_text().split("VmHWM:")[1].split()[0]) if status.exists() else peak
    print(json.dumps([result, time.process_time() - start, kilobytes / 1024]))


def measure(make, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, "--read", str(make(Path(folder), *arguments))]
        size = sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e6
        return size, *json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--samples", type=int, default=10_000, help=f"the smaller size; the larger is {GROWTH} times it"
    )
    parser.add_argument("--only", nargs="+", choices=[*LOGS, *REFUSALS], default=[*LOGS, *REFUSALS])
    parser.add_argument("--read", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.read is not None:
        return read_here(options.read)
    idle = measure(lambda folder: "")[-1]
    for name in options.only:
        if name in REFUSALS:
            size, result, seconds, peak = measure(REFUSALS[name])
            print(
                f"{name:13} {size:6.1f} MB: {result} in {seconds:.2f} CPU s, at a peak of {peak:.0f} MB",
                flush=True,
            )
            continue
        _, _, few_seconds, few_peak = measure(LOGS[name], options.samples)
        size, outcomes, seconds, peak = measure(LOGS[name], options.samples * GROWTH)
        print(
            f"{name:13} {size:6.1f} MB: {outcomes:,} outcomes in {seconds:.1f} CPU s",
            f"and {peak - idle:.0f} MB; {seconds / few_seconds:.1f} times the time",
            f"and {(peak - idle) / (few_peak - idle):.1f} times the memory of {options.samples:,}",
            flush=True,
        )


if __name__ == "__main__":
    main()
