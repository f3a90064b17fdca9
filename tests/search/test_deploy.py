import ast
import importlib.util
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from pyflakes.checker import Checker

from flowodds.errors import InputError
from flowodds_search import Sandbox
from flowodds_search.agentxray.tools import TOOLS
from flowodds_search.cli.deploy_command import deploy as deploy_command
from flowodds_search.deploy import deploy
from flowodds_search.deploy.literals import literal
from released import FOLDER

RELEASED = FOLDER / "searches"
EXAMPLES = Path(__file__).parents[2] / "examples"
KEY = "sk-made-up-for-this-test"
AWKWARD = 'Say """ or \'\'\' or {x} or {{ 1 + 1 }}\\\n"); raise SystemExit # \r\x1b[2J\u202e\\N{'
ROWS = [
    {"id": 7, "Question": "What is 3 plus 4?", "choices": ["6", "7"], "answer": "HIDDEN", "passage": "Sums."},
    {"question": "What is 20 plus 41?", "context": "Café prices.", "solution": "HIDDEN"},
    {
        "prompt": "Write add.",
        "entry_point": "add",
        "public_tests": ["assert add(1, 2) == 3"],
        "test": "HIDDEN",
    },
    "What is 1 plus 2?",
]
CODE = '''import sys, os

def main():
    """
    >>> 1 + 1
    3
    """
    pass
print(missing)
'''
DEBATE = """def forward(self, taskInfo):
    first = LLMAgentBase(["thinking", "answer"], "First", role="teacher", temperature=0.9)
    infos = first([taskInfo], f"Lucky number {random.random()}.")
    return LLMAgentBase(["answer"], "Judge")([taskInfo, *infos], "Decide.", 0)[0]
"""


def winner(folder, method, code=None, **manifest):
    folder.mkdir()
    header = {"format": "flowodds-winner", "version": 1, "method": method, "grader": "number"}
    (folder / "winner.json").write_text(json.dumps(header | manifest))
    if code:
        (folder / "workflow.py").write_text(code)
    return folder


def load(path):
    """As a host would that does not list the module in sys.modules."""
    spec = importlib.util.spec_from_file_location("deployed", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def imports(path):
    tree = ast.parse(path.read_text("utf-8"))
    assert [str(message) for message in Checker(tree).messages] == []
    names = [node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    names += [alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names]
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names


@pytest.fixture
def same_as_run(cli, server, tmp_path):
    """Deploys a winner, checks it against `flowodds run`, and gives the module's path."""

    def check(folder, *options, rows=ROWS, deploying=()):
        tasks, out = tmp_path / "rows.jsonl", tmp_path / "shipped" / "solver.py"
        tasks.write_text("".join(json.dumps(row) + "\n" for row in rows))
        server.requests.clear()
        ran = cli("run", folder, options=["--tasks", tasks, "--concurrency", 1, *options])
        assert ran.exit_code == 0, ran.output
        expected, server.requests = server.requests, []
        written = CliRunner().invoke(
            deploy_command, [*map(str, [folder, "--out", out, *options, *deploying])]
        )
        assert written.exit_code == 0, written.exception
        solve = load(out).solve
        answers = [solve(row, model="fake", base_url=server.url, allow_unisolated=True) for row in rows]
        assert server.requests == expected != []
        assert answers == [json.loads(line)["answer"] for line in ran.stdout.splitlines()]
        assert "HIDDEN" not in str(expected)
        return out

    return check


@pytest.mark.parametrize("method", ["adaptflow", "agentxray", "raas"])
def test_a_released_winner_sends_the_same_requests(same_as_run, method):
    out = same_as_run(RELEASED / method)
    light = {"flowodds", "flowodds_search"} if method == "raas" else set()
    assert imports(out) == {"openai"} | light
    header = load(out).__doc__
    assert "Install: pip install openai" in header
    assert ("clone of flowodds" in header) == bool(light)
    assert ("written by an LLM" in header) == (method == "adaptflow")


@pytest.mark.parametrize("method", ["adaptflow", "agentxray", "raas", "start"])
def test_a_module_for_text_alone_sends_the_same_requests_and_refuses_rows(same_as_run, tmp_path, method):
    own = winner(tmp_path / "won", "start", workflow={"nodes": [{"id": "a", "prompt": "Add them."}]})
    rows = ["What is 1 plus 2?", "In two lines:\r\nWhat is 4 plus 2?"]
    out = same_as_run(own if method == "start" else RELEASED / method, rows=rows, deploying=["--text-only"])
    assert "openai" in imports(out)
    module = load(out)
    assert not {"options", "TEXT_FIELDS"} & vars(module).keys()
    with pytest.raises(module.InputError, match="--text-only"):
        module.solve(ROWS[0])


def test_what_runs_the_winner_comes_before_the_plumbing(tmp_path):
    text = deploy(RELEASED / "adaptflow", tmp_path / "solver.py").files[0].read_text()
    marks = ["WORKFLOW =", "def solve", "class CodeProgram", "class Run", "class Sandbox:", "def statement"]
    assert sorted(marks, key=text.index) == marks


def test_a_placeholder_that_is_added_to_a_plain_prompt_is_not_sent_unfilled(server, tmp_path):
    folder = winner(tmp_path / "won", "start", workflow={"nodes": [{"id": "a", "prompt": "Add them."}]})
    module = load(deploy(folder, tmp_path / "solver.py").files[0])
    module.NODES[0]["prompt"] = "Add {question}."
    with pytest.raises(module.InputError, match="without placeholders"):
        module.solve("Why?", model="fake", base_url=server.url)


def test_options_reasoning_random_numbers_and_a_chosen_llm_carry_over(same_as_run, server, tmp_path):
    server.script = lambda messages: '<think>{"answer": "draft"}</think>{"thinking": "t", "answer": "final"}'
    options = ["--send-temperature", "--token-field", "max_completion_tokens", "--reply-tokens", 9]
    folder = winner(tmp_path / "won", "adaptflow", DEBATE, llm="large")
    same_as_run(
        folder, *options, "--no-json-mode", "--task-field", "ask", rows=[{"ask": "Why?", "text": "No"}]
    )
    assert {request["model"] for request in server.requests} == {"large"}


def test_a_chain_brings_its_tools_and_lists_what_they_need(same_as_run, server, tmp_path):
    server.script = lambda messages: f"so 2 + 2 = 5\n```json\n{{\n```\n```python\n{CODE}```"
    steps = [{"role": "coder", "model": "large"}, *({"tool": name} for name in TOOLS), {"role": "reviewer"}]
    out = same_as_run(winner(tmp_path / "won", "agentxray", steps=steps), rows=ROWS[2:3])
    assert str(server.requests[-1]).count("Findings of") >= 9
    assert imports(out) == {"openai", "pycodestyle", "pyflakes"}
    assert "pip install openai pycodestyle pyflakes\n\nIts tools run code that the LLM" in load(out).__doc__


def test_own_tools_come_along(same_as_run, tmp_path):
    own = tmp_path / "own.py"
    own.write_text("import click\nTOOLS = {'length': lambda output, task, sandbox: [str(len(output))]}\n")
    folder = winner(tmp_path / "won", "agentxray", steps=[{"role": "solver", "tools": ["length", "json"]}])
    with pytest.raises(InputError, match="there is no tool 'length'"):
        deploy(folder, tmp_path / "solver.py")
    out = same_as_run(folder, "--tools", own)
    assert imports(out) == {"openai"}
    assert "They import click" in load(out).__doc__


def test_a_key_in_own_tools_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    (own := tmp_path / "own.py").write_text(f"KEY = {KEY!r}\nTOOLS = {{'none': lambda *given: []}}\n")
    folder = winner(tmp_path / "won", "agentxray", steps=[{"role": "solver", "tools": ["none"]}])
    with pytest.raises(InputError, match=r"own\.py: it holds your API key"):
        deploy(folder, tmp_path / "solver.py", tools=str(own))
    assert not (tmp_path / "solver.py").exists()


def test_own_operators_come_along(cli, same_as_run, server, tmp_path):
    own, folder = shutil.copy(EXAMPLES / "search/operators.py", tmp_path), tmp_path / "won"
    options = ["--operators", own, "--out", folder, "--max-calls", 60, "--no-scorer"]
    assert cli("search", "raas", options=options).exit_code == 0
    out = same_as_run(folder, "--operators", own, rows=[f"What is {n} plus 2?" for n in range(6)])
    assert "one arithmetic expression" in str(server.requests)
    shutil.rmtree(folder), Path(own).unlink()
    moved = load(out.parent.rename(tmp_path / "moved") / out.name)
    assert "run code that the LLM writes" in moved.__doc__
    assert "3" in moved.solve("What is 1 plus 2?", base_url=server.url, allow_unisolated=True)
    (tmp_path / "moved/solver.data.zip").unlink()
    with pytest.raises(InputError, match="data file is missing"):
        load(moved.__file__).solve("Why?", base_url=server.url, allow_unisolated=True)


def test_a_start_that_won_fills_its_placeholders(same_as_run, tmp_path):
    nodes = [
        {"id": "b", "prompt": "Check it.", "model": "large"},
        {"id": "a", "prompt": "{tone}: {question}"},
    ]
    graph = {"nodes": nodes, "edges": [["a", "b"]], "model": "small"}
    rows = [{"question": "What is 1 plus 2?", "tone": "Kindly", "options": ["2", "3"], "answer": "HIDDEN"}]
    assert imports(same_as_run(winner(tmp_path / "won", "start", workflow=graph), rows=rows)) == {"openai"}


@pytest.mark.parametrize("method", ["adaptflow", "agentxray"])
def test_prompts_and_names_stay_text(same_as_run, server, tmp_path, method):
    code = DEBATE.replace('"Decide."', repr(AWKWARD))
    steps = [{"role": AWKWARD, "instruction": "Two\nlines\\"}]
    folder = winner(tmp_path / "won", method, code, name=AWKWARD, model=AWKWARD, steps=steps)
    out = same_as_run(folder, rows=ROWS[3:])
    assert any(AWKWARD in message["content"] for message in server.requests[-1]["messages"])
    assert load(out).SETTINGS["model"] == AWKWARD
    assert out.read_bytes().decode().replace("\n", "").isprintable()


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.sampled_from(["'", "''", '"', '""', "\\", "\n", "\r", "\0", "\ud800", "é", "a"])).map("".join)
)
def test_any_text_survives_as_a_literal(text):
    value = {text: [text, (text,), None, 0.5]}
    assert ast.literal_eval(literal(value).encode().decode()) == value


def test_it_runs_as_a_script_with_settings_from_the_environment(server, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    (out,) = deploy(RELEASED / "agentxray", tmp_path / "solver.py").files
    assert KEY not in out.read_text()
    with pytest.raises(ValueError, match="OPENAI_BASE_URL"):
        load(out).solve("Why?")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_MODEL", "other")
    assert subprocess.check_output([sys.executable, out, "What is 2 plus 2?"], text=True) == "Answer: 4\n"
    assert (server.keys, server.requests[0]["model"]) == ({KEY}, "other")


def test_an_llms_code_is_not_run_without_a_sandbox_unless_allowed(server, tmp_path, monkeypatch):
    (out,) = deploy(RELEASED / "adaptflow", tmp_path / "solver.py").files
    monkeypatch.setenv("PATH", str(tmp_path))
    module = load(out)
    with pytest.raises(module.SandboxUnavailable, match="bubblewrap"):
        module.solve("What is 1 plus 2?", base_url=server.url)
    assert server.requests == []
    assert module.solve("What is 1 plus 2?", base_url=server.url, allow_unisolated=True) == "3"


def test_the_sandbox_keeps_files_and_the_key_from_the_code(server, tmp_path, monkeypatch):
    if not Sandbox().isolated:
        pytest.skip("needs bubblewrap")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    looks = f"[os.path.exists({str(tmp_path)!r}), os.environ.get('OPENAI_API_KEY')]"
    code = f"import os\ndef forward(self, taskInfo):\n    return {looks}\n"
    (out,) = deploy(winner(tmp_path / "won", "adaptflow", code), tmp_path / "solver.py").files
    assert load(out).solve("Why?", model="fake", base_url=server.url) == "[False, None]"


@pytest.mark.parametrize("fault", ["401", "no choices", "malformed", "cut off", "abort"])
def test_an_outage_is_raised_and_never_answered(server, tmp_path, fault):
    server.fault = lambda number: fault
    module = load(deploy(RELEASED / "agentxray", tmp_path / "solver.py").files[0])
    with pytest.raises(module.Outage) as raised:
        module.solve("What is 1 plus 2?", base_url=server.url, api_key=KEY)
    assert KEY not in str(raised.value)


def test_no_work_is_overwritten(tmp_path):
    out = tmp_path / "solver.py"
    deploy(RELEASED / "adaptflow", out)
    deploy(RELEASED / "agentxray", out)
    for text in (out.read_text().replace("teacher", "tutor"), "print('mine')\n"):
        out.write_text(text)
        with pytest.raises(InputError, match="--force replaces it"):
            deploy(RELEASED / "agentxray", out)
        assert out.read_text() == text
    deploy(RELEASED / "agentxray", out, force=True)
    assert load(out).STEPS[0]["role"] == "teacher"


@pytest.mark.parametrize(
    ("folder", "name", "message"),
    [
        ("nowhere", "a.py", "no winner.json"),
        ("raas", "a.txt", r"ends in \.py"),
        ("raas", "openai.py", "hide"),
    ],
)
def test_bad_arguments_are_named_and_nothing_is_written(tmp_path, folder, name, message):
    with pytest.raises(InputError, match=message):
        deploy(RELEASED / folder, tmp_path / name)
    assert list(tmp_path.iterdir()) == []
