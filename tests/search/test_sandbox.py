import dataclasses
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from flowodds_search import Sandbox
from flowodds_search.errors import Outage, SandboxUnavailable, WorkflowFailure
from flowodds_search.sandbox import bubblewrap
from flowodds_search.sandbox.spares import started_ahead
from flowodds_search.sandbox.state import sandbox_state

needs_bubblewrap = pytest.mark.skipif(not Sandbox().isolated, reason="bubblewrap is not usable here")


@pytest.fixture
def no_bubblewrap(monkeypatch):
    monkeypatch.setattr(bubblewrap, "find", lambda size: "bubblewrap is not installed")


@pytest.fixture(
    params=[*(pytest.param(kind, marks=needs_bubblewrap) for kind in ("isolated", "spare")), "unisolated"]
)
def box(request):
    if request.param == "unisolated":
        request.getfixturevalue("no_bubblewrap")
    plain = Sandbox(allow_unisolated=True, memory_mb=256, scratch_mb=4)
    with started_ahead(plain, 2 if request.param == "spare" else 1) as sandbox:
        yield sandbox


def forward(body):
    return "def forward(self, taskInfo):\n" + "".join(f"    {line}\n" for line in body.splitlines())


ASK = "LLMAgentBase(['answer'], 'Agent')([taskInfo], 'Solve it.')[0]"


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("data = bytearray(2**30)", "MemoryError"),
        ("while True: print('x' * 9999)", "wrote more than"),
        ("return 'x' * 10**7", "wrote more than"),
        ("import os\nif os.fork() == 0: os._exit(0)", "PermissionError|BlockingIOError"),
        ("import subprocess, sys\nsubprocess.run([sys.executable, '-V'])", "PermissionError|BlockingIOError"),
        ("open('big', 'wb').write(bytes(2**23))", "OSError"),
        ("import os\nos._exit(0)", "without a result"),
        ("raise SystemExit(0)", "SystemExit"),
        ("return 1 / 0", r"ZeroDivisionError.*\(line 2\)"),
        ("pass", "returned None"),
        (f"while True: {ASK}", "more than 50 LLM calls"),
    ],
)
def test_misbehaving_code_fails_alone(box, body, error):
    with pytest.raises(WorkflowFailure, match=error):
        box.run_workflow(forward(body), "task", lambda request: {"answer": "1"})


@pytest.mark.parametrize("code", ["while True: pass", "import time; time.sleep(60)"])
def test_endless_code_is_stopped(box, code):
    assert dataclasses.replace(box, seconds=0.2).run_program(code).error == "ran for more than 0.2 s"


def test_waiting_for_the_llm_is_not_the_workflows_time(sandbox):
    def slowly(request):
        time.sleep(1.2)
        return {"answer": request["inputs"][0][2]}

    assert (
        dataclasses.replace(sandbox, seconds=1).run_workflow(forward(f"return {ASK}"), "é" * 10**5, slowly)
        == "é" * 10**5
    )


def test_the_environment_holds_no_keys(box, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up-key")
    seen = box.run_program("import os", expression="dict(os.environ)").value
    assert "HOME" in seen
    assert "sk-made-up-key" not in seen


def test_each_run_gets_an_empty_scratch_folder_and_may_use_threads(box):
    code = "import os, threading\nseen = os.path.exists('note')\nopen('note', 'w')\n"
    code += "threading.Thread(target=int).start()"
    assert [box.run_program(code, expression="seen").value for _ in range(2)] == ["False", "False"]


def test_a_workflow_cannot_turn_an_outage_into_an_answer(sandbox):
    def fail(request):
        raise Outage("down")

    with pytest.raises(Outage):
        sandbox.run_workflow(forward(f"try: {ASK}\nexcept BaseException: return 'guess'"), "task", fail)


def test_a_sandbox_that_cannot_start_is_an_outage(no_bubblewrap, sandbox, monkeypatch, tmp_path):
    monkeypatch.setattr(bubblewrap, "interpreter", lambda: str(tmp_path / "missing"))
    with pytest.raises(Outage, match="did not start"):
        sandbox.run_program("pass")


@needs_bubblewrap
def test_spares_start_ahead_serve_one_run_each_and_are_all_ended(monkeypatch):
    children, spawn = [], Sandbox._spawn
    monkeypatch.setattr(Sandbox, "_spawn", lambda *given: children.append(child := spawn(*given)) or child)
    code = "import os; found = os.path.exists('mark'); open('mark', 'w').close()"
    with started_ahead(Sandbox(), 3) as sandbox:
        for _ in range(4):
            # The spares outlive the thread whose run called for them.
            with ThreadPoolExecutor(1) as thread:
                assert thread.submit(sandbox.run_program, code, expression="found").result().value == "False"
        for spare in sandbox.spares._waiting:
            spare.result()
        assert sum(child._process.poll() is None for child in children) == 3
    assert len(children) == 7
    assert all(child._process.returncode is not None for child in children)


@needs_bubblewrap
def test_a_spare_is_not_used_under_other_limits():
    with started_ahead(Sandbox(), 2) as sandbox:
        stricter = dataclasses.replace(sandbox, output_mb=1)
        assert "wrote more than" in stricter.run_program("print('x' * 2**21)").error


@needs_bubblewrap
def test_a_spare_that_cannot_start_is_an_outage(monkeypatch, tmp_path):
    with started_ahead(Sandbox(), 2) as sandbox:
        monkeypatch.setattr(bubblewrap, "interpreter", lambda: str(tmp_path / "missing"))
        with pytest.raises(Outage, match="did not start"):
            sandbox.run_program("pass")


def test_without_bubblewrap_code_runs_only_on_request(no_bubblewrap):
    with pytest.raises(SandboxUnavailable, match="--allow-unisolated"):
        Sandbox().run_program("pass")


def test_only_bubblewrap_hides_files_and_the_network(box, server, tmp_path):
    (tmp_path / "private.txt").write_text("private")
    read = box.run_program(f"open({str(tmp_path / 'private.txt')!r})")
    connect = box.run_program(
        f"import socket\nsocket.create_connection(('127.0.0.1', {server.server_port}), 2)"
    )
    assert (read.error is not None, connect.error is not None) == (box.isolated, box.isolated)


@pytest.mark.skipif(sys.platform != "linux", reason="namespaces are Linux's")
def test_generated_code_cannot_make_a_user_namespace(box):
    assert box.run_program("import ctypes", expression="ctypes.CDLL(None).unshare(0x10000000)").value == "-1"


@pytest.fixture
def own_bwrap(monkeypatch, tmp_path):
    """Puts a script in the place of bubblewrap, and empty folders in that of the kernel's settings."""

    def install(script):
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bwrap").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))

    monkeypatch.setattr(bubblewrap, "find", bubblewrap.find.__wrapped__)
    monkeypatch.setattr(bubblewrap, "_KERNEL_SETTINGS", tmp_path)
    monkeypatch.setattr(bubblewrap, "_CONTAINER_MARKS", ())
    for folder in ("kernel", "user"):
        (tmp_path / folder).mkdir()
    return install


def test_nested_namespaces_are_disabled_where_bubblewrap_can(own_bwrap):
    own_bwrap("exit 0")
    assert "--disable-userns" in bubblewrap.find(1)


@needs_bubblewrap
def test_an_old_bubblewrap_still_isolates(own_bwrap):
    own_bwrap(f'case "$*" in *--disable-userns*|*--size*) exit 1;; esac\nexec {shutil.which("bwrap")} "$@"')
    assert sandbox_state().ok
    assert Sandbox().run_program("import os", expression="os.path.exists('/home')").value == "False"


@pytest.mark.skipif(sys.platform != "linux", reason="the remedies are Linux's")
@pytest.mark.parametrize(
    ("setting", "value", "remedy"),
    [
        ("kernel/apparmor_restrict_unprivileged_userns", 1, "apparmor_parser"),
        ("kernel/unprivileged_userns_clone", 0, "unprivileged_userns_clone=1"),
        ("user/max_user_namespaces", 0, "max_user_namespaces=15000"),
        ("kernel/apparmor_restrict_unprivileged_userns", 0, "seccomp=unconfined"),
    ],
)
def test_a_blocked_sandbox_names_its_remedy(own_bwrap, tmp_path, setting, value, remedy):
    own_bwrap("echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    (tmp_path / setting).write_text(f"{value}\n")
    with pytest.raises(SandboxUnavailable, match=f"uid map.*{remedy}.*--allow-unisolated"):
        Sandbox().require()
    state = sandbox_state()
    assert (state.ok, "uid map" in state.detail, remedy in state.remedy) == (False, True, True)
