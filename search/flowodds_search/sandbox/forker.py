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
import select
import signal
import socket
import struct
import sys
from typing import Any

LIBC = ctypes.CDLL(None, use_errno=True)
# Besides processes: mounts, cgroups, host name, IPC and network.
PROCESSES, OTHER_NAMESPACES = 0x20000000, 0x20000 | 0x2000000 | 0x4000000 | 0x8000000 | 0x40000000
NO_SUID, NO_DEVICES, NO_EXEC, BIND, RECURSIVE, PRIVATE = 2, 4, 8, 0x1000, 0x4000, 0x40000
SET_INTERFACE_FLAGS, UP, PIDFD_OPEN = 0x8914, 1, 434
DROP_FROM_BOUNDING_SET, CAPABILITIES_VERSION = 24, 0x20080522
# NET_ADMIN, SYS_ADMIN, and last SETPCAP, which it takes to drop them.
CAPABILITIES = (12, 21, 8)


def checked(status: int) -> None:
    if status != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def handle_of(pid: int) -> int:
    """`os.pidfd_open`, which portable builds of Python lack."""
    handle: int = LIBC.syscall(*map(ctypes.c_long, (PIDFD_OPEN, pid, 0)))
    checked(min(handle, 0))
    return handle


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


def become_sandbox(child: dict[str, Any], layout: list[Any], reads: int, writes: int, prints: int) -> None:
    """Keeps none of the forker's descriptors, which lead to it and to other sandboxes."""
    kept = [os.open(os.devnull, os.O_RDONLY), prints, prints, reads, writes]
    # The forker always holds the first five numbers, so none of these is overwritten.
    for number, fd in enumerate(kept):
        os.dup2(fd, number)
    os.closerange(len(kept), 2**31 - 1)
    checked(LIBC.unshare(OTHER_NAMESPACES))
    isolate(*layout)
    # Forks share a user namespace, and so its keyrings. Only the filter keeps them from those.
    if child["forbid_new_processes"]():
        sys.argv[1:] = ["3", "4"]
        child["main"](is_filtered=True)


def serve(child: dict[str, Any], layout: list[Any]) -> None:
    """Fork for each request, kill a fork when the session lets go of its leash, and say when it is dead."""
    requests, myself, events = socket.socket(fileno=0), handle_of(os.getpid()), select.epoll()
    events.register(requests, select.EPOLLIN)
    leashed: dict[int, int] = {}
    dying: dict[int, tuple[int, int]] = {}
    while True:
        for fd, _ in events.poll():
            if fd in leashed:
                events.unregister(fd)
                os.kill(pid := leashed.pop(fd), signal.SIGKILL)
                dying[handle := handle_of(pid)] = pid, fd
                events.register(handle, select.EPOLLIN)
            elif fd in dying:
                events.unregister(fd)
                os.close(fd)
                pid, leash = dying.pop(fd)
                os.waitpid(pid, 0)
                with contextlib.suppress(OSError):
                    os.write(leash, b".")
                os.close(leash)
            elif fds := socket.recv_fds(requests, 1, 4)[1]:
                checked(LIBC.unshare(PROCESSES))
                if (pid := os.fork()) == 0:
                    try:
                        become_sandbox(child, layout, *fds[:3])
                    finally:
                        os._exit(0)
                checked(LIBC.setns(myself, PROCESSES))
                leashed[fds[3]] = pid
                events.register(fds[3], select.EPOLLIN)
                for pipe in fds[:3]:
                    os.close(pipe)
            else:
                return


def main() -> None:
    child = {"__name__": "child"}
    # The first use of `compile`, and of each C function, is slow, so it is made here and not in every fork.
    exec(compile(sys.argv[1], "<string>", "exec"), child)
    for name in ("mount", "prctl", "capset"):
        getattr(LIBC, name)
    # A collection in a fork would otherwise copy every page.
    gc.freeze()
    # After each fork it returns to its own process namespace, which it may do only in one that it made.
    checked(LIBC.unshare(PROCESSES))
    if os.fork() == 0:
        serve(child, json.loads(sys.argv[2]))
    else:
        os.wait()


if __name__ == "__main__":
    main()
