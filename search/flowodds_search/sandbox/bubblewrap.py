"""The bubblewrap command line: Python and the system's libraries, read-only, and nothing else."""

from __future__ import annotations

import functools
import os
import shutil
import subprocess
import sys

SCRATCH = "/tmp"
_SYSTEM = ("/usr/bin", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/lib", "/lib64", "/etc/ld.so.cache")


def interpreter() -> str:
    """The real binary behind a virtual environment, whose own folder may be the user's project."""
    return os.path.realpath(getattr(sys, "_base_executable", sys.executable))


def package_folders() -> list[str]:
    """Installed packages, but not editable ones, which are the user's own files."""
    folders = [entry for entry in sys.path if os.path.basename(entry) in ("site-packages", "dist-packages")]
    return [os.path.realpath(folder) for folder in folders if os.path.isdir(folder)]


@functools.cache
def find(scratch_bytes: int) -> tuple[str, ...] | str:
    """A command prefix that was seen to start Python, or the reason why there is none."""
    program = shutil.which("bwrap")
    if program is None:
        return "bubblewrap is not installed"
    problem = ""
    # --size arrived in bubblewrap 0.7.
    for size in (["--size", str(scratch_bytes)], []):
        command = (program, *_arguments(size))
        try:
            trial = subprocess.run(
                [*command, interpreter(), "-S", "-c", "import ctypes"],
                env={},
                capture_output=True,
                timeout=30,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"bubblewrap does not start ({error})"
        if trial.returncode == 0:
            return command
        problem = " ".join(trial.stderr.decode(errors="replace").split())[:200]
    return f"bubblewrap does not work here ({problem})"


def _arguments(size: list[str]) -> list[str]:
    arguments = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    # The scratch folder comes first, since Python itself may be installed under /tmp.
    arguments += [*size, "--tmpfs", SCRATCH, "--dev", "/dev"]
    prefixes = {sys.base_prefix, os.path.realpath(sys.base_prefix)}
    libraries = [os.path.join(prefix, name) for prefix in sorted(prefixes) for name in ("lib", "lib64")]
    for path in dict.fromkeys([*_SYSTEM, *libraries, interpreter(), *package_folders()]):
        arguments += ["--ro-bind-try", path, path]
    return [*arguments, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", SCRATCH]
