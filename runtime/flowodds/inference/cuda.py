"""What stands between onnxruntime and an NVIDIA GPU, said with its remedy."""

from __future__ import annotations

import ctypes
import importlib.metadata
import sys
import threading
from typing import Any, NamedTuple

PROVIDER = "CUDAExecutionProvider"
REINSTALL = (
    "pip uninstall -y flowodds flowodds-gpu onnxruntime onnxruntime-gpu, "
    "then pip install ./gpu in a clone of flowodds"
)
# The first driver series that runs each major version of CUDA.
_DRIVER_SERIES = {12: 525, 13: 580}
_PRELOADING = threading.Lock()


class Driver(NamedTuple):
    """`cuda` is the newest major version of CUDA that it runs."""

    gpus: int
    cuda: int


def clash() -> str | None:
    if _installed("onnxruntime-gpu") and _installed("onnxruntime"):
        return f"onnxruntime and onnxruntime-gpu are both installed and overwrite each other: {REINSTALL}"
    return None


def driver_problem(runtime: Any) -> str | None:
    """Ask the driver first: without a card, onnxruntime loads gigabytes of libraries and prints errors."""
    major = (getattr(runtime, "cuda_version", None) or "").partition(".")[0]
    needed = int(major) if major.isdigit() else 0
    wanted = f"version {_DRIVER_SERIES[needed]} or newer" if needed in _DRIVER_SERIES else "a current one"
    driver = find_driver()
    if driver is None:
        return f"there is no NVIDIA driver, and so no GPU: install {wanted}, or give the container --gpus all"
    if not driver.gpus:
        return "the NVIDIA driver reports no GPU: check nvidia-smi and CUDA_VISIBLE_DEVICES"
    if driver.cuda < needed:
        return f"the NVIDIA driver runs CUDA {driver.cuda}, and onnxruntime needs {needed}: install {wanted}"
    return None


def find_driver() -> Driver | None:
    try:
        library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    gpus, version = ctypes.c_int(0), ctypes.c_int(0)
    library.cuDriverGetVersion(ctypes.byref(version))
    if library.cuInit(0) == 0:
        library.cuDeviceGetCount(ctypes.byref(gpus))
    return Driver(gpus.value, version.value // 1000)


def preload_libraries(runtime: Any) -> list[str]:
    """Load the CUDA libraries that pip installed, and return onnxruntime's complaints about them.

    It prints those to standard output, where they would corrupt a ranking. Shadowing `print` in its module
    catches them without redirecting the output of the host's other threads.
    """
    said: list[str] = []
    with _PRELOADING:
        runtime.print = lambda *words, **options: said.append(" ".join(map(str, words)))
        try:
            runtime.preload_dlls()
        finally:
            del runtime.print
    return said


def _installed(distribution: str) -> bool:
    return any(True for _ in importlib.metadata.distributions(name=distribution))
