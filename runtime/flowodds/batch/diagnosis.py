"""What is installed, and whether each device and optional part works."""

from __future__ import annotations

import platform
from dataclasses import asdict
from importlib.metadata import distributions, entry_points
from typing import Any

from flowodds.batch.selfcheck import TOLERANCE, SelfCheck
from flowodds.errors import FlowoddsError
from flowodds.inference import cuda
from flowodds.scorer import Scorer

_PACKAGES = (
    *("flowodds", "flowodds-gpu", "onnxruntime", "onnxruntime-gpu", "onnxruntime-ep-webgpu"),
    *("numpy", "tokenizers"),
)
# Per device: the package that offers it, and what to do without it.
_OFFERED_BY = {
    "cuda": ("onnxruntime-gpu", "for an NVIDIA GPU, install the GPU edition"),
    "webgpu": ("onnxruntime-ep-webgpu", "for another GPU, install the 'webgpu' extra"),
}
# Other packages add checks here: functions that return (ok, detail, remedy or None).
_ENTRY_POINT_GROUP = "flowodds.doctor"


def diagnose() -> dict[str, Any]:
    """Each device's "status" is "ok", "mismatch", "failed", "unavailable" or "not installed".

    The whole is "ok" unless a device gave wrong odds or failed, or two installs overwrite each other.
    """
    versions = {name: found.version for name in _PACKAGES for found in list(distributions(name=name))[:1]}
    check = SelfCheck()
    devices = {"cpu": _try_device(check, "cpu")}
    for name, (package, hint) in _OFFERED_BY.items():
        offered = package in versions
        devices[name] = _try_device(check, name) if offered else {"status": "not installed", "detail": hint}
    problems = list(filter(None, [cuda.clash()]))
    is_wrong = any(device["status"] in ("mismatch", "failed") for device in devices.values())
    return {
        "ok": not (is_wrong or problems),
        "versions": {"python": platform.python_version(), **versions},
        "platform": platform.platform(),
        "tolerance": TOLERANCE,
        "devices": devices,
        "checks": {entry.name: _try_check(entry) for entry in entry_points(group=_ENTRY_POINT_GROUP)},
        "problems": problems,
    }


def _try_device(check: SelfCheck, name: str) -> dict[str, Any]:
    try:
        scorer = Scorer.load(device=name)
    except FlowoddsError as error:
        return {"status": "failed" if name == "cpu" else "unavailable", "detail": str(error)}
    try:
        figures = asdict(check.run(scorer))
    except Exception as error:  # onnxruntime's exceptions share no base class
        return {"status": "failed", "detail": " ".join(str(error).split())}
    return {"status": "ok" if figures.pop("ok") else "mismatch", **figures}


def _try_check(entry: Any) -> dict[str, Any]:
    try:
        ok, detail, remedy = entry.load()()
    except ImportError as error:
        return {"status": "not installed", "detail": str(error), "remedy": None}
    return {"status": "ok" if ok else "unavailable", "detail": detail, "remedy": remedy}
