import contextlib
import dataclasses
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from flowodds_search import Sandbox
from flowodds_search.errors import Outage, SandboxUnavailable, WorkflowFailure
from flowodds_search.sandbox import bubblewrap, forks
from flowodds_search.sandbox.forks import forking
from flowodds_search.sandbox.state import sandbox_state

needs_bubblewrap = pytest.mark.skipif(not Sandbox().isolated, reason="bubblewrap is not usable here")


@pytest.fixture
def no_bubblewrap(monkeypatch):
    monkeypatch.setattr(bubblewrap, "find", lambda size: "bubblewrap is not installed")


@pytest.fixture(
    params=[*(pytest.param(kind, marks=needs_bubblewrap) for kind in ("isolated", "forked")), "unisolated"]
)
def box(request):
    if request.param == "unisolated":
        request.getfixturevalue("no_bubblewrap")
    plain = Sandbox(allow_unisolated=True, memory_mb=256, scratch_mb=4)
    with forking(plain) if request.param == "forked" else contextlib.nullcontext(plain) as sandbox:
        yield sandbox


@pytest.fixture
def forked():
    with forking(Sandbox()) as sandbox:
        sandbox.run_program("pass")
        if not sandbox.forker.works:
            pytest.skip("bubblewrap may not keep capabilities here")
        yield sandbox
        assert sandbox.forker.works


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


LEAVE_MARKS = """import ctypes, os, socket
libc, listener, terminal = ctypes.CDLL(None), socket.create_server(("127.0.0.1", 4000)), os.openpty()
seen = [os.listdir("/tmp"), sorted(os.listdir("/dev/pts")), libc.shmget(7, 0, 0), hasattr(json, "mark")]
seen += [os.getpid(), os.getsid(0), socket.create_connection(("127.0.0.1", 4000)).getpeername()[1]]
open("mark", "w").close()
json.mark = libc.shmget(7, 64, 0o1666)
"""


@needs_bubblewrap
def test_a_fork_sees_nothing_of_a_run_beside_it_or_before_it(forked):
    def look(meanwhile):
        return forked.run_workflow(LEAVE_MARKS + forward(f"{ASK}\nreturn seen"), "task", meanwhile)

    seen = [look(lambda request: {"answer": ""})]
    seen.append(look(lambda request: seen.append(look(lambda request: {"answer": ""})) or {"answer": ""}))
    assert len(seen) == 3
    assert set(seen) == {seen[0]}
    assert "mark" not in seen[0]
    assert seen[0].endswith("['0', 'ptmx'], -1, False, 1, 1, 4000]")


@needs_bubblewrap
def test_generated_code_has_no_capability_keyring_or_spare_descriptor(box):
    if not box.isolated:
        pytest.skip("only bubblewrap drops capabilities")
    code = """import ctypes, os, struct
libc, held = ctypes.CDLL(None), ctypes.create_string_buffer(24)
libc.capget(struct.pack("Ii", 0x20080522, 0), held)
keyring = libc.syscall({"x86_64": 250, "aarch64": 219}[os.uname().machine], 0, -4, 1)
files = [fd for fd in range(16_384) if libc.fcntl(fd, 1) >= 0]
seen = any(held.raw), [n for n in range(41) if libc.prctl(23, n) > 0], keyring, len(files)
"""
    seen = []

    def look(request):
        seen.append(box.run_program(code, expression="seen").value)
        return {"answer": ""}

    box.run_workflow(forward(f"return {ASK}"), "task", look)
    assert seen == ["(False, [], -1, 5)"]


@needs_bubblewrap
def test_one_interpreter_serves_every_thread_and_is_ended(forked, monkeypatch):
    monkeypatch.setattr(Sandbox, "_spawn", lambda *given: pytest.fail("a new interpreter was started"))
    with forking(Sandbox()) as sandbox:
        for _ in range(2):
            with ThreadPoolExecutor(4) as threads:
                values = threads.map(lambda n: sandbox.run_program("", expression=str(n)).value, range(8))
                assert list(values) == list("01234567")
    assert sandbox.forker._process.returncode == 0


@needs_bubblewrap
def test_packages_installed_under_the_scratch_folder_stay_read_only(forked, monkeypatch):
    with tempfile.TemporaryDirectory(dir=bubblewrap.SCRATCH) as folder:
        (packages := Path(folder, "site-packages")).mkdir()
        (packages / "mine.py").write_text("value = 7")
        monkeypatch.syspath_prepend(packages)
        monkeypatch.setattr(bubblewrap, "find", bubblewrap.find.__wrapped__)
        with forking(Sandbox()) as sandbox:
            assert sandbox.run_program("import mine", expression="mine.value").value == "7"
            assert "Read-only" in sandbox.run_program("import mine; open(mine.__file__, 'w')").error
            assert sandbox.forker.works


@needs_bubblewrap
def test_a_fork_is_not_used_under_another_scratch_size(forked):
    code = "for name in 'abc': open(name, 'wb').write(bytes(2**19))"
    assert forked.run_program(code).error is None
    assert "No space" in dataclasses.replace(forked, scratch_mb=1).run_program(code).error


@needs_bubblewrap
def test_where_a_fork_cannot_be_isolated_each_run_gets_its_own_bubblewrap(monkeypatch):
    monkeypatch.setattr(forks, "_CAPABILITIES", ())
    with forking(Sandbox()) as sandbox:
        assert sandbox.run_program("import os", expression="os.path.exists('/home')").value == "False"
        assert not sandbox.forker.works


@needs_bubblewrap
def test_a_fork_that_is_ended_from_outside_is_an_outage(forked):
    def end_it(request):
        sandbox.forker._requests.close()
        sandbox.forker._process.wait()
        return {"answer": "1"}

    with forking(Sandbox()) as sandbox:
        with pytest.raises(Outage, match="ended from outside"):
            sandbox.run_workflow(forward(f"return {ASK}"), "task", end_it)
        assert sandbox.run_program("", expression="1").value == "1"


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
