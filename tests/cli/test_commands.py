import shutil
import subprocess
import sys

from cli.commands import RUN, invoke, rows, write_hostile
from flowodds import cli
from flowodds.readers import load_dataset
from readers.builders import EXAMPLES, write


def test_help_lists_every_command_without_importing_heavy_libraries():
    program = (
        "import sys; from flowodds.cli import main; main(['--help'], standalone_mode=False); "
        "assert not {'torch', 'ray', 'openai', 'matplotlib'} & set(sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    listed = {line.split()[0] for line in result.stdout.partition("Commands:\n")[2].splitlines()}
    assert {"score", "check", "import", "replay", "train", "evaluate", "export", "search"} <= listed
    assert {"race", "compare", "report", "doctor"} <= listed


def test_a_command_whose_extra_is_missing_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(cli, "_plugins", lambda: {"train": "flowodds_training.not_installed:train"})
    assert "Needs the 'train' extra" in invoke("--help").stdout
    result = invoke("train", "runs", "--out", "model")
    assert result.exit_code == 1
    assert "[train]" in result.stderr


def test_check_names_the_file_and_line():
    result = invoke("check", EXAMPLES / "broken.py", RUN)
    assert result.exit_code == 1
    assert f"{EXAMPLES / 'broken.py'}:5: error: " in result.stdout
    assert f"{RUN / 'round_5' / 'graph.py'}:14: error: " in result.stdout
    assert "Checked 6 workflows: 2 errors" in result.stderr


def test_check_points_into_prompt_py(tmp_path):
    shutil.copytree(RUN / "round_2", tmp_path / "round_2")
    prompts = write(tmp_path / "round_2/prompt.py", "\nSOLVE_PROMPT = = 1\n")
    assert f"{prompts}:2: error: " in invoke("check", tmp_path).stdout


def test_warnings_alone_pass_the_check():
    result = invoke("check", EXAMPLES / "adas_archive.json", "--format", "jsonl")
    assert result.exit_code == 0
    found = rows(result.stdout)
    assert [{finding["severity"] for finding in row["findings"]} for row in found[::3]] == [
        set(),
        {"warning"},
    ]


def test_check_draws_mermaid(tmp_path):
    result = invoke("check", RUN / "round_3", "--mermaid")
    assert result.stdout.startswith("flowchart")
    assert "ScEnsemble" in result.stdout
    hostile = invoke("check", write_hostile(tmp_path / "w.jsonl"), "--mermaid").output
    assert "\x1b" not in hostile
    assert "<script>" not in hostile


def test_import_reports_what_it_dropped_and_protects_an_earlier_dataset(tmp_path):
    result = invoke("import", RUN, "--out", tmp_path, "--model", "small")
    assert result.exit_code == 0
    assert "Dropped 1 row: a quota or connection error" in result.stdout
    assert len(load_dataset(tmp_path).outcomes) == 5 * 12 - 1
    again = invoke("import", EXAMPLES / "adas_archive.json", "--out", tmp_path)
    assert (again.exit_code, "--overwrite" in again.stderr) == (1, True)
    assert invoke("import", EXAMPLES / "adas_archive.json", "--out", tmp_path, "--overwrite").exit_code == 0
    assert len(load_dataset(tmp_path).outcomes) == 4
