"""Choosing a device, and running one graph on it."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from flowodds.errors import DeviceError, InputError, ModelError
from flowodds.inference import cuda, webgpu

DEVICES = ("auto", "cpu", "cuda", "webgpu")
_CPU = "CPUExecutionProvider"
_TYPES = {"tensor(float)": np.float32, "tensor(int32)": np.int32, "tensor(int64)": np.int64}
_QUIET = 4
_TELEMETRY = "ORT_DISABLE_TELEMETRY"


class Sizes(NamedTuple):
    """How much goes into one run of a graph.

    A CPU is fastest while a run fits its caches. A GPU pays for each run's launches and copies, so it gets
    few large ones.

    Attributes:
        stream: workflows that are traced and featurised together.
        workflows, nodes: the limits of one run of the workflow graph. Padding counts as nodes.
        least_fill: a graph joins a run only if it has this share of the nodes of the run's largest.
        tasks: tasks in one run of the head.
        tokens: tokens in one run of a transformer.
    """

    stream: int
    workflows: int
    nodes: int
    least_fill: float
    tasks: int
    tokens: int


_CPU_SIZES = Sizes(stream=256, workflows=64, nodes=384, least_fill=0.0, tasks=128, tokens=2048)
_GPU_SIZES = Sizes(stream=512, workflows=512, nodes=16_384, least_fill=0.34, tasks=2048, tokens=32_768)
# WebGPU promises only 128 MB a buffer, and a transformer's attention grows with the tokens.
SIZES = {"cpu": _CPU_SIZES, "cuda": _GPU_SIZES, "webgpu": _GPU_SIZES._replace(tasks=512, tokens=4096)}


class Device:
    """Where graphs run. "auto" settles on "cuda" or "cpu" when the first graph loads.

    In the GPU edition, it warns if it has to settle on the CPU. "webgpu" is used only when it is named.
    """

    def __init__(self, name: str, threads: int | None) -> None:
        if name not in DEVICES:
            raise InputError(f"device must be one of {', '.join(DEVICES)}, not {name!r}")
        if threads is not None and (not isinstance(threads, int) or threads < 1):
            raise InputError(f"threads must be a positive integer, not {threads!r}")
        self.name, self._threads, self._runtime = name, threads, import_onnxruntime()
        self._complaints: list[str] = []
        if name in ("auto", "cuda"):
            self._look_for_cuda()

    @property
    def sizes(self) -> Sizes:
        return SIZES[self.name]

    def _look_for_cuda(self) -> None:
        is_offered = cuda.PROVIDER in self._runtime.get_available_providers()
        if clash := cuda.clash():
            if self.name == "cuda" or not is_offered:
                return self._give_up_cuda(clash)
            warnings.warn(clash, RuntimeWarning, stacklevel=5)
        if not is_offered:
            self._give_up_cuda(f"this onnxruntime has no CUDA support: {cuda.REINSTALL}", quietly=True)
        elif problem := cuda.driver_problem(self._runtime):
            self._give_up_cuda(problem)
        else:
            self._complaints = cuda.preload_libraries(self._runtime)

    def _give_up_cuda(self, reason: str, *, quietly: bool = False) -> None:
        # Once one graph is on the GPU, the others must be too, as they pass values on there.
        if self.name == "cuda":
            raise DeviceError(f"device 'cuda' cannot be used, because {reason}")
        if not quietly:
            message = f"using the CPU, because {reason}. Choose device 'cpu' to silence this"
            warnings.warn(message, RuntimeWarning, stacklevel=6)
        self.name = "cpu"

    def load(self, file: Path) -> Graph:
        if self.name == "webgpu":
            with webgpu.LOCK:
                return _WebGpuGraph(webgpu.open_session(self._runtime, file, self._options()), self)
        if self.name != "cpu":
            try:
                # TF32 would move scores by more than the promised tolerance.
                session = self._session(file, [(cuda.PROVIDER, {"use_tf32": "0"}), _CPU])
                if cuda.PROVIDER in session.get_providers():
                    # A session also loads on a card that is too old or too full to run it.
                    session.run(None, _blank_inputs(session))
                    self.name = "cuda"
                    return Graph(session, self)
                causes = self._complaints[:1] or ["its libraries were not found"]
            except Exception as error:  # onnxruntime's exceptions share no base class
                causes = [*self._complaints[:1], str(error)]
            cause = "; ".join(map(_brief, causes))
            self._give_up_cuda(f"CUDA did not load ({cause}): update the NVIDIA driver, or {cuda.REINSTALL}")
        try:
            return Graph(self._session(file, [_CPU]), self)
        except Exception as error:
            raise ModelError(f"{file}: onnxruntime cannot load it: {' '.join(str(error).split())}") from None

    def place(self, array: np.ndarray) -> Any:
        """Copy an array to the device, for use in several runs."""
        copy = partial(self._runtime.OrtValue.ortvalue_from_numpy, np.ascontiguousarray(array), self.name, 0)
        with _explaining(self.name):
            if self.name == "webgpu":
                with webgpu.LOCK:
                    return webgpu.Guarded(copy())
            return copy()

    def _session(self, file: Path, providers: list[Any]) -> Any:
        return self._runtime.InferenceSession(str(file), self._options(), providers, enable_fallback=0)

    def _options(self) -> Any:
        options = self._runtime.SessionOptions()
        options.log_severity_level = _QUIET
        # An explicit count also stops onnxruntime from pinning its threads to cores.
        options.intra_op_num_threads = self._threads or 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_mem_pattern = False  # it plans, and keeps, a layout for every new batch shape
        return options


class Graph:
    """A loaded ONNX graph. Inputs may be arrays or values on the device; outputs stay on the device."""

    def __init__(self, session: Any, device: Device) -> None:
        session.disable_fallback()
        self._session, self._device = session, device.name
        self.provider: str = session.get_providers()[0]
        self._inputs = [argument.name for argument in session.get_inputs()]
        self._outputs = [argument.name for argument in session.get_outputs()]

    def run(self, inputs: Mapping[str, Any]) -> list[Any]:
        binding = self._session.io_binding()
        with _explaining(self._device):
            for name in self._inputs:
                if isinstance(inputs[name], np.ndarray):
                    binding.bind_cpu_input(name, inputs[name])
                else:
                    binding.bind_ortvalue_input(name, inputs[name])
            for name in self._outputs:
                binding.bind_output(name, self._device)
            self._session.run_with_iobinding(binding)
        return list(binding.get_outputs())


class _WebGpuGraph(Graph):
    def run(self, inputs: Mapping[str, Any]) -> list[Any]:
        with webgpu.LOCK:
            bare = {name: getattr(value, "held", value) for name, value in inputs.items()}
            return [webgpu.Guarded(value) for value in super().run(bare)]

    def __del__(self) -> None:
        with webgpu.LOCK:
            del self._session


def _blank_inputs(session: Any) -> dict[str, np.ndarray]:
    return {
        given.name: np.zeros([n if isinstance(n, int) else 2 for n in given.shape], _TYPES[given.type])
        for given in session.get_inputs()
    }


@contextmanager
def _explaining(device: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if device == "cpu":
            raise
        remedy = "free some of the GPU's memory, update its driver, or choose device 'cpu'"
        raise DeviceError(f"device {device!r} failed while scoring ({_brief(error)}): {remedy}") from error


def _brief(said: object) -> str:
    """onnxruntime puts the cause last, after the paths and signatures of its own source."""
    text = " ".join(str(said).split())
    return text if len(text) <= 400 else f"{text[:100]} ... {text[-300:]}"


def import_onnxruntime() -> Any:
    """It is slow to import, so `check` and `race` do without it."""
    # It reports usage to Microsoft unless this is set while it loads. The host's own choice stands.
    silenced = "onnxruntime" not in sys.modules and _TELEMETRY not in os.environ
    if silenced:
        os.environ[_TELEMETRY] = "1"
    try:
        import onnxruntime

        onnxruntime.get_available_providers()
    except (ImportError, AttributeError) as error:
        raise DeviceError(
            f"onnxruntime does not load ({error}); removing one of its two wheels breaks the other: "
            "uninstall onnxruntime and onnxruntime-gpu, then install flowodds again"
        ) from None
    finally:
        if silenced:
            os.environ.pop(_TELEMETRY, None)
    return onnxruntime
