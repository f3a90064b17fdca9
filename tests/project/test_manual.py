"""Each page's commands and code, in order, against a scripted LLM on loopback."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from cli.commands import invoke
from search.fake_llm import FakeServer

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# .ci/run does the installing, and benchmarks need data that is not in the repository.
RUN_ELSEWHERE = ("pip ", "scripts/", "python benchmarks/")
VERDICTS = {0, 1, 3}


def name(page):
    return str(page.relative_to(ROOT))


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for variable in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(variable, raising=False)
    for variable in ("OPENAI_AGENTS_DISABLE_TRACING", "LITELLM_LOCAL_MODEL_COST_MAP"):
        monkeypatch.setenv(variable, "true")
    with FakeServer() as server:
        monkeypatch.setenv("URL", server.url)
        monkeypatch.setenv("LLM", "scripted")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield
        server.shutdown()
    for module in [module for module in sys.modules if module.partition(".")[0] == "examples"]:
        del sys.modules[module]


def run_command(line):
    program, *arguments = shlex.split(os.path.expandvars(line), comments=True)
    if program == "python":
        subprocess.run([sys.executable, *arguments], check=True, timeout=120)
        return
    assert program == "flowodds", line
    stated = re.search(r"# exits with (\d)", line)
    expected = {int(stated[1])} if stated else VERDICTS if arguments[0] == "compare" else {0}
    result = invoke(*arguments)
    assert result.exit_code in expected, f"{line}\n{result.output}"


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=name)
def test_the_commands_and_code_run(page, checkout):
    names = {"__name__": "manual"}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, name(page), "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.strip() and not line.startswith(RUN_ELSEWHERE):
                run_command(line)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_and_named_scripts_exist(page):
    text = page.read_text("utf-8")
    missing = [
        script for script in re.findall(r"benchmarks/[\w/]+\.py", text) if not (ROOT / script).exists()
    ]
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", text)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            missing.append(f"{path}#{anchor}")
    assert not missing


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
