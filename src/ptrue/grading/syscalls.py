"""A seccomp filter that keeps a program to one process, so that its limits hold for all of it.

RLIMIT_NPROC would not do: it does not bind root, and each child would get limits of its own.
"""

import errno
import platform
import struct
from dataclasses import dataclass

from ptrue.errors import PtrueError


@dataclass(frozen=True)
class _Architecture:
    audit: int
    clone: int
    refused: tuple[int, ...]
    """fork and vfork, then shmget, msgget and memfd_create, whose memory no rlimit counts."""


_ARCHITECTURES = {
    "x86_64": _Architecture(0xC000003E, 56, (57, 58, 29, 68, 319)),
    "aarch64": _Architecture(0xC00000B7, 220, (194, 186, 279)),
}
_CLONE3, _CLONE_THREAD, _X32 = 435, 0x10000, 0x40000000
_NUMBER, _AUDIT, _FIRST_ARGUMENT = 0, 4, 16  # Offsets in struct seccomp_data.
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000


def one_process() -> bytes:
    """The filter as classic BPF, the form that `bwrap --seccomp` reads. Threads are allowed."""
    machine = _ARCHITECTURES.get(platform.machine())
    if machine is None:
        raise PtrueError(
            f"The sandbox supports x86_64 and aarch64, and this is {platform.machine()}. "
            "Grade on another machine, or accept the risk with the grader `code-unsandboxed`."
        )
    refuse, allow = _step(_RETURN, _FAIL | errno.EPERM), _step(_RETURN, _ALLOW)
    steps = [
        _step(_LOAD, _AUDIT),
        _step(_IF_EQUAL, machine.audit, skip_if=1) + refuse,
        _step(_LOAD, _NUMBER),
        _step(_IF_AT_LEAST, _X32, skip_unless=1) + refuse,
        # clone3's flags are out of a filter's sight. Told that it is absent, libc uses clone.
        _step(_IF_EQUAL, _CLONE3, skip_unless=1) + _step(_RETURN, _FAIL | errno.ENOSYS),
        *(_step(_IF_EQUAL, number, skip_unless=1) + refuse for number in machine.refused),
        _step(_IF_EQUAL, machine.clone, skip_if=1) + allow,
        _step(_LOAD, _FIRST_ARGUMENT),
        _step(_IF_ANY_BIT, _CLONE_THREAD, skip_if=1) + refuse,
        allow,
    ]
    return b"".join(steps)


def _step(operation: int, value: int, skip_if: int = 0, skip_unless: int = 0) -> bytes:
    return struct.pack("=HBBI", operation, skip_if, skip_unless, value)
