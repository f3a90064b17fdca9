"""Run by the Python of a flowodds-gpu install: all that can be checked of it without a card."""

import ast
import ctypes
import importlib.util
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"


def training_constant(name: str) -> list[object]:
    """The literals in a constant of the training package, which cannot be imported without torch."""
    for file in Path(importlib.util.find_spec("flowodds_training").origin).parent.rglob("*.py"):
        for node in ast.parse(file.read_text(encoding="utf-8")).body:
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]).lstrip("_") == name:
                return [part.value for part in ast.walk(node.value) if isinstance(part, ast.Constant)]
    raise LookupError(f"the training package does not define {name}")


def load_stand_in_libraries(folder: Path) -> None:
    """onnxruntime lists a provider's kernels only once it links. Empty functions are enough for that."""

    def output(*command: object) -> str:
        return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout

    capi = Path(importlib.util.find_spec("onnxruntime").origin).with_name("capi")
    providers = [capi / f"libonnxruntime_providers_{name}.so" for name in ("cuda", "tensorrt")]
    libraries = set(re.findall(r"(lib(?:cu|nv)\S+) => ", output("ldd", *providers)))
    undefined = output("nm", "--dynamic", "--undefined-only", *providers)
    symbols = set(re.findall(r"U ((?:_*cu|nv|create|get[A-Z]|init[A-Z])\w+)(?:@(\S+))?", undefined))
    for library in libraries:
        source, versions = folder / f"{library}.c", folder / f"{library}.map"
        names = {name for name, version in symbols if version in (library, "")}
        source.write_text("".join(f"long {name}(void) {{ return 0; }}\n" for name in names))
        versions.write_text(f"{library} {{ global: *; }};")
        options = ["-shared", "-fPIC", f"-Wl,-soname,{library},--version-script,{versions}"]
        output("cc", *options, source, "-o", folder / library)
        ctypes.CDLL(str(folder / library))


def check_kernels() -> None:
    with tempfile.TemporaryDirectory() as folder:
        load_stand_in_libraries(Path(folder))
    from onnxruntime.capi._pybind_state import get_all_opkernel_def

    (opset,), allowed = training_constant("OPSET"), set(training_constant("CUDA_OPERATORS"))
    kernels = {
        kernel.op_name
        for kernel in get_all_opkernel_def()
        if kernel.provider == "CUDAExecutionProvider"
        and kernel.domain == ""
        and kernel.version_range[0] <= opset <= kernel.version_range[1]
    }
    assert allowed and allowed <= kernels, f"no CUDA kernel at opset {opset}: {sorted(allowed - kernels)}"
    print(f"All {len(allowed)} exportable operators are among the {len(kernels)} with a CUDA kernel.")


def flowodds(*arguments: object, prelude: str = "") -> subprocess.CompletedProcess[str]:
    program = f"{prelude}from flowodds.cli import main; main()"
    return subprocess.run(
        [sys.executable, "-c", program, *map(str, arguments)], capture_output=True, text=True
    )


def check_devices() -> None:
    """Once as it is, and once with a driver that claims a card, so that onnxruntime really tries to load."""
    score = ("score", EXAMPLES / "graphs.jsonl", "--tasks", EXAMPLES / "tasks.jsonl", "--format", "jsonl")
    on_cpu = flowodds(*score, "--device", "cpu")
    assert on_cpu.returncode == 0 and on_cpu.stdout and "Warning" not in on_cpu.stderr, on_cpu
    with_a_card = "from flowodds.inference import cuda; cuda.find_driver = lambda: cuda.Driver(1, 99); "
    for prelude, cause in (("", "no GPU"), (with_a_card, "CUDA did not load")):
        auto, cuda = (flowodds(*score, "--device", name, prelude=prelude) for name in ("auto", "cuda"))
        assert auto.stdout == on_cpu.stdout and "using the CPU" in auto.stderr and cause in auto.stderr, auto
        assert (cuda.returncode, cuda.stdout) == (1, "") and cause in cuda.stderr, cuda
    doctor = flowodds("doctor", "--format", "json")
    statuses = {name: device["status"] for name, device in json.loads(doctor.stdout)["devices"].items()}
    assert (doctor.returncode, statuses["cpu"], statuses["cuda"]) == (0, "ok", "unavailable"), doctor
    print("Without a card, auto warns and takes the CPU, cuda fails, and the output stays clean.")


if __name__ == "__main__":
    os.environ.update(CUDA_VISIBLE_DEVICES="", ORT_DISABLE_TELEMETRY="1")
    check_devices()
    check_kernels()
