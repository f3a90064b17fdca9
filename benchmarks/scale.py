"""How the time and memory of `flowodds score` grow with the number of candidates. Linux only.

    python benchmarks/scale.py WORKFLOWS... --tasks TASKS --sizes 10000 100000 1000000

Every candidate is one of WORKFLOWS, made distinct by a number in one of its prompts. They are piped to the
command, so no large input is stored. Memory is the peak of the resident sets of all its processes, added up.
"""

import argparse
import ast
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import IO, NamedTuple

from flowodds import Workflow, load_tasks
from flowodds.readers import iter_workflows

TASKS = 100
PASSED_ON = ("workers", "device", "scorer")
NUMBER = "@number@"


class Measurement(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def template(workflow: Workflow) -> str | None:
    """Its JSON line, with a place for a number in its id and in its longest string."""
    record = {"id": f"candidate-{NUMBER}", "code": workflow.code, "prompts": workflow.prompts}
    part = "prompts" if '"""' in workflow.prompts else "code"
    try:
        nodes = ast.walk(ast.parse(record[part] or ""))
    except SyntaxError:
        return None
    strings = [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]
    opening = max(strings, key=len, default="")[:30]
    if len(opening) < 30 or opening not in record[part]:
        return None
    record[part] = record[part].replace(opening, f"Case {NUMBER}. {opening}", 1)
    return json.dumps(record) + "\n"


def feed(pipe: IO[str], templates: list[str], count: int) -> None:
    with pipe:
        for number in range(count):
            pipe.write(templates[number % len(templates)].replace(NUMBER, str(number)))


def resident_bytes(pid: int) -> int:
    try:
        own = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        children = [
            int(c) for f in Path(f"/proc/{pid}/task").glob("*/children") for c in f.read_text().split()
        ]
    except OSError:
        return 0
    return own + sum(map(resident_bytes, children))


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(templates: list[str], count: int, tasks: Path, options: list[str]) -> Measurement:
    out = tasks.with_name("ranking.jsonl")
    command = [sys.executable, "-m", "flowodds", "score", "-", "--tasks", tasks, "--out", out, *options]
    peak, started, cpu_before = 0, time.perf_counter(), children_cpu_seconds()
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as process:
        threading.Thread(target=feed, args=(process.stdin, templates, count), daemon=True).start()
        while process.poll() is None:
            peak = max(peak, resident_bytes(process.pid))
            time.sleep(0.1)
    seconds = time.perf_counter() - started
    if process.returncode:
        sys.exit(f"flowodds score exited with {process.returncode}")
    with out.open("rb") as lines:
        if (ranked := sum(1 for _ in lines)) != count:
            sys.exit(f"{ranked:,} of {count:,} candidates were ranked")
    return Measurement(seconds, children_cpu_seconds() - cpu_before, peak / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workflows", nargs="+", metavar="WORKFLOWS", help="source workflows to vary")
    parser.add_argument("--tasks", required=True, help=f"at least {TASKS} tasks")
    parser.add_argument("--sizes", nargs="+", type=int, default=[10_000, 100_000])
    parser.add_argument("--max-characters", type=int, help="vary only workflows up to this size")
    for name in PASSED_ON:
        parser.add_argument(f"--{name}", help="passed on to flowodds score")
    arguments = parser.parse_args()

    workflows = [
        workflow
        for workflow in iter_workflows(arguments.workflows)
        if workflow.code
        and len(workflow.code + workflow.prompts) <= (arguments.max_characters or sys.maxsize)
    ]
    templates = list(dict.fromkeys(filter(None, map(template, workflows))))
    texts = list(dict.fromkeys(task.text for task in load_tasks(arguments.tasks)))
    if not templates or len(texts) < TASKS:
        parser.error(f"needs a source workflow with a prompt, and {TASKS} different tasks")
    random.Random(0).shuffle(templates)
    size = sum(map(len, templates)) / len(templates)
    print(f"{len(templates):,} workflows of {size:,.0f} characters on average, against {TASKS} tasks")
    print("Candidates   Seconds  CPU seconds  Per second  Peak MB  Time against the row above")

    with tempfile.TemporaryDirectory() as folder:
        tasks = Path(folder, "tasks.json")
        tasks.write_text(json.dumps(random.Random(0).sample(texts, TASKS)))
        options = [f"--{name}={value}" for name in PASSED_ON if (value := getattr(arguments, name))]
        previous = None
        for count in arguments.sizes:
            now = measure(templates, count, tasks, options)
            growth = ""
            if previous:
                wall, cpu = now.seconds / previous.seconds, now.cpu_seconds / previous.cpu_seconds
                growth = f"{wall:.1f}x (CPU {cpu:.1f}x)"
            timing = f"{now.seconds:>8.1f}  {now.cpu_seconds:>11.1f}  {count / now.seconds:>10,.0f}"
            print(f"{count:>10,}  {timing}  {now.megabytes:>7.0f}  {growth}", flush=True)
            previous = now


if __name__ == "__main__":
    main()
