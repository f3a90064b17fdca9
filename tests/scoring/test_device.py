"""Device choice, with onnxruntime's answers about CUDA faked. None of this runs on a GPU."""

import pytest

from flowodds import Scorer
from flowodds.errors import DeviceError, InputError
from flowodds.inference import device


@pytest.fixture
def runtime(monkeypatch):
    onnxruntime = device._import_onnxruntime()
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None, raising=False)
    monkeypatch.setattr(device, "_installed", lambda name: name == "onnxruntime")
    return onnxruntime


def test_the_cpu_wheel(runtime):
    assert Scorer.load().device == "cpu"
    with pytest.raises(DeviceError, match=r"no CUDA support.*pip install \./gpu"):
        Scorer.load(device="cuda")


@pytest.mark.parametrize(("has_gpu", "cause"), [(False, "reports no GPU"), (True, "CUDA did not load")])
def test_cuda_that_is_offered_but_does_not_load(runtime, monkeypatch, has_gpu, cause):
    real = runtime.InferenceSession
    monkeypatch.setattr(runtime, "get_available_providers", lambda: [device._CUDA, device._CPU])
    monkeypatch.setattr(
        runtime, "InferenceSession", lambda file, options, *_, **__: real(file, options, [device._CPU])
    )
    monkeypatch.setattr(device, "_has_gpu", lambda: has_gpu)
    assert Scorer.load().device == "cpu"
    with pytest.raises(DeviceError, match=cause):
        Scorer.load(device="cuda")


def test_two_wheels_that_overwrite_each_other(runtime, monkeypatch):
    monkeypatch.setattr(device, "_installed", lambda name: True)
    with pytest.warns(RuntimeWarning, match="overwrite each other"):
        Scorer.load()
    with pytest.raises(DeviceError, match="overwrite each other"):
        Scorer.load(device="cuda")


def test_bad_arguments():
    with pytest.raises(InputError, match="device must be"):
        Scorer.load(device="gpu")
    with pytest.raises(InputError, match="threads"):
        Scorer.load(threads=0)
