"""Run by the Python of an install without extras: it must be small, and work away from the checkout."""

import importlib.util
import json
import subprocess
import sys
import tempfile
from pathlib import Path

MAX_MEGABYTES = 260
EXAMPLES = Path(__file__).resolve().parent.parent / "examples"


def flowodds(*arguments: object) -> subprocess.CompletedProcess[str]:
    command = [str(Path(sys.executable).with_name("flowodds")), *map(str, arguments)]
    with tempfile.TemporaryDirectory() as elsewhere:
        return subprocess.run(command, cwd=elsewhere, capture_output=True, text=True)


def main() -> None:
    assert importlib.util.find_spec("torch") is None, "the light install pulled in torch"
    files = (file for file in Path(sys.prefix).rglob("*") if file.is_file() and not file.is_symlink())
    megabytes = sum(file.stat().st_size for file in files) / 1e6
    assert megabytes < MAX_MEGABYTES, f"the light install takes {megabytes:.0f} MB"

    run, tasks = EXAMPLES / "aflow_run", EXAMPLES / "tasks.jsonl"
    scored = flowodds("score", run, "--tasks", tasks, "--format", "jsonl", "--report", "report.html")
    assert scored.returncode == 0, scored.stderr
    scores = {row["id"]: row["score"] for row in map(json.loads, scored.stdout.splitlines())}
    assert scores.pop("round_5") == 0 and len(scores) == 4 and min(scores.values()) > 0, scored.stdout

    prompts, log = EXAMPLES / "prompts", EXAMPLES / "promptfoo_results.json"
    measuring = ["--tasks", EXAMPLES / "tickets.csv", "--evaluate", f"{EXAMPLES}/evaluate.py:evaluate"]
    measuring += ["--budget", 100, "--out", "out", "--format", "json"]
    raced = flowodds("race", prompts, *measuring)
    assert raced.returncode == 0 and json.loads(raced.stdout)["winner"] is not None, raced.stderr
    compared = flowodds("compare", prompts / "plain.txt", prompts / "rules.txt", *measuring)
    assert compared.returncode in (0, 1, 3) and '"verdict"' in compared.stdout, compared.stderr

    for arguments in (
        ["--help"],
        ["doctor"],
        ["import", run, "--out", "dataset"],
        ["adapt", log, "--out", "adapted"],
    ):
        result = flowodds(*arguments)
        assert result.returncode == 0, result.stderr
    for arguments in (["train", run, "--out", "model"], ["score", run, "--tasks", tasks, "--engine", "ray"]):
        result = flowodds(*arguments)
        assert result.returncode and "extra" in result.stderr and "Traceback" not in result.stderr, (
            result.stderr
        )
    print(f"The light install takes {megabytes:.0f} MB, lacks torch, and scores, adapts, races and compares.")


if __name__ == "__main__":
    main()
