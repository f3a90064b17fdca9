"""The bubblewrap command line: Python and the system's libraries, read-only, and nothing else."""

from __future__ import annotations

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

SCRATCH = "/tmp"
_SYSTEM = ("/usr/bin", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/lib", "/lib64", "/etc/ld.so.cache")
_KERNEL_SETTINGS = Path("/proc/sys")
_CONTAINER_MARKS = ("/.dockerenv", "/run/.containerenv")


def interpreter() -> str:
    """The real binary behind a virtual environment, whose own folder may be the user's project."""
    return os.path.realpath(getattr(sys, "_base_executable", sys.executable))


def package_folders() -> list[str]:
    """Installed packages, but not editable ones, which are the user's own files."""
    folders = [entry for entry in sys.path if os.path.basename(entry) in ("site-packages", "dist-packages")]
    return list(_resolved(*folders))


@functools.cache
def _resolved(*folders: str) -> tuple[str, ...]:
    return tuple(os.path.realpath(folder) for folder in folders if os.path.isdir(folder))


def visible_paths() -> list[str]:
    prefixes = {sys.base_prefix, os.path.realpath(sys.base_prefix)}
    libraries = [os.path.join(prefix, name) for prefix in sorted(prefixes) for name in ("lib", "lib64")]
    return list(dict.fromkeys([*_SYSTEM, *libraries, interpreter(), *package_folders()]))


@functools.cache
def find(scratch_bytes: int) -> tuple[str, ...] | str:
    """A command prefix that was seen to start Python, or the reason why there is none."""
    program = shutil.which("bwrap")
    if program is None:
        return "bubblewrap is not installed"
    problem = ""
    size, no_nesting = ["--size", str(scratch_bytes)], ["--unshare-user", "--disable-userns"]
    # --size arrived in bubblewrap 0.7, and --disable-userns in 0.8. Without it, child.py's filter remains.
    for newer_options in ([*no_nesting, *size], size, []):
        command = (program, *_arguments(newer_options))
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


def remedy() -> str:
    """What would let bubblewrap work on this machine."""
    if sys.platform != "linux":
        return "Run it on Linux: in a virtual machine, or under WSL on Windows"
    program = shutil.which("bwrap")
    if program is None:
        return "Install it, as with `sudo apt-get install bubblewrap` or `sudo dnf install bubblewrap`"
    if _kernel_setting("user/max_user_namespaces") == "0":
        return "The kernel allows no user namespaces: run `sudo sysctl user.max_user_namespaces=15000`"
    if _kernel_setting("kernel/unprivileged_userns_clone") == "0":
        return (
            "The kernel keeps user namespaces for root: run `sudo sysctl kernel.unprivileged_userns_clone=1`"
        )
    is_contained = any(map(os.path.exists, _CONTAINER_MARKS))
    if _kernel_setting("kernel/apparmor_restrict_unprivileged_userns") == "1" and not is_contained:
        profile = f"abi <abi/4.0>, profile bwrap {os.path.realpath(program)} flags=(unconfined) {{ userns, }}"
        return (
            "AppArmor blocks user namespaces, as on Ubuntu 24.04. Give bubblewrap a profile with "
            f"`echo '{profile}' | sudo tee /etc/apparmor.d/bwrap "
            "&& sudo apparmor_parser -r /etc/apparmor.d/bwrap`"
        )
    return (
        "It must be allowed to create user namespaces. Start a Docker container with "
        "`--security-opt seccomp=unconfined --security-opt apparmor=unconfined`"
    )


def _kernel_setting(name: str) -> str | None:
    try:
        return (_KERNEL_SETTINGS / name).read_text().strip()
    except OSError:
        return None


def _arguments(newer_options: list[str]) -> list[str]:
    arguments = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    # The scratch folder comes first, since Python itself may be installed under /tmp.
    arguments += [*newer_options, "--tmpfs", SCRATCH, "--dev", "/dev"]
    for path in visible_paths():
        arguments += ["--ro-bind-try", path, path]
    return [*arguments, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", SCRATCH]
