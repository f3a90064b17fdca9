"""Device choice and traffic, with the answers about CUDA faked. None of this runs on a GPU."""

import pickle
import sys
import warnings
from collections import Counter
from types import FunctionType

import pytest

from flowodds import Scorer, Workflow, load
from flowodds.errors import DeviceError, InputError
from flowodds.inference import cuda, device
from readers.builders import EXAMPLES


@pytest.fixture
def runtime(monkeypatch):
    onnxruntime = device.import_onnxruntime()
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [device._CPU])
    monkeypatch.setattr(cuda, "_installed", lambda name: name == "onnxruntime")
    return onnxruntime


def complain():
    print("Failed to load libcublas.so.13")
    assert sys.stdout is sys.stdout_of_the_host


@pytest.fixture
def gpu_edition(runtime, monkeypatch):
    """It offers CUDA 13, complains as the real one does, and then runs on the CPU."""
    real = runtime.InferenceSession
    monkeypatch.setattr(runtime, "get_available_providers", lambda: [cuda.PROVIDER, device._CPU])
    monkeypatch.setattr(runtime, "cuda_version", "13.0", raising=False)
    monkeypatch.setattr(runtime, "sys", sys, raising=False)
    monkeypatch.setattr(runtime, "preload_dlls", FunctionType(complain.__code__, vars(runtime)))
    monkeypatch.setattr(
        runtime, "InferenceSession", lambda file, options, *_, **__: real(file, options, [device._CPU])
    )


def test_the_cpu_wheel(runtime):
    with warnings.catch_warnings(action="error"):
        assert Scorer.load().device == "cpu"
    with pytest.raises(DeviceError, match=r"no CUDA support.*pip install \./gpu"):
        Scorer.load(device="cuda")


@pytest.mark.parametrize(
    ("driver", "cause"),
    [
        (None, "no NVIDIA driver.*install version 580"),
        (cuda.Driver(gpus=0, cuda=13), "reports no GPU: check nvidia-smi"),
        (cuda.Driver(gpus=1, cuda=12), "runs CUDA 12, and onnxruntime needs 13: install version 580"),
        (cuda.Driver(gpus=1, cuda=13), r"did not load \(Failed to load libcublas.*pip install"),
    ],
)
def test_the_gpu_edition_says_why_it_is_on_the_cpu(gpu_edition, monkeypatch, capfd, driver, cause):
    monkeypatch.setattr(cuda, "find_driver", lambda: driver)
    monkeypatch.setattr(sys, "stdout_of_the_host", sys.stdout, raising=False)
    with pytest.warns(RuntimeWarning, match=f"using the CPU, because .*{cause}") as warned:
        assert Scorer.load().device == "cpu"
    assert len(warned) == 1
    with pytest.raises(DeviceError, match=cause):
        Scorer.load(device="cuda")
    with warnings.catch_warnings(action="error"):
        Scorer.load(device="cpu")
    assert capfd.readouterr().out == ""


@pytest.fixture
def card(gpu_edition, runtime, monkeypatch):
    """The class of its sessions, which claim to be on CUDA."""
    monkeypatch.setattr(cuda, "find_driver", lambda: cuda.Driver(gpus=1, cuda=13))
    monkeypatch.setattr(cuda, "preload_libraries", lambda _: [])
    session = runtime.capi.onnxruntime_inference_collection.InferenceSession
    monkeypatch.setattr(session, "get_providers", lambda _: [cuda.PROVIDER, device._CPU])
    return session


def failing(cause):
    def fail(*_):
        raise RuntimeError(
            f"[ONNXRuntimeError] : 1 : FAIL : {'/onnxruntime_src/cuda_call.cc ' * 20}\n{cause}"
        )

    return fail


def test_a_card_that_loads_a_graph_and_cannot_run_it(card, monkeypatch):
    assert Scorer.load().device == "cuda"
    monkeypatch.setattr(card, "run", failing("no kernel image is available"))
    with pytest.warns(RuntimeWarning, match="using the CPU.*no kernel image") as warned:
        assert Scorer.load().score([chain(2, 0)], ["What is 2 + 2?"]).all()
    assert [warning.filename for warning in warned] == [__file__]
    with pytest.raises(DeviceError, match="no kernel image"):
        Scorer.load(device="cuda")


def test_a_card_that_fails_while_scoring(card, monkeypatch):
    scorer = Scorer.load()
    monkeypatch.setattr(card, "run_with_iobinding", failing("Failed to allocate memory"))
    with pytest.raises(DeviceError, match=r"failed while scoring .*Failed to allocate memory.*device 'cpu'"):
        scorer.score([chain(2, 0)], ["What is 2 + 2?"])


def test_two_wheels_that_overwrite_each_other(runtime, monkeypatch):
    monkeypatch.setattr(cuda, "_installed", lambda name: True)
    with pytest.warns(RuntimeWarning, match="overwrite each other"):
        Scorer.load()
    with pytest.raises(DeviceError, match="overwrite each other"):
        Scorer.load(device="cuda")


def test_bad_arguments():
    with pytest.raises(InputError, match="device must be"):
        Scorer.load(device="gpu")
    with pytest.raises(InputError, match="threads"):
        Scorer.load(threads=0)


def chain(length, number):
    nodes = [{"id": str(at), "prompt": f"Check step {at} of {number}."} for at in range(length)]
    return Workflow.from_dict({"nodes": nodes, "edges": [[str(at), str(at + 1)] for at in range(length - 1)]})


def test_runs_sized_for_a_gpu_are_few_and_give_the_same_scores(monkeypatch):
    workflows = [chain(40, 0), *(chain(2 + number % 3, number) for number in range(200))]
    tasks = [f"What is {number} times 7?" for number in range(300)]
    expected = Scorer.load(device="cpu").predict(workflows, tasks)

    runs, run = [], device.Graph.run
    monkeypatch.setitem(device.SIZES, "cpu", device.SIZES["cuda"])
    monkeypatch.setattr(device.Graph, "run", lambda graph, inputs: runs.append(inputs) or run(graph, inputs))
    monkeypatch.setattr(device.Device, "place", lambda *_: pytest.fail("a state went to the host and back"))
    found = Scorer.load(device="cpu").predict(workflows, tasks)
    assert found.odds == pytest.approx(expected.odds, abs=1e-5)
    assert found.uncertainty == pytest.approx(expected.uncertainty, abs=1e-5)
    assert Counter(next(iter(inputs)) for inputs in runs) == {"features": 1, "node_mask": 2, "workflows": 2}
    # The long chain does not pad the short ones, and the head takes only what is already on the device.
    assert [inputs["node_mask"].shape for inputs in runs if "node_mask" in inputs] == [(1, 40), (200, 4)]
    heads = [inputs for inputs in runs if "workflows" in inputs]
    assert {type(value).__name__ for inputs in heads for value in inputs.values()} == {"OrtValue"}


def test_prepared_workflows_are_not_traced_again(monkeypatch):
    workflows = load(EXAMPLES / "aflow_run")
    expected = Scorer.load().embed(workflows)
    prepared = pickle.loads(pickle.dumps(Scorer.load()._engine.prepare(workflows, None, "cuda")))
    monkeypatch.setattr(Workflow, "trace_once", lambda _: pytest.fail("traced twice"))
    [batch, *others] = Scorer.load()._engine.workflows(workflows, None, prepared)
    assert sorted(place for found in (batch, *others) for place in found.places) == [0, 1, 2, 3, 4]
    state = batch.workflows[0].state[: expected.shape[1]]
    assert state / (state @ state) ** 0.5 == pytest.approx(expected[batch.places[0]], abs=1e-5)
