import json
from importlib.metadata import EntryPoint
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

from flowodds import Scorer
from flowodds.batch import diagnosis, selfcheck
from flowodds.cli.doctor import doctor
from flowodds.errors import DeviceError


@pytest.fixture(autouse=True)
def plain_install(monkeypatch):
    monkeypatch.setattr(selfcheck, "_TIMED_WORKFLOWS", 20)
    install(monkeypatch, "onnxruntime")


def install(monkeypatch, *packages):
    monkeypatch.setattr(
        diagnosis, "distributions", lambda name: [SimpleNamespace(version="1.0")] * (name in packages)
    )


def examine(*arguments):
    return CliRunner().invoke(doctor, arguments, catch_exceptions=False)


def test_the_stored_odds_are_those_of_the_shipped_model():
    result = examine("--format", "json")
    devices = json.loads(result.stdout)["devices"]
    assert devices["cpu"]["error"] < 1e-5, "if scores were meant to move, run scripts/build_selfcheck.py"
    assert (result.exit_code, devices["cpu"]["provider"]) == (0, "CPUExecutionProvider")
    assert devices["cuda"]["status"] == "not installed"


def test_wrong_odds_on_the_cpu_fail(monkeypatch, tmp_path):
    stored = json.loads(selfcheck.STORED.read_bytes())
    stored["odds"][1][2] += 0.001
    monkeypatch.setattr(selfcheck, "STORED", tmp_path / "stored.json")
    selfcheck.STORED.write_text(json.dumps(stored))
    result = examine()
    assert result.exit_code == 1
    assert "mismatch" in result.stdout and "differ by 1e-03" in result.stdout


@pytest.mark.parametrize(
    ("fault", "status"),
    [(0, "ok"), (0.01, "mismatch"), (np.nan, "mismatch"), ("a crash", "failed"), (DeviceError, "failed")],
)
def test_a_gpu_that_goes_wrong_only_on_full_batches(monkeypatch, fault, status):
    def load(device):
        scorer = Scorer.load(device="cpu")
        score = scorer.engine.score

        def faulty(batch, tasks):
            if fault is DeviceError:
                raise DeviceError("out of memory")
            odds, logits = score(batch, tasks)
            return (odds + fault if len(tasks.texts) == 100 else odds), logits

        if device == "cuda":
            scorer.engine.score = faulty
        return scorer

    install(monkeypatch, "onnxruntime-gpu")
    monkeypatch.setattr(diagnosis, "Scorer", SimpleNamespace(load=load))
    result = examine("--format", "json")
    assert json.loads(result.stdout, parse_constant=pytest.fail)["devices"]["cuda"]["status"] == status
    assert result.exit_code == (status != "ok")


def closed_sandbox():
    return False, "no bubblewrap", "install it"


def test_what_is_absent_is_explained_and_is_no_failure(monkeypatch):
    entries = [
        SimpleNamespace(name="sandbox", load=lambda: closed_sandbox),
        EntryPoint("other", "not_installed:state", "flowodds.doctor"),
    ]
    install(monkeypatch, "onnxruntime-gpu")
    monkeypatch.setattr(diagnosis, "entry_points", lambda group: entries)
    monkeypatch.setattr(diagnosis.cuda, "find_driver", lambda: None)
    result = examine()
    text = " ".join(result.stdout.split())
    assert result.exit_code == 0
    assert "cuda unavailable device 'cuda' cannot be used, because" in text
    assert "sandbox unavailable no bubblewrap install it other not installed" in text
