"""Usage: older-landlock.py VERSION COMMAND...

Runs COMMAND on a kernel that claims this version of Landlock, so that it uses only the rights which that version has.
"""

import ctypes
import fcntl
import os
import platform
import struct
import subprocess
import sys
import threading

SECCOMP = {"x86_64": 317, "aarch64": 277}[platform.machine()]
LANDLOCK_CREATE_RULESET = 444
ASKS_FOR_VERSION = 1
SET_NO_NEW_PRIVS = 38
SET_MODE_FILTER = 1
NEW_LISTENER = 8
NOTIF_RECV = 0xC0502100
NOTIF_SEND = 0xC0182101
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
NOTIFY, ALLOW = 0x7FC00000, 0x7FFF0000
CALL_NUMBER, THIRD_ARGUMENT = 0, 32


def intercept_version_queries() -> int:
    """Returns the descriptor on which they arrive."""
    steps = [
        (LOAD, 0, 0, CALL_NUMBER),
        (JUMP_IF_EQUAL, 0, 3, LANDLOCK_CREATE_RULESET),
        (LOAD, 0, 0, THIRD_ARGUMENT),
        (JUMP_IF_EQUAL, 0, 1, ASKS_FOR_VERSION),
        (RETURN, 0, 0, NOTIFY),
        (RETURN, 0, 0, ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))

    libc = ctypes.CDLL(None, use_errno=True)
    libc.prctl(SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    listener: int = libc.syscall(SECCOMP, SET_MODE_FILTER, NEW_LISTENER, program)
    if listener < 0:
        sys.exit(f"seccomp: {os.strerror(ctypes.get_errno())}")
    return listener


def answer(listener: int, version: int) -> None:
    while True:
        query = bytearray(80)
        try:
            fcntl.ioctl(listener, NOTIF_RECV, query)
            fcntl.ioctl(listener, NOTIF_SEND, bytes(query[:8]) + struct.pack("qiI", version, 0, 0))
        except (FileNotFoundError, InterruptedError):
            # The process that asked is gone.
            continue


if __name__ == "__main__":
    threading.Thread(target=answer, args=(intercept_version_queries(), int(sys.argv[1])), daemon=True).start()
    sys.exit(subprocess.call(sys.argv[2:]))
