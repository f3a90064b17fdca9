"""The program that starts a session's sandboxes by forking, which is quicker than starting an interpreter.

It runs inside bubblewrap, and is passed as text, like child.py. It never sees a task or any generated code,
so a fork inherits none. Each fork gets namespaces of its own, and gives up the capabilities that this took
before it reads its job. Any step that fails ends the fork.
"""

import contextlib
import ctypes
import fcntl
import gc
import json
import os
import signal
import socket
import struct
import sys
from typing import Any

LIBC = ctypes.CDLL(None, use_errno=True)
# Mounts, cgroups, host name, IPC, processes and network.
NAMESPACES = 0x20000 | 0x2000000 | 0x4000000 | 0x8000000 | 0x20000000 | 0x40000000
NO_SUID, NO_DEVICES, NO_EXEC, BIND, RECURSIVE, PRIVATE = 2, 4, 8, 0x1000, 0x4000, 0x40000
SET_INTERFACE_FLAGS, UP = 0x8914, 1
DROP_FROM_BOUNDING_SET, CAPABILITIES_VERSION = 24, 0x20080522
# NET_ADMIN, SYS_ADMIN, and last SETPCAP, which it takes to drop them.
CAPABILITIES = (12, 21, 8)


def checked(status: int) -> None:
    if status != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def mount(source: str, target: str, kind: str, flags: int, options: str = "") -> None:
    checked(LIBC.mount(*map(os.fsencode, (source, target, kind)), ctypes.c_ulong(flags), options.encode()))


def isolate(scratch: str, scratch_bytes: int, installed_there: list[str]) -> None:
    """Replace all that bubblewrap left writable, and then become as powerless as its own child."""
    os.setsid()
    mount("none", "/", "", RECURSIVE | PRIVATE)
    mount("devpts", "/dev/pts", "devpts", NO_SUID | NO_EXEC, "newinstance,ptmxmode=0666,mode=620")
    mount("tmpfs", scratch, "tmpfs", NO_SUID | NO_DEVICES, f"size={scratch_bytes},mode=755")
    # The working folder is still the one that was just covered.
    for name in installed_there:
        target = os.path.join(scratch, name)
        os.makedirs(target if os.path.isdir(name) else os.path.dirname(target), exist_ok=True)
        if not os.path.exists(target):
            os.mknod(target)
        mount(name, target, "", BIND | RECURSIVE)
    os.chdir(scratch)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
    for capability in CAPABILITIES:
        checked(LIBC.prctl(DROP_FROM_BOUNDING_SET, ctypes.c_ulong(capability)))
    checked(LIBC.capset(struct.pack("Ii", CAPABILITIES_VERSION, 0), bytes(24)))


def guard(child: dict[str, Any], layout: list[Any], reads: int, writes: int, prints: int, leash: int) -> None:
    """Fork the sandbox, which cannot see this process, and kill it when the session lets go of the leash."""
    checked(LIBC.unshare(NAMESPACES))
    if (sandbox := os.fork()) == 0:
        os.dup2(prints, 1)
        os.dup2(prints, 2)
        os.close(prints)
        os.close(leash)
        isolate(*layout)
        # Forks share a user namespace, and so its keyrings. Only the filter keeps them from those.
        if child["forbid_new_processes"]():
            sys.argv[1:] = [str(reads), str(writes)]
            child["main"](is_filtered=True)
        return
    for fd in (reads, writes, prints):
        os.close(fd)
    os.read(leash, 1)
    os.kill(sandbox, signal.SIGKILL)
    os.waitpid(sandbox, 0)
    os.write(leash, b".")


def main() -> None:
    source, layout, requests = sys.argv[1], json.loads(sys.argv[2]), socket.socket(fileno=0)
    child = {"__name__": "child"}
    # The first use of `compile`, and of each C function, is slow, so it is made here and not in every fork.
    exec(compile(source, "<string>", "exec"), child)
    for name in ("unshare", "mount", "prctl", "capset"):
        getattr(LIBC, name)
    # A collection in a fork would otherwise copy every page.
    gc.freeze()
    while fds := socket.recv_fds(requests, 1, 4)[1]:
        if os.fork() == 0:
            try:
                with open(os.devnull, "rb") as nothing:
                    os.dup2(nothing.fileno(), requests.detach())
                guard(child, layout, *fds)
            finally:
                os._exit(0)
        for fd in fds:
            os.close(fd)
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


if __name__ == "__main__":
    main()
