"""Run the command line as a user would."""

import json
import subprocess
import sys

from click.testing import CliRunner

from flowodds.cli import main
from readers.builders import EXAMPLES, write_jsonl

TASKS = EXAMPLES / "tasks.jsonl"
RUN = EXAMPLES / "aflow_run"
HOSTILE_IDS = ["=cmd|'/c calc'!A1", "<script>document.title='x'</script>", "\x1b[2J\x9b31mred", "two\nlines"]


def invoke(*arguments, input=None):
    return CliRunner().invoke(main, list(map(str, arguments)), input=input, catch_exceptions=False)


def run(*arguments, **options):
    """In a process of its own."""
    command = [sys.executable, "-m", "flowodds", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def rows(output):
    return [json.loads(line) for line in output.splitlines()]


def write_candidates(path, count):
    template = json.loads((EXAMPLES / "adas_archive.json").read_text())[1]["code"]
    codes = (template.replace("(5)", f"({n % 7 + 1})").replace("small", f"{n} small") for n in range(count))
    return write_jsonl(path, ({"id": f"c{n}", "code": code} for n, code in enumerate(codes)))


def write_hostile(path):
    graphs = ({"id": id, "nodes": [{"id": id, "prompt": id}], "edges": [[id, id]]} for id in HOSTILE_IDS)
    return write_jsonl(path, graphs)
