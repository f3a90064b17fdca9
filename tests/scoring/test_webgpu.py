"""The real plug-in, on a GPU or on a software driver.

For the latter, install Mesa's lavapipe and set ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER=1.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from flowodds import Scorer, load, load_tasks
from flowodds.batch import score_all
from flowodds.errors import DeviceError, MissingExtraError
from readers.builders import EXAMPLES

WORKFLOWS = [*load(EXAMPLES / "aflow_run"), *load(EXAMPLES / "graphs.jsonl")]
TASKS = load_tasks(EXAMPLES / "tasks.jsonl")


@pytest.fixture
def scorer():
    try:
        return Scorer.load(device="webgpu")
    except (DeviceError, MissingExtraError) as error:
        pytest.skip(str(error))


def test_threads_share_it_and_get_the_odds_of_the_cpu(scorer):
    expected = Scorer.load(device="cpu").score(WORKFLOWS, TASKS)
    pairs = [(row, column) for row in range(len(WORKFLOWS)) for column in range(4)]
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda at: scorer.score([WORKFLOWS[at[0]]], [TASKS[at[1]]]).item(), pairs)
    assert list(found) == pytest.approx([expected[at] for at in pairs], abs=1e-5)
    assert (scorer.device, scorer.engine.provider) == ("webgpu", "WebGpuExecutionProvider")


def test_workers_feed_it(scorer):
    with (
        score_all(WORKFLOWS, TASKS, scorer=scorer, workers=2) as found,
        score_all(WORKFLOWS, TASKS) as expected,
    ):
        assert list(found.scores) == pytest.approx(list(expected.scores), abs=1e-5)


def test_without_the_plug_in_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime_ep_webgpu", None)
    with pytest.raises(MissingExtraError, match="webgpu"):
        Scorer.load(device="webgpu")
