"""Choosing a device, and running one graph on it."""

from __future__ import annotations

import ctypes
import importlib.metadata
import os
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from flowodds.errors import DeviceError, InputError, ModelError

DEVICES = ("auto", "cpu", "cuda")
_CUDA = "CUDAExecutionProvider"
_CPU = "CPUExecutionProvider"
_QUIET = 4
_TELEMETRY = "ORT_DISABLE_TELEMETRY"
_REINSTALL = (
    "pip uninstall -y flowodds flowodds-gpu onnxruntime onnxruntime-gpu, "
    "then pip install ./gpu in a clone of flowodds"
)


class Device:
    """Where graphs run. "auto" settles on "cuda" or "cpu" when the first graph loads."""

    def __init__(self, name: str, threads: int | None) -> None:
        if name not in DEVICES:
            raise InputError(f"device must be one of {', '.join(DEVICES)}, not {name!r}")
        if threads is not None and (not isinstance(threads, int) or threads < 1):
            raise InputError(f"threads must be a positive integer, not {threads!r}")
        self.name, self._threads, self._runtime = name, threads, _import_onnxruntime()
        if name != "cpu":
            self._look_for_cuda()

    def _look_for_cuda(self) -> None:
        if _installed("onnxruntime-gpu") and _installed("onnxruntime"):
            problem = (
                f"onnxruntime and onnxruntime-gpu are both installed and overwrite each other: {_REINSTALL}"
            )
            if self.name == "cuda":
                raise DeviceError(problem)
            warnings.warn(problem, RuntimeWarning, stacklevel=4)
        if _CUDA not in self._runtime.get_available_providers():
            self._give_up_cuda(f"this onnxruntime has no CUDA support: {_REINSTALL}")
        elif not _has_gpu():
            self._give_up_cuda("the NVIDIA driver reports no GPU: check nvidia-smi and CUDA_VISIBLE_DEVICES")
        elif hasattr(self._runtime, "preload_dlls"):
            self._runtime.preload_dlls()

    def _give_up_cuda(self, reason: str) -> None:
        if self.name == "cuda":
            raise DeviceError(f"device 'cuda' cannot be used, because {reason}")
        self.name = "cpu"

    def load(self, file: Path) -> Graph:
        if self.name != "cpu":
            try:
                # TF32 would move scores by more than the promised tolerance.
                session = self._session(file, [(_CUDA, {"use_tf32": "0"}), _CPU])
                reason = None if _CUDA in session.get_providers() else "its libraries were not found"
            except Exception as error:  # onnxruntime's exceptions share no base class
                reason = " ".join(str(error).split())[:200]
            if reason is None:
                self.name = "cuda"
                return Graph(session, self)
            self._give_up_cuda(f"CUDA did not load ({reason}): update the NVIDIA driver, or {_REINSTALL}")
        try:
            return Graph(self._session(file, [_CPU]), self)
        except Exception as error:
            raise ModelError(f"{file}: onnxruntime cannot load it: {' '.join(str(error).split())}") from None

    def place(self, array: np.ndarray) -> Any:
        """Copy an array to the device, for use in several runs."""
        return self._runtime.OrtValue.ortvalue_from_numpy(np.ascontiguousarray(array), self.name, 0)

    def _session(self, file: Path, providers: list[Any]) -> Any:
        options = self._runtime.SessionOptions()
        options.log_severity_level = _QUIET
        # An explicit count also stops onnxruntime from pinning its threads to cores.
        options.intra_op_num_threads = self._threads or 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_mem_pattern = False  # it plans, and keeps, a layout for every new batch shape
        return self._runtime.InferenceSession(str(file), options, providers, enable_fallback=0)


class Graph:
    """A loaded ONNX graph. Inputs may be arrays or values on the device; outputs stay on the device."""

    def __init__(self, session: Any, device: Device) -> None:
        session.disable_fallback()
        self._session, self._device = session, device.name
        self._inputs = [argument.name for argument in session.get_inputs()]
        self._outputs = [argument.name for argument in session.get_outputs()]

    def run(self, inputs: Mapping[str, Any]) -> list[Any]:
        binding = self._session.io_binding()
        for name in self._inputs:
            if isinstance(inputs[name], np.ndarray):
                binding.bind_cpu_input(name, inputs[name])
            else:
                binding.bind_ortvalue_input(name, inputs[name])
        for name in self._outputs:
            binding.bind_output(name, self._device)
        self._session.run_with_iobinding(binding)
        return list(binding.get_outputs())


def _import_onnxruntime() -> Any:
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


def _installed(distribution: str) -> bool:
    try:
        importlib.metadata.distribution(distribution)
    except importlib.metadata.PackageNotFoundError:
        return False
    return True


def _has_gpu() -> bool:
    """Ask the driver first: without a card, onnxruntime loads gigabytes of libraries and prints errors."""

    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int(0)
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0
